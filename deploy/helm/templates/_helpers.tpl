{{/* Short enough for a StatefulSet's Pods to carry it, with their suffixes, in a label. */}}
{{- define "muster.name" -}}
{{- contains "muster" .Release.Name | ternary .Release.Name (printf "%s-muster" .Release.Name) | trunc 47 | trimSuffix "-" -}}
{{- end }}

{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.tokenSecret" -}}
{{- .Values.tokenSecret | default (printf "%s-tokens" (include "muster.name" .)) -}}
{{- end }}

{{/* The services' configuration file. A pool takes no submissions if one of its Kubernetes clusters lists no namespaces. */}}
{{- define "muster.config" -}}
{{- $config := merge (dict "replicas" (int .Values.nats.replicas)) (deepCopy .Values.config) -}}
{{- range $config.clusters }}
  {{- if and (hasKey . "kubernetes") (not (.kubernetes).namespaces) }}
    {{- $name := .pool | default "default" }}
    {{- $pool := dict "name" $name }}
    {{- $others := list }}
    {{- range $config.pools }}
      {{- if eq .name $name }}{{ $pool = . }}{{ else }}{{ $others = append $others . }}{{ end }}
    {{- end }}
    {{- $_ := set $config "pools" (append $others (set $pool "workloadsOnly" true)) }}
  {{- end }}
{{- end }}
{{- toYaml $config -}}
{{- end }}

{{/* A size such as 1.5Gi, in bytes. */}}
{{- define "muster.bytes" -}}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "[A-Z]i?$" .)) | int64 -}}
{{- end }}

{{/* The bytes that streams may reserve. The rest of the volume is for Raft's logs and for compaction. */}}
{{- define "muster.fileStore" -}}
{{- div (mul (include "muster.bytes" .Values.nats.storage.size) 3) 4 -}}
{{- end }}

{{/* The configured cluster that the chart is installed on, as YAML, or nothing. */}}
{{- define "muster.home" -}}
{{- range .Values.config.clusters }}
{{- if and (hasKey . "kubernetes") (not .kubernetes.kubeconfig) }}{{ toYaml . }}{{ break }}{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if some pool has slurm. */}}
{{- define "muster.slurm" -}}
{{- range .Values.config.pools }}{{ if .slurm }}true{{ break }}{{ end }}{{ end }}
{{- end }}

{{/* Not empty if the gateway serves the page and the API. */}}
{{- define "muster.http" -}}
{{- if dig "enabled" (empty .Values.tokenSecret) (.Values.http | default dict) }}true{{ end }}
{{- end }}

{{/* What a service's Pods and NATS's have in common. It takes their values. */}}
{{- define "muster.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $key, $value := pick . "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "muster.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
