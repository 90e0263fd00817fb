# docs/helm.md is the manual.

# Built from deploy/Dockerfile.
image:
  repository: muster
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The configuration file, as in docs/configuration.md. A cluster with no kubeconfig is the one
# that the chart is installed on, and its namespaces bound what Muster may write to. With none
# listed, Muster schedules Pods in every namespace, but creates none and takes no job files.
config:
  schedulerNames: [muster]
  clusters:
    - name: kubernetes
      kubernetes:
        namespaces: []
  # Without this, advise knows nothing of what Pods use.
  # advise: {prometheus: {url: "http://prometheus.monitoring:9090"}}

# A Secret with other clusters' kubeconfigs. bind and observe find each key under /etc/kubeconfigs.
kubeconfigSecret: ""

# A Secret with the tokens of the pools that have slurm. That service finds each key under /etc/slurm-tokens.
slurmSecret: ""

# A Secret with the bearer token of config.advise.prometheus. advise finds each key under /etc/prometheus-tokens.
prometheusSecret: ""

# A Secret with the keys metrics-token; nats-token, for the bundled NATS; and http-read-token,
# http-token or both, for http. If this is empty, the chart makes one. Set it wherever the chart
# is rendered with no cluster to look at.
tokenSecret: ""

# The page and the HTTP API, behind the gateway's Service.
http:
  # Unless this is set, they are served if the chart makes the tokens, since tokenSecret may have none for them.
  # enabled: true
  # The names by which they are reached, besides localhost and the Service's own.
  hosts: []

serviceDefaults:
  replicas: 1
  logLevel: info
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  # More variables, as a container's env. OTEL_EXPORTER_OTLP_ENDPOINT goes here.
  env: []
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# A key here replaces the same key of serviceDefaults, whole.
services:
  validate: {}
  assemble: {}
  place: {}
  # Deployed only if a pool has slurm.
  slurm: {}
  bind: {}
  observe: {}
  preempt: {}
  failure: {}
  advise: {}
  gateway: {}

nats:
  # How many servers keep each stream, bundled or external: 1, 3 or 5. An upgrade cannot change it.
  replicas: 3
  # A Secret whose key "url" is that of a NATS with JetStream. If set, none is bundled.
  externalSecret: ""
  # Which keys of that Secret are files for the connection: any of creds, nkey, ca, cert and key.
  externalFiles: {}
  # It must have wget, for the probes.
  image: nats:2.15-alpine
  # Each server's volume. Three quarters of it must exceed config.storage.
  storage:
    size: 10Gi
    # Empty means the cluster's default.
    className: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Installs podgroups.scheduling.x-k8s.io. Leave it off if scheduler-plugins has installed its own.
podGroupCRD: false
