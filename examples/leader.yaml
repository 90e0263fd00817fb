# A leader and three workers that find it, in BusyBox containers on a Kubernetes cluster:
#
#   muster submit --wait examples/leader.yaml && muster logs default/leader
name: leader
timeLimit: 5m
roles:
  - name: leader
    image: busybox:latest
    command:
      - sh
      - -c
      - |
        # It answers a worker only once it has noted its rank.
        touch /tmp/heard
        while [ "$(sort -u /tmp/heard | wc -l)" -lt $((MUSTER_SIZE - 1)) ]; do
          nc -l -p "$MUSTER_LEADER_PORT" -e sh -c 'read rank && echo "$rank" >>/tmp/heard && echo welcome'
        done
        echo "the leader heard from ranks" $(sort -u /tmp/heard)
    resources: {cpu: 50m, memory: 32Mi}
  - name: worker
    count: 3
    image: busybox:latest
    command:
      - sh
      - -c
      - |
        # The leader may start later, and takes one call at a time.
        until echo "$MUSTER_RANK" | nc "$MUSTER_LEADER_ADDR" "$MUSTER_LEADER_PORT" 2>/dev/null | grep -q welcome; do
          sleep 1
        done
        echo "rank $MUSTER_RANK reached its leader"
    resources: {cpu: 50m, memory: 32Mi}
