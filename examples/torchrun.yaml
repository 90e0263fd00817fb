# Data-parallel training on two members, on CPUs. It needs PyTorch's torchrun on PATH.
# Members start in muster's working directory, so run this from the repository's root:
#
#   muster run examples/torchrun.yaml
name: torchrun
topology: {required: rack}
timeLimit: 10m
roles:
  - name: trainer
    count: 2
    command:
      - torchrun
      - --nnodes=$(MUSTER_SIZE)
      - --node-rank=$(MUSTER_RANK)
      - --nproc-per-node=1
      - --master-addr=$(MUSTER_LEADER_ADDR)
      - --master-port=$(MUSTER_LEADER_PORT)
      - examples/torchrun/train.py
    env: {OMP_NUM_THREADS: "1"}
    resources: {cpu: 1, memory: 1Gi}
