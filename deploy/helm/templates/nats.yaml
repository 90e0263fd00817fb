{{- define "muster.natsConfig" -}}
server_name: $QUOTED_NAME
port: 4222
# Monitoring has no credential, so only the Pod's own probes may reach it.
http: "127.0.0.1:8222"
authorization { token: $QUOTED_TOKEN }
jetstream {
  store_dir: "/data"
  max_file_store: {{ include "muster.fileStore" . }}
  # With the default of two minutes, a power cut loses acknowledged submissions.
  sync_interval: always
}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: muster
  port: 6222
  authorization { user: route, password: $QUOTED_TOKEN }
  routes: $ROUTES
  # Clients find the servers through the Service, since a Pod's address does not last.
  no_advertise: true
}
{{- end }}
{{- end }}

{{- if not .Values.nats.externalSecret }}
{{- $name := printf "%s-nats" (include "muster.name" .) }}
{{- $replicas := int .Values.nats.replicas }}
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
  # No server is ready until it has found the others.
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
  replicas: {{ $replicas }}
  # In order, the first server would wait for ever for a majority.
  podManagementPolicy: Parallel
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
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "muster.labels" . | nindent 14 }}
              app.kubernetes.io/component: nats
      containers:
        - name: nats
          image: {{ .Values.nats.image | quote }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          env:
            - name: NATS_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "muster.tokenSecret" . | quote }}, key: nats-token}}
            {{- /* NATS parses the value, and without the quotes would take 42 for a number. */}}
            - {name: QUOTED_TOKEN, value: '"$(NATS_TOKEN)"'}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: QUOTED_NAME, value: '"$(POD_NAME)"'}
            {{- if gt $replicas 1 }}
            {{- /* A route's credential goes in its URL, and NATS expands only whole values. */}}
            - name: ROUTES
              value: '[{{ range until $replicas }}"nats://route:$(NATS_TOKEN)@{{ $name }}-{{ . }}.{{ $name }}:6222", {{ end }}]'
            {{- end }}
          ports: [{name: nats, containerPort: 4222}]
          {{- $get := `wget, -q, -Y, "off", -O, /dev/null` }}
          {{- /* Only readiness asks for a majority, so no server is killed for the others' absence. */}}
          startupProbe:
            exec: {command: [{{ $get }}, "http://127.0.0.1:8222/healthz?js-enabled-only=true"]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          {{- /* After a full disk, a server must restart. In a cluster it turns JetStream off; alone, only its streams say so. */}}
          livenessProbe:
            exec: {command: [{{ $get }}, "http://127.0.0.1:8222/healthz{{ if gt $replicas 1 }}?js-enabled-only=true{{ end }}"]}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            exec: {command: [{{ $get }}, "http://127.0.0.1:8222/healthz"]}
            periodSeconds: 5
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
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "muster.labels" . | nindent 6 }}
      app.kubernetes.io/component: nats
{{- end }}
{{- end }}
