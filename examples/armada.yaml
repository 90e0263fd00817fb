# A gang of three in Armada's form, all in one rack. It takes about two seconds.
#
#   muster run examples/armada.yaml
#   nats pub --no-templates --force-stdin muster.submit.demo <examples/armada.yaml
queue: demo
jobSetId: examples
jobs:
  # Armada has a job for each member, so the anchor saves writing it three times.
  - &member
    namespace: default
    annotations:
      armadaproject.io/gangId: trio
      armadaproject.io/gangCardinality: "3"
      armadaproject.io/gangNodeUniformityLabel: rack
    podSpec:
      restartPolicy: Never
      containers:
        - name: main
          image: alpine:3.22 # not used on a local cluster
          command: [sh, -c]
          args:
            - |
              echo "one of $ARMADA_GANG_CARDINALITY in $ARMADA_GANG_ID, in rack $ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE"
              sleep 2
          resources:
            requests: {cpu: 1, memory: 64Mi}
            limits: {cpu: 1, memory: 64Mi}
  - *member
  - *member
