{{- define "muster.natsConfig" -}}
server_name: muster
port: 4222
# Monitoring has no credential, so only the Pod's own probes may reach it.
http: "127.0.0.1:8222"
authorization { token: $QUOTED_TOKEN }
jetstream {
  store_dir: "/data"
  # With the default of two minutes, a power cut loses acknowledged submissions.
  sync_interval: always
}
{{- end }}

{{- if not .Values.nats.externalSecret }}
{{- $name := printf "%s-nats" (include "muster.name" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
data:
  nats.conf: | {{- include "muster.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # With one server there is no other to prefer, and clients are back sooner.
  publishNotReadyAddresses: true
  selector: {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: nats
  ports: [{name: nats, port: 4222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
    app.kubernetes.io/component: nats
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "muster.labels" . | nindent 6 }}
      app.kubernetes.io/component: nats
  template:
    metadata:
      labels: {{- include "muster.labels" . | nindent 8 }}
        app.kubernetes.io/component: nats
      annotations:
        checksum/config: {{ include "muster.natsConfig" . | sha256sum | quote }}
    spec: {{- include "muster.pod" .Values.nats | nindent 6 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ .Values.nats.image | quote }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          env:
            - name: NATS_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "muster.tokenSecret" . | quote }}, key: nats-token}}
            {{- /* NATS parses the value, and without the quotes would take 42 for a number. */}}
            - {name: QUOTED_TOKEN, value: '"$(NATS_TOKEN)"'}
          ports: [{name: nats, containerPort: 4222}]
          {{- $get := `wget, -q, -Y, "off", -O, /dev/null` }}
          startupProbe:
            exec: {command: [{{ $get }}, "http://127.0.0.1:8222/healthz"]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            exec: {command: [{{ $get }}, "http://127.0.0.1:8222/healthz?js-enabled-only=true"]}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            exec: {command: [{{ $get }}, "http://127.0.0.1:8222/healthz"]}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.nats.resources }}
          {{- include "muster.confined" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.nats.storage.size }}}}
{{- end }}
