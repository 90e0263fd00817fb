# The configuration of docker-compose.replicated.yaml's services: muster.yaml, with
# every stream on three servers.
replicas: 3
pools:
  - {name: default, topology: [rack]}
clusters:
  - name: local
    local:
      runner: true # the members container starts the processes, not bind
      nodes: # virtual: requests are booked against them, but not enforced
        - {name: a, count: 2, labels: {rack: a}, resources: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "8"}}
        - {name: b, count: 2, labels: {rack: b}, resources: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "8"}}
