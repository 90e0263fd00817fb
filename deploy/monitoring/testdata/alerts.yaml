# For promtool test rules. Each case has series that fire and series that must not.
rule_files: [../alerts.yaml]
evaluation_interval: 1m
tests:
  - name: owners
    interval: 1m
    input_series:
      - {series: 'muster_lease_held{owner="place",of="handed-over",instance="a"}', values: 1x4 0 0x10}
      - {series: 'muster_lease_held{owner="place",of="handed-over",instance="b"}', values: 0x4 0 1x10}
      - {series: 'muster_lease_held{owner="bind",of="unreachable"}', values: 1x4 0x10}
      - {series: 'muster_lease_held{owner="observe",of="gone"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: MusterNoOwner, eval_time: 5m}
      - alertname: MusterNoOwner
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, owner: bind, of: unreachable}
            exp_annotations: {summary: "No bind owns unreachable. Start one, or read its log to see what it cannot reach."}
          - exp_labels: {severity: critical, owner: observe, of: gone}
            exp_annotations: {summary: "No observe owns gone. Start one, or read its log to see what it cannot reach."}

  - name: a store that nobody sees
    interval: 1m
    input_series:
      - {series: 'muster_store_bytes{stream="MUSTER_WORK"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: MusterStoreUnseen, eval_time: 6m}
      - alertname: MusterStoreUnseen
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No gateway reports on the store. Check that most NATS servers are up, and that a gateway is up and scraped."}

  - name: consumers
    interval: 1m
    input_series:
      - {series: 'muster_consumer_lag_messages{consumer="behind"}', values: 2000x20}
      - {series: 'muster_messages_total{consumer="behind",result="done"}', values: 0+100x20}
      - {series: 'muster_consumer_lag_messages{consumer="busy",instance="a"}', values: 600x20}
      - {series: 'muster_consumer_lag_messages{consumer="busy",instance="b"}', values: 600x20}
      - {series: 'muster_messages_total{consumer="busy",result="done"}', values: 0+100x20}
      - {series: 'muster_messages_total{consumer="busy",result="retried"}', values: 0+1x20}
      - {series: 'muster_consumer_lag_messages{consumer="idle"}', values: 0x20}
      - {series: 'muster_consumer_lag_messages{consumer="down"}', values: 3x20}
      - {series: 'muster_consumer_lag_messages{consumer="failing"}', values: 3x20}
      - {series: 'muster_messages_total{consumer="failing",result="done"}', values: 7x20}
      - {series: 'muster_messages_total{consumer="failing",result="retried"}', values: 0+30x20}
    alert_rule_test:
      - {alertname: MusterConsumerLag, eval_time: 9m}
      - alertname: MusterConsumerLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: behind}
            exp_annotations: {summary: "behind is 2000 messages behind. Give its service more CPU or replicas, or look at NATS's disks."}
      - alertname: MusterConsumerStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: down}
            exp_annotations: {summary: "down has work and finishes none. Start its service, or read its log."}
          - exp_labels: {severity: critical, consumer: failing}
            exp_annotations: {summary: "failing has work and finishes none. Start its service, or read its log."}
      - alertname: MusterRetries
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: failing}
            exp_annotations: {summary: "failing keeps trying messages again. Read its service's log for the error."}

  - name: dead letters
    interval: 1m
    input_series:
      - {series: 'muster_store_messages{stream="MUSTER_DEAD_LETTERS"}', values: 0 2 0}
      - {series: 'muster_store_messages{stream="MUSTER_EVENTS"}', values: 9x2}
    alert_rule_test:
      - alertname: MusterDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "2 messages could not be handled. Run muster dead-letters list, then replay or drop them."}
      - {alertname: MusterDeadLetters, eval_time: 2m}

  - name: a store that fills
    interval: 1m
    input_series:
      - {series: 'muster_store_bytes{stream="MUSTER_EVENTS"}', values: 100x20}
      - {series: 'muster_store_limit_bytes{stream="MUSTER_EVENTS"}', values: 100x20}
      - {series: 'muster_store_bytes{stream="MUSTER_LOGS"}', values: 100x20}
      - {series: 'muster_store_limit_bytes{stream="MUSTER_LOGS"}', values: 100x20}
      - {series: 'muster_store_bytes{stream="KV_MUSTER_FINISHED"}', values: 79x20}
      - {series: 'muster_store_limit_bytes{stream="KV_MUSTER_FINISHED"}', values: 100x20}
      - {series: 'muster_store_bytes{stream="KV_MUSTER_GANGS"}', values: 65x9 75x10}
      - {series: 'muster_store_limit_bytes{stream="KV_MUSTER_GANGS"}', values: 100x20}
      - {series: 'muster_store_bytes{stream="MUSTER_SUBMISSIONS"}', values: 10x6 80x2 99x10}
      - {series: 'muster_store_limit_bytes{stream="MUSTER_SUBMISSIONS"}', values: 100x20}
      - {series: 'muster_verdicts_total{result="rejected"}', values: 0+5x20}
      - {series: 'muster_verdicts_total{result="full"}', values: 0x10 1x10}
    alert_rule_test:
      - alertname: MusterStoreFilling
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, stream: KV_MUSTER_GANGS}
            exp_annotations: {summary: "KV_MUSTER_GANGS is 65% full. Raise its limit before new work is refused."}
      - {alertname: MusterStoreFull, eval_time: 9m}
      - alertname: MusterStoreFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, stream: KV_MUSTER_GANGS}
            exp_annotations: {summary: "KV_MUSTER_GANGS has no room for new work. Raise its limit, or stop what floods it."}
          - exp_labels: {severity: critical, stream: MUSTER_SUBMISSIONS}
            exp_annotations: {summary: "MUSTER_SUBMISSIONS has no room for new work. Raise its limit, or stop what floods it."}
      - {alertname: MusterRefusingGangs, eval_time: 9m}
      - alertname: MusterRefusingGangs
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Submissions were rejected with StoreFull. Stop the queue that floods the store, or raise storage, and have them sent again."}

  - name: queues
    interval: 1m
    input_series:
      - {series: 'muster_queue_oldest_wait_seconds{pool="gpu",queue="starved"}', values: 14000+60x30}
      - {series: 'muster_queue_oldest_wait_seconds{pool="gpu",queue="served"}', values: 0+60x30}
      - {series: 'muster_preemptions_total{pool="gpu",queue="starved"}', values: 0+2x30}
      - {series: 'muster_preemptions_total{pool="gpu",queue="served"}', values: 500+0.5x30}
    alert_rule_test:
      - alertname: MusterLongWait
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, pool: gpu, queue: starved}
            exp_annotations: {summary: "A gang of starved has waited over 4 hours in gpu. Find it with muster list, and ask muster why."}
      - alertname: MusterManyPreemptions
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, pool: gpu, queue: starved}
            exp_annotations: {summary: "starved was preempted over 30 times in half an hour in gpu. Review priority classes and the queues' weights."}

  - name: stages
    interval: 1m
    input_series:
      - {series: 'muster_stage_duration_seconds_bucket{stage="verdict",le="5.12"}', values: 0+100x15 1500x15}
      - {series: 'muster_stage_duration_seconds_bucket{stage="verdict",le="20.48"}', values: 0+100x31}
      - {series: 'muster_stage_duration_seconds_bucket{stage="verdict",le="+Inf"}', values: 0+100x31}
      - {series: 'muster_stage_duration_seconds_bucket{stage="binding",le="327.68"}', values: 0+8x30}
      - {series: 'muster_stage_duration_seconds_bucket{stage="binding",le="1310.72"}', values: 0+10x30}
      - {series: 'muster_stage_duration_seconds_bucket{stage="binding",le="+Inf"}', values: 0+10x30}
      - {series: 'muster_stage_duration_seconds_bucket{stage="stopping",le="327.68"}', values: 0+19x30}
      - {series: 'muster_stage_duration_seconds_bucket{stage="stopping",le="1310.72"}', values: 0+20x30}
      - {series: 'muster_stage_duration_seconds_bucket{stage="stopping",le="+Inf"}', values: 0+20x30}
      - {series: 'muster_stage_duration_seconds_bucket{stage="running",le="1310.72"}', values: 0x30}
      - {series: 'muster_stage_duration_seconds_bucket{stage="running",le="+Inf"}', values: 0+10x30}
    alert_rule_test:
      - {alertname: MusterSlowVerdicts, eval_time: 15m}
      - alertname: MusterSlowVerdicts
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over a tenth of verdicts take more than 5 s. Look for a flood, and at the lag of validate and assemble."}
      - alertname: MusterSlowStage
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, stage: binding}
            exp_annotations: {summary: "Over a tenth of gangs are binding for more than 5 minutes. Read bind's log, and check image pulls and grace periods."}
