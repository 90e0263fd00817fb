# Four members that find their leader, add up their vectors and check the sum.
# Members start in muster's working directory, so run this from the repository's root:
#
#   muster run examples/allreduce.yaml
name: allreduce
timeLimit: 5m
roles:
  - name: worker
    count: 4
    command: [go, run, ./examples/allreduce]
    resources: {cpu: 1, memory: 256Mi}
