#!/usr/bin/env bash
# Adds the real LeaderWorkerSet controller, with its CRD and webhooks, to a cluster of kube-up.sh.
#
#   lws.sh install     only build it, which takes minutes the first time
#   lws.sh DIR         run it until the cluster in DIR goes down
#
# It is built from its own go.mod, so that its dependencies stay out of Muster's.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
module=sigs.k8s.io/lws version=v0.8.0
home=${KUBE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kube-testbed}/lws-$version

install() (
	mkdir -p "$home"
	cd "$home"
	exec >&2 9>lock
	flock 9
	[[ ! -f ready ]] || return 0
	# Unoptimised, since it takes far longer to compile than it will ever run.
	GOBIN=$home CGO_ENABLED=0 go install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "$module/cmd@$version"
	cat "$(go env GOMODCACHE)/$module@$version"/config/crd/bases/*.yaml >crd.yaml
	touch ready
)

await() {
	local deadline=$((SECONDS + 90))
	until "${@:2}" 2>>"$dir/log/lws.log"; do
		((SECONDS < deadline)) || { echo "lws: timed out waiting for $1; see $dir/log/lws.log" >&2; return 1; }
		sleep 0.2
	done
}

# webhook KIND VERB POD-OPERATIONS. By URL, since no kube-proxy serves a Service's address.
webhook() {
	local common="admissionReviewVersions: [v1], sideEffects: None" url=https://127.0.0.1:$port/$2 ca
	ca=$(base64 -w0 "$dir/tls.crt")
	kubectl apply -f - <<-YAML
		{apiVersion: admissionregistration.k8s.io/v1, kind: $1, metadata: {name: lws}, webhooks: [
		{name: sets.lws.test, $common,
		clientConfig: {url: "$url-leaderworkerset-x-k8s-io-v1-leaderworkerset", caBundle: $ca},
		rules: [{apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE]}]},
		{name: pods.lws.test, $common,
		clientConfig: {url: "$url--v1-pod", caBundle: $ca},
		objectSelector: {matchExpressions: [{key: leaderworkerset.sigs.k8s.io/name, operator: Exists}]},
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [$3]}]}]}
	YAML
}

# A set that names no rolloutStrategy gets one only from the webhook.
answers() {
	[[ $(kubectl create --dry-run=server -o 'jsonpath={.spec.rolloutStrategy.type}' -f - <<-YAML
		{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: probe},
		spec: {leaderWorkerTemplate: {workerTemplate: {spec: {containers: [{name: main, image: busybox}]}}}}}
	YAML
	) ]]
}

run() {
	dir=$(realpath "$1")
	# shellcheck disable=SC1091
	. "$dir/env" && . "$dir/settings"
	# shellcheck disable=SC2154 # base is a setting
	port=$((base + 3))
	printf '#!/usr/bin/env bash\nexec %q --kubeconfig=inner.kubeconfig --config=lws.yaml --zap-devel=false\n' "$home/cmd" >"$dir/daemons/lws"
	chmod +x "$dir/daemons/lws"
	cat >"$dir/lws.yaml" <<-YAML
		apiVersion: config.lws.x-k8s.io/v1alpha1
		kind: Configuration
		webhook: {host: 127.0.0.1, port: $port, certDir: "$dir"}
		internalCertManagement: {enable: false}
		leaderElection: {leaderElect: false}
		metrics: {bindAddress: "0"}
		health: {healthProbeBindAddress: "0"}
	YAML
	kubectl apply --server-side -f "$home/crd.yaml"
	await 'the CRD' kubectl get --raw /apis/leaderworkerset.x-k8s.io/v1/leaderworkersets
	"$here/kube-up.sh" start "$dir" lws
	webhook MutatingWebhookConfiguration mutate CREATE
	webhook ValidatingWebhookConfiguration validate 'CREATE, UPDATE'
	await 'the webhooks' answers
}

(($# == 1)) || { echo "usage: lws.sh install | DIR" >&2; exit 2; }
install
[[ $1 == install ]] || run "$1" >/dev/null
