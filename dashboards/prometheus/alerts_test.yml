# promtool test rules dashboards/prometheus/alerts_test.yml
#
# The texts of the alerts, and series written out in full. dashboards/tests/test_alerts.py has the wider set of cases.
#
# Samples are a minute apart, the longest scrape interval that the rules support. A quiet case asserts that no
# alert at all fired at any time in it.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a healthy pool
    interval: 1m
    input_series:
      - series: 'glasspool_state{instance="a", pool="p", state="running"}'
        values: '1x40'
      - series: 'glasspool_state{instance="a", pool="p", state="shutdown"}'
        values: '0x40'
      - series: 'glasspool_threads{instance="a", pool="p"}'
        values: '4x40'
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '0+600x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="returned"}'
        values: '0x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="caller_ran"}'
        values: '0x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="succeeded"}'
        values: '0+599x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="expired"}'
        values: '0+1x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="panicked"}'
        values: '3x40'
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="t"}'
        values: '5x40'
      - series: 'glasspool_queue_capacity_tasks{instance="a", pool="p"}'
        values: '100x40'
      - series: 'glasspool_oldest_queued_task_seconds{instance="a", pool="p"}'
        values: '0.01x40'
      - series: 'glasspool_oldest_running_task_seconds{instance="a", pool="p", task="t"}'
        values: '2x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="1"}'
        values: '0+600x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="2.5"}'
        values: '0+600x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="+Inf"}'
        values: '0+600x40'
      - series: 'glasspool_worker_start_failures_total{instance="a", pool="p", reason="spawn"}'
        values: '0x40'
      - series: 'glasspool_worker_start_failures_total{instance="a", pool="p", reason="limit"}'
        values: '0+50x40'
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="jobs", task="t"}'
        values: '60x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="jobs", task="t"}'
        values: '0x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="jobs", task="t"}'
        values: '1x40'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="jobs", task="t"}'
        values: '0+60x40'
      - series: 'glasspool_task_run_seconds_sum{instance="a", pool="jobs", task="t"}'
        values: '0+1x40'
      - series: 'glasspool_task_run_seconds_count{instance="a", pool="jobs", task="t"}'
        values: '0+1x40'
    promql_expr_test: &nothing_fired
      - expr: max_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 40m
        exp_samples: []

  - name: an idle pool
    interval: 1m
    input_series:
      - series: 'glasspool_state{instance="a", pool="p", state="running"}'
        values: '1x40'
      - series: 'glasspool_state{instance="a", pool="p", state="shutdown"}'
        values: '0x40'
      - series: 'glasspool_threads{instance="a", pool="p"}'
        values: '0x40'
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="returned"}'
        values: '0x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="caller_ran"}'
        values: '0x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="evicted"}'
        values: '0x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="panicked"}'
        values: '0x40'
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_queue_capacity_tasks{instance="a", pool="p"}'
        values: '100x40'
      - series: 'glasspool_oldest_queued_task_seconds{instance="a", pool="p"}'
        values: '0x40'
      - series: 'glasspool_oldest_running_task_seconds{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="1"}'
        values: '0x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="2.5"}'
        values: '0x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="+Inf"}'
        values: '0x40'
      - series: 'glasspool_worker_start_failures_total{instance="a", pool="p", reason="spawn"}'
        values: '0x40'
    promql_expr_test: *nothing_fired

  - name: a restart, with old faults in the counters that reset
    interval: 1m
    input_series:
      - series: 'glasspool_state{instance="a", pool="p", state="shutdown"}'
        values: '0x13 1 stale _ 0x23'
      - series: 'glasspool_threads{instance="a", pool="p"}'
        values: '4x14 stale _ 4x23'
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '9000+600x14 stale _ 0+600x23'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="returned"}'
        values: '500x14 stale _ 0x23'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="caller_ran"}'
        values: '500x14 stale _ 0x23'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="shutdown", action="returned"}'
        values: '0x13 300 stale _ 0x23'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="succeeded"}'
        values: '9000+600x14 stale _ 0+600x23'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="evicted"}'
        values: '80x14 stale _ 0x23'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="panicked"}'
        values: '3x14 stale _ 0x23'
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="t"}'
        values: '5x14 stale _ 90 5x22'
      - series: 'glasspool_queue_capacity_tasks{instance="a", pool="p"}'
        values: '100x14 stale _ 100x23'
      - series: 'glasspool_oldest_queued_task_seconds{instance="a", pool="p"}'
        values: '0x14 stale _ 3 0x22'
      - series: 'glasspool_oldest_running_task_seconds{instance="a", pool="p", task="t"}'
        values: '2x14 stale _ 2x23'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="1"}'
        values: '9000+600x14 stale _ 0+600x23'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="2.5"}'
        values: '9100+600x14 stale _ 0+600x23'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="+Inf"}'
        values: '9100+600x14 stale _ 0+600x23'
      - series: 'glasspool_worker_start_failures_total{instance="a", pool="p", reason="spawn"}'
        values: '2x14 stale _ 0x23'
      - series: 'glasspool_worker_start_failures_total{instance="a", pool="p", reason="shutdown"}'
        values: '0x13 4 stale _ 0x23'
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="jobs", task="t"}'
        values: '60x14 stale _ 60x23'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="jobs", task="t"}'
        values: '0x14 stale _ 1080x23'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="jobs", task="t"}'
        values: '1x14 stale _ 1x23'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="jobs", task="t"}'
        values: '0+60x14 stale _ _ _ 1140+60x21'
    promql_expr_test: *nothing_fired

  - name: one burst of rejections
    interval: 1m
    input_series:
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '0+600x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="returned"}'
        values: '0x10 5000x29'
    promql_expr_test: *nothing_fired

  - name: a dropped pool that is still offered work
    interval: 1m
    input_series:
      - series: 'glasspool_state{instance="a", pool="p", state="terminated"}'
        values: '1x40'
      - series: 'glasspool_state{instance="a", pool="p", state="shutdown"}'
        values: '0x40'
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '600x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="shutdown", action="returned"}'
        values: '0+60x40'
    promql_expr_test: *nothing_fired

  - name: a queue that stays half full
    interval: 1m
    input_series:
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="t"}'
        values: '50x40'
      - series: 'glasspool_queue_capacity_tasks{instance="a", pool="p"}'
        values: '100x40'
    promql_expr_test: *nothing_fired

  - name: a queue made unbounded, through the facade
    interval: 1m
    input_series:
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="t"}'
        values: '500x40'
      - series: 'glasspool_queue_capacity_tasks{instance="a", pool="p"}'
        values: '0x40'
    promql_expr_test: *nothing_fired

  - name: a job whose first run is an hour away
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '10x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '3600x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x40'
    promql_expr_test: *nothing_fired

  - name: a job scheduled again long after its last success
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '_x20 600x20'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '_x20 1200x20'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '_x20 1x20'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '60x29 1800x10'
    promql_expr_test: *nothing_fired

  - name: a job that fails every other run
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '300x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x40'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0x9 600x9 1200x9 1800x9 2400'
    promql_expr_test: *nothing_fired

  - name: a fixed-delay job that runs for far longer than its delay
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '10x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x40'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '_x4 240x3 480x3 720x3 960x3 1200x3 1440x3 1680x3 1920x3 2160x4'
      - series: 'glasspool_task_run_seconds_sum{instance="a", pool="p", task="t"}'
        values: '0x3 230x36'
      - series: 'glasspool_task_run_seconds_count{instance="a", pool="p", task="t"}'
        values: '0x3 1x36'
      - series: 'glasspool_oldest_running_task_seconds{instance="a", pool="p", task="t"}'
        values: '0+60x3 0x36'
    promql_expr_test: *nothing_fired

  - name: a cancelled job, through the facade
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '60x4 0x35'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x4 0x35'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0+60x4 240x35'
    promql_expr_test: *nothing_fired

  - name: sustained rejection on one of two instances
    interval: 1m
    input_series:
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '0+540x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="returned"}'
        values: '0x5 60+60x14 900x19'
      - series: 'glasspool_tasks_accepted_total{instance="b", pool="p", task="t"}'
        values: '0+540x40'
      - series: 'glasspool_tasks_rejected_total{instance="b", pool="p", task="t", reason="saturated", action="returned"}'
        values: '0x40'
    alert_rule_test:
      - {alertname: GlasspoolRejectingTasks, eval_time: 10m, exp_alerts: []}
      - alertname: GlasspoolRejectingTasks
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: p}
            exp_annotations:
              summary: A pool keeps rejecting work.
              description: p on a rejects 10% of its tasks.
              runbook: docs/runbook.md#glasspoolrejectingtasks
      - {alertname: GlasspoolRejectingTasks, eval_time: 25m, exp_alerts: []}

  - name: every task discarded
    interval: 1m
    input_series:
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '100x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="discarded"}'
        values: '0+60x40'
    alert_rule_test:
      - {alertname: GlasspoolRejectingTasks, eval_time: 5m, exp_alerts: []}
      - alertname: GlasspoolRejectingTasks
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: p}
            exp_annotations:
              summary: A pool keeps rejecting work.
              description: p on a rejects 100% of its tasks.
              runbook: docs/runbook.md#glasspoolrejectingtasks

  - name: callers run the overflow
    interval: 1m
    input_series:
      - series: 'glasspool_tasks_accepted_total{instance="a", pool="p", task="t"}'
        values: '0+450x40'
      - series: 'glasspool_tasks_rejected_total{instance="a", pool="p", task="t", reason="saturated", action="caller_ran"}'
        values: '0+150x40'
    alert_rule_test:
      - {alertname: GlasspoolOverflowing, eval_time: 10m, exp_alerts: []}
      - alertname: GlasspoolOverflowing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: A pool keeps passing work to its callers or its rejection handler.
              description: p on a has no room for 25% of its tasks.
              runbook: docs/runbook.md#glasspooloverflowing

  - name: tasks evicted and expired
    interval: 1m
    input_series:
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="succeeded"}'
        values: '0+450x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="evicted"}'
        values: '0+90x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="expired"}'
        values: '0+60x40'
    alert_rule_test:
      - {alertname: GlasspoolDroppingQueuedTasks, eval_time: 5m, exp_alerts: []}
      - alertname: GlasspoolDroppingQueuedTasks
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: Accepted tasks keep being evicted or expiring.
              description: p on a drops 25% of its tasks unrun.
              runbook: docs/runbook.md#glasspooldroppingqueuedtasks

  - name: a queue nearly full of two kinds of task
    interval: 1m
    input_series:
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="t"}'
        values: '45x9 0x9'
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="u"}'
        values: '45x9 0x9'
      - series: 'glasspool_queue_capacity_tasks{instance="a", pool="p"}'
        values: '100x19'
    alert_rule_test:
      - {alertname: GlasspoolQueueFilling, eval_time: 2m, exp_alerts: []}
      - alertname: GlasspoolQueueFilling
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: A queue is nearly full, or soon will be.
              description: The queue of p on a is 90% full.
              runbook: docs/runbook.md#glasspoolqueuefilling
      - {alertname: GlasspoolQueueFilling, eval_time: 11m, exp_alerts: []}

  - name: a queue on course to fill
    interval: 1m
    input_series:
      - series: 'glasspool_queued_tasks{instance="a", pool="p", task="t"}'
        values: '0+5x20'
      - series: 'glasspool_queue_capacity_tasks{instance="a", pool="p"}'
        values: '100x20'
    alert_rule_test:
      - {alertname: GlasspoolQueueFilling, eval_time: 11m, exp_alerts: []}
      - alertname: GlasspoolQueueFilling
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: A queue is nearly full, or soon will be.
              description: The queue of p on a is 70% full.
              runbook: docs/runbook.md#glasspoolqueuefilling

  - name: slow starts
    interval: 1m
    input_series:
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="1"}'
        values: '0x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="2.5"}'
        values: '0+600x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="+Inf"}'
        values: '0+600x40'
    alert_rule_test:
      - {alertname: GlasspoolSlowWait, eval_time: 10m, exp_alerts: []}
      - alertname: GlasspoolSlowWait
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: Tasks wait too long for a worker.
              description: Tasks in p on a wait 2.485s to start.
              runbook: docs/runbook.md#glasspoolslowwait

  - name: nothing starts at all
    interval: 1m
    input_series:
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="1"}'
        values: '600x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="2.5"}'
        values: '600x40'
      - series: 'glasspool_task_wait_seconds_bucket{instance="a", pool="p", le="+Inf"}'
        values: '600x40'
      - series: 'glasspool_oldest_queued_task_seconds{instance="a", pool="p"}'
        values: '0+60x40'
    alert_rule_test:
      - {alertname: GlasspoolSlowWait, eval_time: 10m, exp_alerts: []}
      - alertname: GlasspoolSlowWait
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: Tasks wait too long for a worker.
              description: Tasks in p on a wait 12m 0s to start.
              runbook: docs/runbook.md#glasspoolslowwait

  - name: a task that does not return
    interval: 1m
    input_series:
      - series: 'glasspool_oldest_running_task_seconds{instance="a", pool="p", task="t"}'
        values: '0+60x10 0x5'
    alert_rule_test:
      - {alertname: GlasspoolTaskStuck, eval_time: 6m, exp_alerts: []}
      - alertname: GlasspoolTaskStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p, task: t}
            exp_annotations:
              summary: A task has run for over five minutes.
              description: t in p on a has run for 8m 0s.
              runbook: docs/runbook.md#glasspooltaskstuck
      - {alertname: GlasspoolTaskStuck, eval_time: 11m, exp_alerts: []}

  - name: one panic
    interval: 1m
    input_series:
      - series: 'glasspool_threads{instance="a", pool="p"}'
        values: '4x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="panicked"}'
        values: '0x4 1x35'
    alert_rule_test:
      - {alertname: GlasspoolTasksPanicking, eval_time: 4m, exp_alerts: []}
      - alertname: GlasspoolTasksPanicking
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p, task: t}
            exp_annotations:
              summary: Tasks have panicked.
              description: t in p on a panicked in the last ten minutes.
              runbook: docs/runbook.md#glasspooltaskspanicking
      - {alertname: GlasspoolTasksPanicking, eval_time: 16m, exp_alerts: []}

  - name: a panic at the first use of a task name
    interval: 1m
    input_series:
      - series: 'glasspool_threads{instance="a", pool="p"}'
        values: '4x40'
      - series: 'glasspool_tasks_finished_total{instance="a", pool="p", task="t", outcome="panicked"}'
        values: '_x5 1x35'
    alert_rule_test:
      - {alertname: GlasspoolTasksPanicking, eval_time: 4m, exp_alerts: []}
      - alertname: GlasspoolTasksPanicking
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p, task: t}
            exp_annotations:
              summary: Tasks have panicked.
              description: t in p on a panicked in the last ten minutes.
              runbook: docs/runbook.md#glasspooltaskspanicking
      - {alertname: GlasspoolTasksPanicking, eval_time: 16m, exp_alerts: []}

  - name: the system refuses a thread
    interval: 1m
    input_series:
      - series: 'glasspool_worker_start_failures_total{instance="a", pool="p", reason="spawn"}'
        values: '0x4 1x35'
    alert_rule_test:
      - {alertname: GlasspoolThreadsFailingToStart, eval_time: 4m, exp_alerts: []}
      - alertname: GlasspoolThreadsFailingToStart
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: A pool cannot start threads.
              description: p on a failed to start a thread in the last ten minutes.
              runbook: docs/runbook.md#glasspoolthreadsfailingtostart
      - {alertname: GlasspoolThreadsFailingToStart, eval_time: 16m, exp_alerts: []}

  - name: a job that stops succeeding, then recovers
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '60x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x40'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0+60x5 300x9 960+60x5'
      - series: 'glasspool_task_run_seconds_sum{instance="a", pool="p", task="t"}'
        values: '0+1x40'
      - series: 'glasspool_task_run_seconds_count{instance="a", pool="p", task="t"}'
        values: '0+1x40'
    alert_rule_test:
      - {alertname: GlasspoolJobNotSucceeding, eval_time: 10m, exp_alerts: []}
      - alertname: GlasspoolJobNotSucceeding
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: p, task: t}
            exp_annotations:
              summary: A periodic job is not succeeding.
              description: t in p on a has stopped, or has gone two cycles without a success.
              runbook: docs/runbook.md#glasspooljobnotsucceeding
      - {alertname: GlasspoolJobNotSucceeding, eval_time: 16m, exp_alerts: []}

  - name: a job that never succeeds
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '60x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '300x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x40'
    alert_rule_test:
      - {alertname: GlasspoolJobNotSucceeding, eval_time: 10m, exp_alerts: []}
      - alertname: GlasspoolJobNotSucceeding
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: p, task: t}
            exp_annotations:
              summary: A periodic job is not succeeding.
              description: t in p on a has stopped, or has gone two cycles without a success.
              runbook: docs/runbook.md#glasspooljobnotsucceeding

  - name: a job that hangs after a success
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '60x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x40'
      - series: 'glasspool_schedule_last_success_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '1x40'
      - series: 'glasspool_task_run_seconds_sum{instance="a", pool="p", task="t"}'
        values: '1x40'
      - series: 'glasspool_task_run_seconds_count{instance="a", pool="p", task="t"}'
        values: '1x40'
      - series: 'glasspool_oldest_running_task_seconds{instance="a", pool="p", task="t"}'
        values: '0 0+60x39'
    alert_rule_test:
      - {alertname: GlasspoolJobNotSucceeding, eval_time: 5m, exp_alerts: []}
      - alertname: GlasspoolJobNotSucceeding
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: p, task: t}
            exp_annotations:
              summary: A periodic job is not succeeding.
              description: t in p on a has stopped, or has gone two cycles without a success.
              runbook: docs/runbook.md#glasspooljobnotsucceeding

  - name: a daily job stopped by a panic
    interval: 1m
    input_series:
      - series: 'glasspool_schedule_period_seconds{instance="a", pool="p", task="t"}'
        values: '86400x40'
      - series: 'glasspool_schedule_start_timestamp_seconds{instance="a", pool="p", task="t"}'
        values: '0x40'
      - series: 'glasspool_schedule_active_tasks{instance="a", pool="p", task="t"}'
        values: '1x4 0x35'
    alert_rule_test:
      - {alertname: GlasspoolJobNotSucceeding, eval_time: 6m, exp_alerts: []}
      - alertname: GlasspoolJobNotSucceeding
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: p, task: t}
            exp_annotations:
              summary: A periodic job is not succeeding.
              description: t in p on a has stopped, or has gone two cycles without a success.
              runbook: docs/runbook.md#glasspooljobnotsucceeding

  - name: a shutdown that is forced and still does not end
    interval: 1m
    input_series:
      - series: 'glasspool_state{instance="a", pool="p", state="shutdown"}'
        values: '1x4 0x15'
      - series: 'glasspool_state{instance="a", pool="p", state="stop"}'
        values: '0x4 1x9 0x5'
      - series: 'glasspool_state{instance="a", pool="p", state="terminated"}'
        values: '0x14 1x5'
    alert_rule_test:
      - {alertname: GlasspoolShutdownStuck, eval_time: 9m, exp_alerts: []}
      - alertname: GlasspoolShutdownStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: p}
            exp_annotations:
              summary: A pool was shut down and has not terminated.
              description: p on a has been shutting down for over ten minutes.
              runbook: docs/runbook.md#glasspoolshutdownstuck
      - {alertname: GlasspoolShutdownStuck, eval_time: 15m, exp_alerts: []}
