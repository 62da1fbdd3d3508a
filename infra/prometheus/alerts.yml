# Every instance of the API reports the whole deployment, so each rule takes the largest over instances.
groups:
  - name: bullhook
    rules:
      - alert: BullhookHighFailureRate
        expr: >-
          max by (job) (rate(bullhook_jobs_failed_total[5m])
          / (rate(bullhook_jobs_failed_total[5m]) + rate(bullhook_jobs_completed_total[5m]))) > 0.25
        for: 10m
        annotations: {runbook: "docs/runbook.md#high-failure-rate"}
      - alert: BullhookBacklogSpike
        expr: max by (job) (bullhook_oldest_due_seconds) > 300
        for: 5m
        annotations: {runbook: "docs/runbook.md#backlog-spike"}
      - alert: BullhookWorkerCrash
        expr: max by (job) (increase(bullhook_stalled_jobs_total[5m])) > 0
        annotations: {runbook: "docs/runbook.md#worker-crash"}
      - alert: BullhookDrainSilent
        expr: time() - max by (job) (bullhook_drain_heartbeat_timestamp_seconds) > 300 or absent(bullhook_shifts)
        for: 1m
        annotations: {runbook: "docs/runbook.md#drain-silent"}
      - alert: BullhookDeadLettersGrowing
        expr: max by (job) (increase(bullhook_dead_lettered_total[5m])) > 0
        for: 10m
        annotations: {runbook: "docs/runbook.md#dead-letters-growing"}
      - alert: BullhookRedisNearlyFull
        expr: max by (job) (bullhook_redis_memory_ratio) > 0.7
        annotations: {runbook: "docs/runbook.md#redis-nearly-full"}
      - alert: BullhookEndpointDisabled
        expr: max by (job) (increase(bullhook_endpoints_disabled_total[5m])) > 0
        annotations: {runbook: "docs/runbook.md#endpoint-disabled"}
      - alert: BullhookDataLost
        expr: max by (job) (bullhook_data_lost) > 0
        annotations: {runbook: "docs/runbook.md#data-lost"}
