#!/usr/bin/env bash
# Adds Kubernetes' example DRA driver to a node of kube-up.sh. It has two GPUs that exist only in name.
#
#   dra-driver.sh install      only build it, which takes minutes the first time
#   dra-driver.sh DIR NODE     run it beside that node's kubelet, until the cluster in DIR goes down
#
# The driver is gpu.example.com. It writes a file to DIR/NODE/cdi for each claim that it has prepared. Debian's
# containerd 1.6 does not take CDI devices from a kubelet, so containers do not get what those files describe.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
module=sigs.k8s.io/dra-example-driver program=dra-example-kubeletplugin version=v0.4.0
home=${KUBE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kube-testbed}/dra-example-driver-$version

install() (
	mkdir -p "$home"
	cd "$home"
	exec >&2 9>lock
	flock 9
	[[ ! -f ready ]] || return 0
	# go install would also ask for the list of the module's versions, which not every proxy gives.
	go mod download "$module@$version"
	# Unoptimised, since it takes far longer to compile than it will ever run.
	CGO_ENABLED=0 go build -C "$(go env GOMODCACHE)/$module@$version" -o "$home/$program" \
		-gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "./cmd/$program"
	touch ready
)

run() {
	local dir node=$2 daemon=dra-driver-$2
	dir=$(realpath "$1")
	[[ -f $dir/run/$node.pid ]] || { echo "dra-driver: no node called $node runs in $dir" >&2; exit 1; }
	# The driver and the kubelet find each other's sockets under /var/lib/kubelet, which each node has to itself.
	{
		printf '#!/usr/bin/env bash\nexec '
		printf '%q ' nsenter --mount --target "$(<"$dir/run/$node.pid")" "$home/$program" \
			--kubeconfig="$dir/inner.kubeconfig" --node-name="$node" --num-devices=2 --cdi-root="$dir/$node/cdi"
	} >"$dir/daemons/$daemon"
	chmod +x "$dir/daemons/$daemon"
	"$here/kube-up.sh" start "$dir" "$daemon"
}

case ${1:-}:$# in
install:1) install ;;
*:2) install; run "$@" ;;
*) echo "usage: dra-driver.sh install | DIR NODE" >&2; exit 2 ;;
esac
