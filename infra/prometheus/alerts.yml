# A critical alert means that no job can finish. A warning means that some cannot, or are late.
groups:
  - name: vericlust
    rules:
      - alert: VericlustOwnerDown
        expr: up{job="vericlust"} == 0 or absent(up{job="vericlust"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The owner does not answer. Its log has the cause.

      - alert: VericlustRedisUnusable
        expr: vericlust_usable{resource="redis"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The owner cannot use Redis. Look for `redis.unavailable` in its log.

      - alert: VericlustDiskFull
        expr: vericlust_usable{resource="disk"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The owner's disk is full, so new jobs are refused. `vericlust prune` makes room.

      - alert: VericlustNoVerifier
        # Without Redis, the owner hears from nobody.
        expr: vericlust_verifiers == 0 unless on (job, instance) vericlust_usable{resource="redis"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No verifier is running, so no result can be released.

      - alert: VericlustNoActivePool
        expr: max by (job, instance) (vericlust_pool{measure="active"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Every pool is quarantined or ejected. `vericlust pool list` says why.

      - alert: VericlustResultRejected
        expr: increase(vericlust_events_total{action="attempt.rejected"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A result of the pool {{ $labels.pool }} was rejected. `vericlust pool list` names the job.

      - alert: VericlustPoolWithoutWorkers
        expr: vericlust_slots_wanted > 0 and on (job, instance, pool) vericlust_pool{measure="workers"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Work waits for the pool {{ $labels.pool }}, which has no worker. Check its autoscaler.

      - alert: VericlustWorkerTooOld
        expr: vericlust_pool{measure="too_old"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} has workers that get no work until they are upgraded.

      - alert: VericlustJobWaiting
        expr: vericlust_oldest_waiting_seconds > 10 * 60
        labels: {severity: warning}
        annotations:
          summary: A job has waited for over 10 minutes. `vericlust status` says why.

      - alert: VericlustPoolLosingWork
        expr: increase(vericlust_events_total{action="attempt.lost"}[15m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} keeps losing attempts. Its workers may be crashing or cut off.

      - alert: VericlustJobFailed
        expr: sum by (job, instance) (increase(vericlust_events_total{action=~"job.failed|job.rejected"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job ended without an accepted result. `vericlust jobs` lists it.
