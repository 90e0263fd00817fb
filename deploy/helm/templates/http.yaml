{{- if include "muster.http" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "muster.name" . }}-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
spec:
  selector: {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports: [{name: http, port: 4280, targetPort: http}]
{{- end }}
