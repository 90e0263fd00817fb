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
