# For `promtool test rules`: when each alert starts, in real minutes, and what must not start it.
rule_files: [../prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: A restart of the owner is no alert, and an outage is
    interval: 1m
    input_series:
      - {series: 'up{job="vericlust"}', values: 1 0 0 1 0x9}
    promql_expr_test:
      - expr: &firing count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 2m
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="VericlustOwnerDown"}', value: 1}

  - name: A scrape job of another name does not pass for a healthy owner
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="VericlustOwnerDown"}', value: 1}

  - name: A lost Redis is not blamed on the verifiers
    interval: 1m
    input_series:
      - {series: 'up{job="vericlust"}', values: 1x90}
      - {series: 'vericlust_usable{resource="redis"}', values: 0x4 1x9}
      - {series: 'vericlust_verifiers', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="VericlustRedisUnusable"}', value: 1}
      - expr: *firing
        eval_time: 6m
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="VericlustNoVerifier"}', value: 1}

  - name: A full disk, an old worker, and the loss of the last pool
    interval: 1m
    input_series:
      - {series: 'up{job="vericlust"}', values: 1x90}
      - {series: 'vericlust_usable{resource="disk"}', values: 1x4 0x9}
      - {series: 'vericlust_pool{pool="a", measure="too_old"}', values: 0x4 1x9}
      - {series: 'vericlust_pool{pool="a", measure="active"}', values: 0x20}
      - {series: 'vericlust_pool{pool="b", measure="active"}', values: 1x4 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="VericlustDiskFull"}', value: 1}
          - {labels: '{alertname="VericlustNoActivePool"}', value: 1}
          - {labels: '{alertname="VericlustWorkerTooOld", pool="a"}', value: 1}

  - name: A pool may rest at zero, and has ten minutes to start a worker
    interval: 1m
    input_series:
      - {series: 'up{job="vericlust"}', values: 1x90}
      - {series: 'vericlust_slots_wanted{pool="idle"}', values: 0x20}
      - {series: 'vericlust_pool{pool="idle", measure="workers"}', values: 0x20}
      - {series: 'vericlust_slots_wanted{pool="busy"}', values: 9x20}
      - {series: 'vericlust_pool{pool="busy", measure="workers"}', values: 1x20}
      - {series: 'vericlust_slots_wanted{pool="a"}', values: 1x20}
      - {series: 'vericlust_pool{pool="a", measure="workers"}', values: 0x20}
      - {series: 'vericlust_oldest_waiting_seconds', values: 0+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="VericlustPoolWithoutWorkers", pool="a"}', value: 1}
          - {labels: '{alertname="VericlustJobWaiting"}', value: 1}

  - name: Two lost attempts are no alert, and three are
    interval: 1m
    input_series:
      - {series: 'up{job="vericlust"}', values: 1x90}
      - {series: 'vericlust_events_total{action="attempt.lost", pool="a"}', values: 0x20 1 2 2 3x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 23m
      - expr: *firing
        eval_time: 24m
        exp_samples:
          - {labels: '{alertname="VericlustPoolLosingWork", pool="a"}', value: 1}
      - expr: *firing
        eval_time: 40m

  - name: One rejection or failure is an alert, which outlasts a restart
    interval: 1m
    input_series:
      - {series: 'up{job="vericlust"}', values: 1x90}
      - {series: 'vericlust_events_total{action="attempt.rejected", pool="a"}', values: 0 0 1 1 0x80}
      - {series: 'vericlust_events_total{action="job.failed"}', values: 0 0 1 1 0x80}
      - {series: 'vericlust_events_total{action="job.cancelled"}', values: 0+1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="VericlustResultRejected", pool="a"}', value: 1}
          - {labels: '{alertname="VericlustJobFailed"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="VericlustResultRejected", pool="a"}', value: 1}
      - expr: *firing
        eval_time: 70m
