apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "muster.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
data:
  muster.yaml: | {{- include "muster.config" . | nindent 4 }}
