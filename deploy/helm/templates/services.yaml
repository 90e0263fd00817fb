{{- $name := include "muster.name" . }}
{{- $services := list "validate" "assemble" "place" "bind" "observe" "preempt" "failure" "advise" "gateway" }}
{{- if include "muster.slurm" . }}{{ $services = append $services "slurm" }}{{ end }}
{{- range $service := $services }}
{{- $values := deepCopy $.Values.serviceDefaults }}
{{- range $key, $value := get $.Values.services $service | default dict }}{{ $_ := set $values $key $value }}{{ end }}
{{- $reachesClusters := has $service (list "bind" "observe") }}
{{- $hasAccount := and $reachesClusters (not (empty (include "muster.home" $))) }}
{{- $hasKubeconfigs := and $reachesClusters $.Values.kubeconfigSecret }}
{{- $hasPrometheusToken := and (eq $service "advise") $.Values.prometheusSecret }}
{{- $servesHTTP := and (eq $service "gateway") (include "muster.http" $) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $service }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $service }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "muster.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $service }}
  template:
    metadata:
      labels: {{- include "muster.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $service }}
      annotations:
        {{- /* A service reads its configuration only at start. */}}
        checksum/config: {{ include "muster.config" $ | sha256sum | quote }}
        {{- with $values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec: {{- include "muster.pod" $values | nindent 6 }}
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      automountServiceAccountToken: {{ $hasAccount }}
      {{- if $hasAccount }}
      serviceAccountName: {{ $name }}-{{ $service }}
      {{- end }}
      containers:
        - name: {{ $service }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [muster, serve, {{ $service }}]
          args:
            - --config=/etc/muster/muster.yaml
            - --metrics-addr=:9464
            - --wait=4m
            - --log-level={{ $values.logLevel }}
            {{- if $servesHTTP }}
            - --http-addr=:4280
            {{- range list "" (print "." $.Release.Namespace) (print "." $.Release.Namespace ".svc") (print "." $.Release.Namespace ".svc.cluster.local") }}
            - --http-host={{ $name }}-gateway{{ . }}
            {{- end }}
            {{- range ($.Values.http).hosts }}
            - {{ print "--http-host=" . | quote }}
            {{- end }}
            {{- end }}
          env:
            {{- if $servesHTTP }}
            {{- /* Either will do, so a Secret with no http-token makes HTTP read-only. */}}
            - name: MUSTER_HTTP_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "muster.tokenSecret" $ | quote }}, key: http-token, optional: true}}
            - name: MUSTER_HTTP_READ_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "muster.tokenSecret" $ | quote }}, key: http-read-token, optional: true}}
            {{- end }}
            - name: MUSTER_METRICS_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "muster.tokenSecret" $ | quote }}, key: metrics-token}}
            {{- if $.Values.nats.externalSecret }}
            - name: NATS_URL
              valueFrom: {secretKeyRef: {name: {{ $.Values.nats.externalSecret | quote }}, key: url}}
            {{- range $file, $key := $.Values.nats.externalFiles }}
            - {name: NATS_{{ upper $file }}, value: "/etc/nats/{{ $key }}"}
            {{- end }}
            {{- else }}
            - name: NATS_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "muster.tokenSecret" $ | quote }}, key: nats-token}}
            - name: NATS_URL
              value: nats://$(NATS_TOKEN)@{{ $name }}-nats:4222
            {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9464}
            {{- if $servesHTTP }}
            - {name: http, containerPort: 4280}
            {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 300}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 3}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $values.resources }}
          {{- include "muster.confined" $ | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
            {{- if $.Values.nats.externalFiles }}
            - {name: nats, mountPath: /etc/nats, readOnly: true}
            {{- end }}
            {{- if $hasKubeconfigs }}
            - {name: kubeconfigs, mountPath: /etc/kubeconfigs, readOnly: true}
            {{- end }}
            {{- if eq $service "slurm" }}
            {{- /* With a subPath, the kubelet would never update the token. */}}
            - {name: slurm-tokens, mountPath: /etc/slurm-tokens, readOnly: true}
            {{- end }}
            {{- if $hasPrometheusToken }}
            - {name: prometheus-tokens, mountPath: /etc/prometheus-tokens, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if $.Values.nats.externalFiles }}
        - {name: nats, secret: {secretName: {{ $.Values.nats.externalSecret | quote }}, defaultMode: 0440}}
        {{- end }}
        {{- if $hasKubeconfigs }}
        - {name: kubeconfigs, secret: {secretName: {{ $.Values.kubeconfigSecret | quote }}}}
        {{- end }}
        {{- if eq $service "slurm" }}
        - {name: slurm-tokens, secret: {secretName: {{ $.Values.slurmSecret | quote }}}}
        {{- end }}
        {{- if $hasPrometheusToken }}
        - {name: prometheus-tokens, secret: {secretName: {{ $.Values.prometheusSecret | quote }}}}
        {{- end }}
{{- end }}
