{{- if not .Values.tokenSecret }}
{{- $name := include "muster.tokenSecret" . }}
{{- /* An upgrade keeps the tokens, or it would lock out every running Pod and client. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
data:
  {{- range list "metrics-token" "nats-token" "http-token" "http-read-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}
