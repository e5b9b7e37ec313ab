# Alerts for glasspool. docs/runbook.md has an entry for each.
#
# The rules aggregate `without` labels, so whatever a scrape adds (cluster, namespace, pod) stays on the alert for
# routing, and every join is within one process. The windows hold at scrape intervals up to 60 s.
groups:
  - name: glasspool-saturation
    rules:
      # Each `for` is longer than its rate's window, so one short burst does not fire.
      - alert: GlasspoolRejectingTasks
        expr: |
          sum without (task, reason, action) (
            rate(glasspool_tasks_rejected_total{reason!="shutdown", action=~"returned|discarded"}[3m])
          )
          / (
            sum without (task) (rate(glasspool_tasks_accepted_total[3m]))
            + sum without (task, reason, action) (rate(glasspool_tasks_rejected_total[3m]))
          ) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A pool keeps rejecting work.
          description: "{{ $labels.pool }} on {{ $labels.instance }} rejects {{ $value | humanizePercentage }} of its tasks."
          runbook: docs/runbook.md#glasspoolrejectingtasks

      # CallerRuns and custom handlers lose no work, so they wake nobody.
      - alert: GlasspoolOverflowing
        expr: |
          sum without (task, reason, action) (
            rate(glasspool_tasks_rejected_total{reason!="shutdown", action=~"caller_ran|handled"}[3m])
          )
          / (
            sum without (task) (rate(glasspool_tasks_accepted_total[3m]))
            + sum without (task, reason, action) (rate(glasspool_tasks_rejected_total[3m]))
          ) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A pool keeps passing work to its callers or its rejection handler.
          description: "{{ $labels.pool }} on {{ $labels.instance }} has no room for {{ $value | humanizePercentage }} of its tasks."
          runbook: docs/runbook.md#glasspooloverflowing

      - alert: GlasspoolDroppingQueuedTasks
        expr: |
          sum without (task, outcome) (rate(glasspool_tasks_finished_total{outcome=~"evicted|expired"}[3m]))
          / sum without (task, outcome) (rate(glasspool_tasks_finished_total[3m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Accepted tasks keep being evicted or expiring.
          description: "{{ $labels.pool }} on {{ $labels.instance }} drops {{ $value | humanizePercentage }} of its tasks unrun."
          runbook: docs/runbook.md#glasspooldroppingqueuedtasks

      # Over 80% full, or over 40% and on course to fill within ten minutes.
      # Through the `metrics` facade, a capacity that no longer applies reads 0.
      - alert: GlasspoolQueueFilling
        expr: |
          sum without (task) (glasspool_queued_tasks) / (glasspool_queue_capacity_tasks > 0) > 0.8
          or (
            sum without (task) (glasspool_queued_tasks) / (glasspool_queue_capacity_tasks > 0) > 0.4
            and sum without (task) (predict_linear(glasspool_queued_tasks[5m], 600)) > glasspool_queue_capacity_tasks
          )
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: A queue is nearly full, or soon will be.
          description: "The queue of {{ $labels.pool }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#glasspoolqueuefilling

      # The histogram counts a task when it starts, so only the gauge sees a pool where nothing does.
      - alert: GlasspoolSlowWait
        expr: |
          histogram_quantile(0.99, rate(glasspool_task_wait_seconds_bucket[3m])) > 1
          or glasspool_oldest_queued_task_seconds > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Tasks wait too long for a worker.
          description: "Tasks in {{ $labels.pool }} on {{ $labels.instance }} wait {{ $value | humanizeDuration }} to start."
          runbook: docs/runbook.md#glasspoolslowwait

  - name: glasspool-faults
    rules:
      - alert: GlasspoolTaskStuck
        expr: glasspool_oldest_running_task_seconds > 300
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A task has run for over five minutes.
          description: "{{ $labels.task }} in {{ $labels.pool }} on {{ $labels.instance }} has run for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#glasspooltaskstuck

      # A task name's series begins at its first use, and increase() misses a panic in that first sample. The second
      # half finds it: a count above zero in a series that is younger than its pool's.
      - alert: GlasspoolTasksPanicking
        expr: |
          sum without (outcome) (
            increase(glasspool_tasks_finished_total{outcome="panicked"}[10m]) > 0
            or (
              glasspool_tasks_finished_total{outcome="panicked"} > 0
              and count_over_time(glasspool_tasks_finished_total{outcome="panicked"}[10m])
                < ignoring (task, outcome) group_left count_over_time(glasspool_threads[10m])
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Tasks have panicked.
          description: "{{ $labels.task }} in {{ $labels.pool }} on {{ $labels.instance }} panicked in the last ten minutes."
          runbook: docs/runbook.md#glasspooltaskspanicking

      # The reasons limit and shutdown are routine.
      - alert: GlasspoolThreadsFailingToStart
        expr: sum without (reason) (increase(glasspool_worker_start_failures_total{reason="spawn"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A pool cannot start threads.
          description: "{{ $labels.pool }} on {{ $labels.instance }} failed to start a thread in the last ten minutes."
          runbook: docs/runbook.md#glasspoolthreadsfailingtostart

      # The time since the last success, or since the first run was due if that is later, is over two cycles and a
      # minute. A cycle is the period plus the mean run time; until a run has ended, the run in progress stands in
      # for the mean. A job that a panic stopped will not recover, so it needs no such wait.
      # Through the `metrics` facade, the period of a cancelled job reads 0.
      - alert: GlasspoolJobNotSucceeding
        expr: |
          time() - (
            glasspool_schedule_last_success_timestamp_seconds > glasspool_schedule_start_timestamp_seconds
            or glasspool_schedule_start_timestamp_seconds
          )
          > 60 + 2 * (
            (glasspool_schedule_period_seconds > 0)
            + (
              glasspool_task_run_seconds_sum / (glasspool_task_run_seconds_count > 0)
              or glasspool_oldest_running_task_seconds
              or 0 * glasspool_schedule_period_seconds
            )
          )
          or (glasspool_schedule_active_tasks == 0 and glasspool_schedule_period_seconds > 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A periodic job is not succeeding.
          description: "{{ $labels.task }} in {{ $labels.pool }} on {{ $labels.instance }} has stopped, or has gone two cycles without a success."
          runbook: docs/runbook.md#glasspooljobnotsucceeding

      - alert: GlasspoolShutdownStuck
        expr: sum without (state) (glasspool_state{state=~"shutdown|stop|tidying"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A pool was shut down and has not terminated.
          description: "{{ $labels.pool }} on {{ $labels.instance }} has been shutting down for over ten minutes."
          runbook: docs/runbook.md#glasspoolshutdownstuck
