#!/usr/bin/env bash
# Adds a real workload controller, with its CRDs and webhooks, to a cluster of kube-up.sh.
#
#   controllers.sh install NAME...     only build them, which takes minutes each the first time
#   controllers.sh source NAME         print the folder of its module, which has its examples
#   controllers.sh DIR NAME [FLAG...]  run it, or run it again with other flags, until the cluster in DIR goes down
#
# NAME is lws, jobset, trainer, training-operator, mpi-operator or kuberay. All but lws need a cluster with KUBELETS,
# which has a network of its own, because some of them listen on every address.
# Each is built from its own go.mod, so that its dependencies stay out of Muster's.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

die() { echo "controllers: $*" >&2; exit 1; }

# choose NAME sets its module, version, main package, CRDs and webhooks, and its webhooks' port above the cluster's first.
choose() {
	name=$1 main='' webhooks=''
	case $name in
	lws) module=sigs.k8s.io/lws version=v0.8.0 main=/cmd crds='config/crd/bases/*.yaml'
		webhooks=config/webhook offset=3 pod_label=leaderworkerset.sigs.k8s.io/name ;;
	jobset) module=sigs.k8s.io/jobset version=v0.11.1 crds='config/components/crd/bases/*.yaml'
		webhooks=config/components/webhook offset=4 pod_label=jobset.sigs.k8s.io/jobset-name ;;
	trainer) module=github.com/kubeflow/trainer/v2 version=v2.2.0 main=/cmd/trainer-controller-manager crds='manifests/base/crds/trainer.*.yaml'
		webhooks=manifests/base/webhook offset=5 ;;
	training-operator) module=github.com/kubeflow/training-operator version=v1.9.3 main=/cmd/training-operator.v1
		crds=manifests/base/crds/kubeflow.org_pytorchjobs.yaml offset=6 ;;
	mpi-operator) module=github.com/kubeflow/mpi-operator version=v0.8.0 main=/cmd/mpi-operator crds=manifests/base/kubeflow.org_mpijobs.yaml ;;
	kuberay) module=github.com/ray-project/kuberay/ray-operator version=v1.6.0 crds='config/crd/bases/*.yaml' ;;
	*) die "no controller is called $name" ;;
	esac
	home=${KUBE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kube-testbed}/controllers/$name-$version
	source=$(go env GOMODCACHE)/$module@$version
}

install() (
	mkdir -p "$home"
	cd "$home"
	exec >&2 9>lock
	flock 9
	[[ -d $source ]] || go mod download "$module@$version"
	[[ ! -f controller ]] || return 0
	# Unoptimised, since it takes far longer to compile than it will ever run.
	GOBIN=$home/bin CGO_ENABLED=0 go install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "$module$main@$version"
	mv bin/* controller
)

await() {
	local deadline=$((SECONDS + 180))
	until "${@:2}" 2>>"$dir/log/$name.log"; do
		((SECONDS < deadline)) || die "timed out waiting for $1; see $dir/log/$name.log"
		sleep 0.2
	done
}

# write_config API-VERSION CERTIFICATE-FIELD [WEBHOOK-FIELDS]
write_config() {
	cat >"$dir/$name.yaml" <<-YAML
		apiVersion: $1
		kind: Configuration
		webhook: {host: 127.0.0.1, port: $((base + offset)), ${3:-}}
		$2: {enable: false}
		leaderElection: {leaderElect: false}
		metrics: {bindAddress: "0"}
		health: {healthProbeBindAddress: "0"}
	YAML
}

# The training operator makes its own certificate, in a Secret and for a webhook configuration that must exist.
# It reads that from a fixed folder, where the cluster's certificate is mounted for it alone.
prepare_training_operator() {
	local fixed=/tmp/k8s-webhook-server/serving-certs
	kubectl apply -f - <<-YAML
		{apiVersion: v1, kind: Secret, metadata: {name: training-operator-webhook-cert, namespace: default}}
		---
		{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: validator.training-operator.kubeflow.org}}
	YAML
	mkdir -p "$fixed"
	# shellcheck disable=SC2016 # the inner shell expands these
	command=(unshare --mount sh -c 'mount --bind "$0" "$1" && shift && exec "$@"' "$certificates" "$fixed" "${command[@]}")
}

# prepare adds the controller's own flags to command, and writes what those name.
prepare() {
	local certificates=$dir/tmp/k8s-webhook-server/serving-certs # the default, given TMPDIR
	local no_listeners=(--health-probe-bind-address=0)
	mkdir -p "$certificates"
	[[ -f $certificates/tls.key ]] || cp "$dir"/tls.{crt,key} "$certificates"
	case $name in
	lws) write_config config.lws.x-k8s.io/v1alpha1 internalCertManagement "certDir: '$certificates'"
		command+=(--config=lws.yaml --zap-devel=false) ;;
	jobset) write_config config.jobset.x-k8s.io/v1alpha1 internalCertManagement "certDir: '$certificates'"
		command+=(--config=jobset.yaml --zap-devel=false) ;;
	trainer) write_config config.trainer.kubeflow.org/v1alpha1 certManagement
		command+=(--config=trainer.yaml) ;;
	training-operator) command+=(--enable-scheme=pytorchjob --webhook-server-port=$((base + offset)) --metrics-bind-address=0 "${no_listeners[@]}")
		prepare_training_operator ;;
	mpi-operator) command+=(--kubeConfig=inner.kubeconfig --lock-namespace=default --kube-api-qps=100 --kube-api-burst=100)
		kubectl delete lease mpi-operator --ignore-not-found ;; # an earlier run's would take 15 seconds to expire
	# With the proxy, KubeRay looks for a Ray dashboard only through the API server.
	kuberay) command+=(--enable-leader-election=false --use-kubernetes-proxy --metrics-addr=0 "${no_listeners[@]}") ;;
	esac
}

# The webhooks are called by URL, since no kube-proxy serves a Service's address. Those for Pods see only the controller's own.
apply_webhooks() {
	sed -E -e '/^    service:$|^      (name|namespace): /d' \
		-e "s|^      path: (.*)|    url: https://127.0.0.1:$((base + offset))\\1\\n    caBundle: $(base64 -w0 "$dir/tls.crt")|" \
		-e "s|^  name: (mutating\\|validating)-webhook-configuration|  name: $name|" \
		-e "s|^  name: [mv]pod.kb.io|&\\n  objectSelector: {matchExpressions: [{key: ${pod_label:-}, operator: Exists}]}|" \
		"$source/$webhooks/manifests.yaml" | kubectl apply -f -
}

# probe API-VERSION KIND SPEC prints what the API server would make of such an object, or why it would refuse it.
probe() { kubectl create --dry-run=server -o json -f - <<<"{apiVersion: $1, kind: $2, metadata: {name: probe}, spec: {$3}}" 2>&1 | tee -a "$dir/log/$name.log"; }

# Each looks for a default, or a refusal, that only the webhook gives.
webhooks_answer() {
	local pod='{spec: {containers: [{name: main, image: busybox}]}}'
	case $name in
	lws) [[ $(probe leaderworkerset.x-k8s.io/v1 LeaderWorkerSet "leaderWorkerTemplate: {workerTemplate: $pod}") == *'"RollingUpdate"'* ]] ;;
	jobset) [[ $(probe jobset.x-k8s.io/v1alpha2 JobSet "replicatedJobs: [{name: w, template: {spec: {template: $pod}}}]") == *'"successPolicy"'* ]] ;;
	trainer) [[ $(probe trainer.kubeflow.org/v1alpha1 TrainJob 'runtimeRef: {name: missing}') == *'denied the request'* ]] ;;
	esac
}

# shellcheck disable=SC2154 # base and kubelets are settings
run() {
	local crd command=("$home/controller")
	# shellcheck disable=SC1091
	. "$dir/env" && . "$dir/settings"
	[[ $name == lws ]] || ((kubelets)) || die "$name needs a cluster with KUBELETS"
	if [[ ! -f $dir/daemons/$name ]]; then
		# shellcheck disable=SC2086 # crds is a pattern
		for crd in $(cd "$source" && cat $crds | kubectl apply --server-side -o name -f -); do
			await "$crd" kubectl get "${crd#*/}"
		done
	fi
	"$here/kube-up.sh" stop "$dir" "$name"
	prepare
	{
		echo '#!/usr/bin/env bash'
		printf '%q ' exec env KUBECONFIG=inner.kubeconfig TMPDIR="$dir/tmp" NAMESPACE=default MY_POD_NAMESPACE=default "${command[@]}" "$@"
	} >"$dir/daemons/$name"
	chmod +x "$dir/daemons/$name"
	"$here/kube-up.sh" start "$dir" "$name"
	[[ $webhooks ]] || return 0
	apply_webhooks
	await 'the webhooks' webhooks_answer
}

(($# >= 2)) || { echo "usage: controllers.sh install NAME... | source NAME | DIR NAME [FLAG...]" >&2; exit 2; }
case $1 in
install) for each in "${@:2}"; do choose "$each"; install; done ;;
source) choose "$2"; install; echo "$source" ;;
*) dir=$(realpath "$1"); choose "$2"; install; run "${@:3}" >/dev/null ;;
esac
