{{- /* The mistakes that values.schema.json cannot put into words. */}}
{{- $home := "" }}
{{- range .Values.config.clusters }}
  {{- if hasKey . "local" }}
    {{- fail (printf "config.clusters: %s is local, which needs one host's folder; use kubernetes or simulated" .name) }}
  {{- else if not (hasKey . "kubernetes") }}
    {{- if not (hasKey . "simulated") }}
      {{- fail (printf "config.clusters: %s has no kind; for this cluster, add kubernetes: {}" .name) }}
    {{- end }}
  {{- else if .kubernetes.kubeconfig }}
    {{- if not (and $.Values.kubeconfigSecret (hasPrefix "/etc/kubeconfigs/" .kubernetes.kubeconfig)) }}
      {{- fail (printf "config.clusters: %s has a kubeconfig; put it in the Secret that kubeconfigSecret names, and give its path as /etc/kubeconfigs/KEY" .name) }}
    {{- end }}
  {{- else if $home }}
    {{- fail (printf "config.clusters: %s and %s would both book this cluster's nodes; give one a kubeconfig" $home .name) }}
  {{- else }}
    {{- $home = .name }}
  {{- end }}
{{- end }}
{{- range .Values.config.pools }}
  {{- if and .slurm (not (and $.Values.slurmSecret (hasPrefix "/etc/slurm-tokens/" .slurm.tokenFile))) }}
    {{- fail (printf "config.pools: %s has slurm; put its token in the Secret that slurmSecret names, and give tokenFile as /etc/slurm-tokens/KEY" .name) }}
  {{- end }}
{{- end }}
{{- with dig "advise" "prometheus" "tokenFile" "" .Values.config }}
  {{- if not (and $.Values.prometheusSecret (hasPrefix "/etc/prometheus-tokens/" .)) }}
    {{- fail "config.advise.prometheus.tokenFile: put the token in the Secret that prometheusSecret names, and give its path as /etc/prometheus-tokens/KEY" }}
  {{- end }}
{{- end }}
{{- if and (.Values.http).hosts (not (include "muster.http" .)) }}
  {{- fail "http.hosts: HTTP is off; set http.enabled to true and, if you have a tokenSecret, give it http-read-token or http-token" }}
{{- end }}
{{- if hasKey .Values.config "replicas" }}
  {{- fail "config.replicas: it follows nats.replicas; set that instead" }}
{{- end }}
{{- if not .Values.nats.externalSecret }}
  {{- if .Values.nats.externalFiles }}
    {{- fail "nats.externalFiles: these are keys of a Secret; name it in nats.externalSecret" }}
  {{- end }}
  {{- $storage := .Values.config.storage | default "4Gi" }}
  {{- if ge (include "muster.bytes" $storage | int64) (include "muster.fileStore" . | int64) }}
    {{- fail (printf "config.storage: %s must be less than three quarters of nats.storage.size, which is %s; lower the one or raise the other" $storage .Values.nats.storage.size) }}
  {{- end }}
  {{- $servers := lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-nats" (include "muster.name" .)) | dig "spec" "replicas" 0 | int }}
  {{- if and $servers (ne $servers (int .Values.nats.replicas)) }}
    {{- fail (printf "nats.replicas: this release has %d, and an upgrade cannot add or remove servers; keep %d, or restore a backup into a new release" $servers $servers) }}
  {{- end }}
{{- end }}
