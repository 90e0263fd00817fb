# Prometheus rules for one installation of Muster. docs/monitoring.md is the manual.
# Every gateway reports the same figures for the store, so those rules take the max.
groups:
  - name: muster
    rules:
      - alert: MusterNoOwner
        # Looking back keeps the pool's or cluster's name when every replica is gone.
        expr: |
          group by (owner, of) (last_over_time(muster_lease_held[6h]))
            unless on (owner, of) muster_lease_held == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.owner }} owns {{ $labels.of }}. Start one, or read its log to see what it cannot reach."

      - alert: MusterStoreUnseen
        expr: absent(muster_store_bytes)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway reports on the store. Check that most NATS servers are up, and that a gateway is up and scraped.

      - alert: MusterConsumerLag
        expr: max by (consumer) (muster_consumer_lag_messages) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} is {{ $value }} messages behind. Give its service more CPU or replicas, or look at NATS's disks."

      - alert: MusterConsumerStalled
        expr: |
          max by (consumer) (muster_consumer_lag_messages) > 0
            unless on (consumer) rate(muster_messages_total{result="done"}[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.consumer }} has work and finishes none. Start its service, or read its log."

      - alert: MusterRetries
        expr: sum by (consumer) (rate(muster_messages_total{result="retried"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} keeps trying messages again. Read its service's log for the error."

      - alert: MusterDeadLetters
        expr: max(muster_store_messages{stream="MUSTER_DEAD_LETTERS"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages could not be handled. Run muster dead-letters list, then replay or drop them."

      - alert: MusterStoreFilling
        # The streams left out hold history, which gives way, and are meant to fill.
        expr: |
          max by (stream) (
            muster_store_bytes{stream!~"MUSTER_(EVENTS|LOGS|UPLOADS|DEAD_LETTERS)|KV_MUSTER_(FINISHED|INTAKE|SIMULATED)"} / muster_store_limit_bytes
          ) > 0.6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is {{ $value | humanizePercentage }} full. Raise its limit before new work is refused."

      - alert: MusterStoreFull
        # A refused publish has no verdict, so only the stream's size tells of it.
        expr: |
          max by (stream) (
            muster_store_bytes{stream!~"MUSTER_(EVENTS|LOGS|DEAD_LETTERS)"} / muster_store_limit_bytes > 0.95
              or muster_store_bytes{stream=~"MUSTER_WORK|KV_MUSTER_(GANGS|INTAKE)"} / muster_store_limit_bytes >= 0.75
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} has no room for new work. Raise its limit, or stop what floods it."

      - alert: MusterRefusingGangs
        expr: sum(increase(muster_verdicts_total{result="full"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Submissions were rejected with StoreFull. Stop the queue that floods the store, or raise storage, and have them sent again.

      - alert: MusterLongWait
        expr: max by (pool, queue) (muster_queue_oldest_wait_seconds) > 4 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A gang of {{ $labels.queue }} has waited over 4 hours in {{ $labels.pool }}. Find it with muster list, and ask muster why."

      - alert: MusterSlowVerdicts
        expr: |
          histogram_quantile(0.9, sum by (le) (rate(muster_stage_duration_seconds_bucket{stage="verdict"}[10m]))) > 5.12
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of verdicts take more than 5 s. Look for a flood, and at the lag of validate and assemble.

      - alert: MusterSlowStage
        # The other stages last as long as users and their gangs make them.
        expr: |
          histogram_quantile(0.9,
            sum by (stage, le) (rate(muster_stage_duration_seconds_bucket{stage=~"placed|binding|stopping"}[30m]))
          ) > 327.68
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of gangs are {{ $labels.stage }} for more than 5 minutes. Read bind's log, and check image pulls and grace periods."

      - alert: MusterManyPreemptions
        expr: sum by (pool, queue) (increase(muster_preemptions_total[30m])) > 30
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} was preempted over 30 times in half an hour in {{ $labels.pool }}. Review priority classes and the queues' weights."
