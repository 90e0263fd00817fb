# A configuration: members are Pods on the cluster that kubectl uses.
clusters:
  - name: kubernetes
    kubernetes: {}
