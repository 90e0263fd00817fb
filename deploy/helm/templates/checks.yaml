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
{{- if and (gt (int .Values.config.replicas) 1) (not .Values.nats.externalSecret) }}
  {{- fail "config.replicas: the bundled NATS is one server; for more replicas, set nats.externalSecret" }}
{{- end }}
