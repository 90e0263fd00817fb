#!/usr/bin/env bash
# Runs a command beside a throwaway Docker engine with Compose.
#
#   deploy/testbed/stand-ins.sh
#   deploy/testbed/with-docker.sh sh -c 'docker compose up --build --wait && docker compose ps'
#
# It needs root, Debian 12 and micromamba. The engine and the command share a network
# namespace of their own, so the host's firewall and routes stay untouched, published ports
# are on that namespace's loopback, and there is no way out: no image can be pulled, and
# stand-ins.sh imports others in their place. Images and volumes last between calls, and
# containers do not. Calls take turns. The builder is the classic one: no RUN --mount.
set -euo pipefail
home=${XDG_CACHE_HOME:-$HOME/.cache}/muster-testbed/docker

# The packages are unpacked, not installed, so that no daemon starts on the host.
install() {
	rm -rf "$home"
	mkdir -p "$home"/{debs,root,client/cli-plugins}
	apt-get update
	(cd "$home/debs" && apt-get download docker.io containerd runc tini iptables libip4tc2 libip6tc2 \
		libxtables12 libnetfilter-conntrack3 libnfnetlink0 libnftnl11 libmnl0 libseccomp2 libdevmapper1.02.1)
	for deb in "$home"/debs/*.deb; do dpkg -x "$deb" "$home/root"; done
	ln -s xtables-legacy-multi "$home/root/usr/sbin/iptables"
	micromamba create -q -y -p "$home/conda" -c conda-forge docker-compose
	ln -s "$home/conda/bin/docker-compose" "$home/client/cli-plugins/"
	echo '{}' >"$home/daemon.json"
	touch "$home/ready"
}

if [[ ${1:-} != --inside ]]; then
	(($#)) || { echo "usage: with-docker.sh COMMAND..." >&2; exit 2; }
	((EUID == 0)) || { echo "with-docker: run this as root" >&2; exit 2; }
	mkdir -p "$(dirname "$home")"
	(
		flock 9
		[[ -f $home/ready ]] || install
		command -v ip >/dev/null || apt-get install -y --no-install-recommends iproute2
	) 9>"$home.lock" >&2
	exec flock --close "$home.lock" unshare --net --mount "$(realpath "$0")" --inside "$@"
fi
shift

mount -t tmpfs tmpfs /run
ip link set lo up
root=$home/root
arch=$(uname -m)-linux-gnu
export PATH=$root/usr/sbin:$root/usr/bin:$PATH DOCKER_CONFIG=$home/client DOCKER_HOST=unix:///run/docker.sock DOCKER_BUILDKIT=0
LD_LIBRARY_PATH=$root/usr/lib/$arch:$root/lib/$arch XTABLES_LIBDIR=$root/usr/lib/$arch/xtables \
	dockerd --config-file "$home/daemon.json" --data-root "$home/data" --shutdown-timeout 2 >"$home/dockerd.log" 2>&1 &
engine=$!
trap 'docker ps -aq | xargs -r docker rm -fv >/dev/null || true; kill $engine; wait $engine' EXIT
until docker info >/dev/null 2>&1; do
	((SECONDS < 60)) || { echo "with-docker: the engine did not start; see $home/dockerd.log" >&2; exit 1; }
	sleep 0.2
done
"$@"
