# Alerts for glasspool. docs/runbook.md has an entry for each, and alertmanager.yml makes one page of one incident.
#
# The rules aggregate `without` labels, so whatever a scrape adds (cluster, namespace, pod) stays on the alert for
# routing, and every join is within one process. The windows hold at scrape intervals up to 60 s.
# Through the `metrics` facade or OTLP a gauge that no longer applies reads 0, so such gauges are compared with 0.
# Pushed series stand for five minutes after their process has ended, so no rule takes the passing of time as evidence:
# each goes by the times of the samples, or leaves out the pools that are silent.
groups:
  # One group, so that each alert sees what was recorded in the same round.
  - name: glasspool
    interval: 30s
    rules:
      # What counters gained in the last minute, if anything. increase() would miss what is in a series' first sample:
      # a task name's first run, or a failure at start-up. So a series that is new, or was reset, counts in full,
      # unless Prometheus itself has only just begun to look.
      - record: glasspool:watching
        expr: group(up offset 2m) or group(glasspool_threads offset 2m)

      - record: glasspool:runs:increase1m
        labels:
          ran_on: worker
        expr: |
          (
            glasspool_tasks_finished_total{outcome=~"succeeded|failed|panicked|interrupted"}
              - last_over_time(glasspool_tasks_finished_total{outcome=~"succeeded|failed|panicked|interrupted"}[1h] offset 1m) >= 0
            or glasspool_tasks_finished_total{outcome=~"succeeded|failed|panicked|interrupted"} and on () glasspool:watching
          ) > 0

      - record: glasspool:runs:increase1m
        labels:
          ran_on: caller
        expr: |
          (
            glasspool_caller_runs_total - last_over_time(glasspool_caller_runs_total[1h] offset 1m) >= 0
            or glasspool_caller_runs_total and on () glasspool:watching
          ) > 0

      # The reasons limit and shutdown are routine.
      - record: glasspool:spawn_failures:increase1m
        expr: |
          sum without (reason) (
            glasspool_worker_start_failures_total{reason="spawn"}
              - last_over_time(glasspool_worker_start_failures_total{reason="spawn"}[1h] offset 1m) >= 0
            or glasspool_worker_start_failures_total{reason="spawn"} and on () glasspool:watching
          ) > 0

      - record: glasspool:failures:increase1m
        expr: sum without (task, outcome, ran_on) (glasspool:runs:increase1m{outcome!="succeeded"})

      - record: glasspool:offered:rate3m
        expr: |
          sum without (task) (rate(glasspool_tasks_accepted_total[3m]))
          + sum without (task, reason, action) (rate(glasspool_tasks_rejected_total[3m]))

      - record: glasspool:wait:p99
        expr: histogram_quantile(0.99, rate(glasspool_task_wait_seconds_bucket[3m])) > 0

      # A release that exports no target is held to a second.
      - record: glasspool:wait_target:seconds
        expr: glasspool_wait_target_seconds > 0 or 1 + 0 * (glasspool_oldest_queued_task_seconds or glasspool:wait:p99)

      # The lower bound of the bucket that holds the 99th percentile: 1, 2.5 or 5 times a power of ten. The quantile itself
      # is a guess within the bucket, and can pass a target that no task missed.
      - record: glasspool:wait:p99_decade
        expr: 10 ^ floor(log10(0.9999 * glasspool:wait:p99))

      - record: glasspool:wait:p99_at_least
        expr: |
          glasspool:wait:p99_decade * (
            1
            + 1.5 * (glasspool:wait:p99 > bool 2.5 * glasspool:wait:p99_decade)
            + 2.5 * (glasspool:wait:p99 > bool 5 * glasspool:wait:p99_decade)
          )

      # Pools whose queue waits for a limit or a key, and not for a worker.
      - record: glasspool:holding
        expr: |
          group without (code, task) (glasspool_finding_active{code="held_back"} > 0)
          or (glasspool_held_tasks > 0) >= sum without (task) (glasspool_queued_tasks)

      # Pools with no sample for over an interval and a half.
      - record: glasspool:silent
        expr: time() - timestamp(glasspool_threads) > 90

      # The time of the latest sample, for the pools in which that shows a stop.
      - record: glasspool:stopped:timestamp
        expr: |
          max without (code, task) (
            timestamp(glasspool_finding_active{code=~"stalled|self_deadlock|pool_deadlock"}) and glasspool_finding_active > 0
          )

      # Stopped for a minute, and seen so in samples that span most of it. A `for` on the next two alerts would start
      # again whenever the code or the task changed.
      - record: glasspool:stopped
        expr: |
          glasspool:stopped:timestamp - min_over_time(glasspool:stopped:timestamp[2m]) >= 40
          and glasspool:stopped:timestamp offset 30s
          and glasspool:stopped:timestamp offset 1m

      - alert: GlasspoolDeadlocked
        expr: |
          (
            glasspool_finding_active{code="pool_deadlock"} > 0
            or ignoring (code, task) glasspool_finding_active{code="self_deadlock"} > 0
          )
          and ignoring (code, task) glasspool:stopped
        labels:
          severity: critical
        annotations:
          summary: A pool is deadlocked.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} is deadlocked ({{ $labels.code }}): its workers wait for
            {{ if eq $labels.code "self_deadlock" }}their own pool{{ else }}a pool that waits for them{{ end }}.
            {{- with $labels.task }} Look at the task {{ . }}.{{ end }}
          runbook: "docs/runbook.md#{{ $labels.code }}"

      # The second half is for a pool that reports no findings, as when its monitor is off: work is waiting, and
      # nothing has finished for a minute, by a sample from within that minute.
      - alert: GlasspoolStalled
        expr: |
          (
            glasspool_finding_active{code="stalled"} > 0
            and ignoring (code, task) glasspool:stopped
            unless ignoring (code, task) glasspool_finding_active{code=~"self_deadlock|pool_deadlock"} > 0
          )
          or label_replace(
            topk without (task) (1, glasspool_oldest_running_task_seconds > 90)
            and ignoring (task) (
              glasspool_oldest_queued_task_seconds > glasspool:wait_target:seconds
              and time() - timestamp(glasspool_oldest_queued_task_seconds) < 60
              and on () glasspool:watching
              unless (glasspool:holding or glasspool_expects_backlog > 0)
              unless ignoring (task, outcome, ran_on) glasspool:runs:increase1m{ran_on="worker"}
              unless ignoring (code, task) glasspool_finding_active > 0
            ),
            "code", "stalled", "", ""
          )
        labels:
          severity: critical
        annotations:
          summary: A pool has stalled.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} has stalled: its workers are busy, and nothing finishes.
            {{- with $labels.task }} Look at the task {{ . }}.{{ end }}
          runbook: docs/runbook.md#stalled

      # The gauge is the age of a ping that has not run, so it needs no `for`. It also sees a runtime whose workers are
      # all blocked.
      - alert: GlasspoolExecutorStalled
        expr: glasspool_ping_wait_seconds > 60
        labels:
          severity: critical
        annotations:
          summary: A watched executor takes no work.
          description: "{{ $labels.pool }} ({{ $labels.kind }}) on {{ or $labels.instance $labels.job }} has not run a ping for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#glasspoolexecutorstalled

      # Blocks come and go, so this goes by their share of the time. One block leaves the window before `for` has passed,
      # unless it lasts for minutes.
      - alert: GlasspoolRuntimeBlocked
        expr: rate(glasspool_finding_seconds_total{code="runtime_blocked"}[5m]) > 0.1
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: Something keeps blocking tokio's workers.
          description: "Workers of {{ $labels.pool }} on {{ or $labels.instance $labels.job }} were blocked for {{ $value | humanizePercentage }} of five minutes."
          runbook: docs/runbook.md#glasspoolruntimeblocked

      # Failures in each of two minutes and no success in the second; or, for a pool that is seldom used, failures
      # all through a quarter of an hour with no success.
      - alert: GlasspoolAllTasksFailing
        expr: |
          (
            glasspool:failures:increase1m + glasspool:failures:increase1m offset 1m >= 3
            unless ignoring (task, outcome, ran_on) glasspool:runs:increase1m{outcome="succeeded"}
          )
          or (
            max_over_time(glasspool:failures:increase1m[5m])
            and max_over_time(glasspool:failures:increase1m[5m] offset 5m)
            and max_over_time(glasspool:failures:increase1m[5m] offset 10m)
            unless ignoring (task, outcome, ran_on) max_over_time(glasspool:runs:increase1m{outcome="succeeded"}[15m])
          )
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: Every task of a pool fails.
          description: >-
            No task succeeds in {{ $labels.pool }} on {{ or $labels.instance $labels.job }}.
            {{- range printf "sort_desc(topk(3, sum by (task, outcome) (sum_over_time(glasspool:runs:increase1m{job=%q, instance=%q, pool=%q, outcome!='succeeded'}[5m]))))" $labels.job $labels.instance $labels.pool | query }}
            Runs of {{ .Labels.task }} end as {{ .Labels.outcome }}.{{ end }}
          runbook: docs/runbook.md#glasspoolalltasksfailing

      # Each `for` is longer than its rate's window, so one short burst does not fire.
      - alert: GlasspoolRejectingTasks
        expr: |
          sum without (task, reason, action) (
            rate(glasspool_tasks_rejected_total{reason!~"shutdown|limited", action=~"returned|discarded"}[3m])
          ) / glasspool:offered:rate3m > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A pool keeps rejecting work.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} rejects {{ $value | humanizePercentage }} of its tasks.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspoolrejectingtasks

      # What is shed is lost too, so the alert above counts it, and turning shedding on hides no page. This one says that
      # an overload has lasted, however little of the work is rejected, and whatever the policy does with it.
      - alert: GlasspoolSheddingLoad
        expr: |
          sum without (task, reason, action) (rate(glasspool_tasks_rejected_total{reason="overloaded"}[3m]))
          / glasspool:offered:rate3m > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A pool keeps shedding load.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} sheds {{ $value | humanizePercentage }} of its tasks.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspoolsheddingload

      # A limit that rejects work is doing its job, and the pool may have room to spare, so it wakes nobody.
      - alert: GlasspoolLimitRejecting
        expr: |
          sum without (reason, action) (rate(glasspool_tasks_rejected_total{reason="limited", action=~"returned|discarded"}[3m]))
          / (
            rate(glasspool_tasks_accepted_total[3m])
            + sum without (reason, action) (rate(glasspool_tasks_rejected_total[3m]))
          ) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A limit by name or key keeps rejecting work.
          description: "A limit rejects {{ $value | humanizePercentage }} of {{ $labels.task }} in {{ $labels.pool }} on {{ or $labels.instance $labels.job }}."
          runbook: docs/runbook.md#glasspoollimitrejecting

      # CallerRuns and custom handlers lose no work, so they wake nobody.
      - alert: GlasspoolOverflowing
        expr: |
          sum without (task, reason, action) (
            rate(glasspool_tasks_rejected_total{reason!~"shutdown|limited", action=~"caller_ran|handled"}[3m])
          ) / glasspool:offered:rate3m > 0.01
          unless glasspool_expects_backlog > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A pool keeps passing work to its callers or its rejection handler.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} has no room for {{ $value | humanizePercentage }} of its tasks.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspooloverflowing

      # A pool that expects a backlog evicts by design. A task that expires has still missed its own deadline.
      - alert: GlasspoolDroppingQueuedTasks
        expr: |
          sum without (task, outcome) (
            rate(glasspool_tasks_finished_total{outcome="expired"}[3m])
            or rate(glasspool_tasks_finished_total{outcome="evicted"}[3m])
              unless ignoring (task, outcome) glasspool_expects_backlog > 0
          )
          / sum without (task, outcome) (rate(glasspool_tasks_finished_total[3m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Accepted tasks keep being evicted or expiring.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} drops {{ $value | humanizePercentage }} of its tasks unrun.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspooldroppingqueuedtasks

      # Over 80% full, or over 40% and on course to fill within ten minutes. One step up looks like a climb for as
      # long as it is in the window, so the shorter window is shorter than `for`.
      - alert: GlasspoolQueueFilling
        expr: |
          (
            sum without (task) (glasspool_queued_tasks) / (glasspool_queue_capacity_tasks > 0) > 0.8
            or (
              sum without (task) (glasspool_queued_tasks) / (glasspool_queue_capacity_tasks > 0) > 0.4
              and sum without (task) (predict_linear(glasspool_queued_tasks[5m], 600)) > glasspool_queue_capacity_tasks
              and sum without (task) (predict_linear(glasspool_queued_tasks[150s], 600)) > glasspool_queue_capacity_tasks
            )
          )
          unless (glasspool:holding or glasspool_expects_backlog > 0 or glasspool:silent)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: A queue is nearly full, or soon will be.
          description: >-
            The queue of {{ $labels.pool }} on {{ or $labels.instance $labels.job }} is {{ $value | humanizePercentage }} full.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspoolqueuefilling

      # From buckets, from a summary, or from the gauge. The first two count a task when it starts, so only the
      # gauge sees a pool where nothing does.
      - alert: GlasspoolSlowWait
        expr: |
          (
            glasspool:wait:p99 and 1.0001 * glasspool:wait:p99_at_least >= glasspool:wait_target:seconds
            or max without (quantile) (glasspool_task_wait_seconds{quantile="0.99"}) > glasspool:wait_target:seconds
            or glasspool_oldest_queued_task_seconds > glasspool:wait_target:seconds
          )
          unless (glasspool:holding or glasspool_expects_backlog > 0 or glasspool:silent)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Tasks wait too long for a worker.
          description: >-
            Tasks in {{ $labels.pool }} on {{ or $labels.instance $labels.job }} wait {{ $value | humanizeDuration }} to start.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspoolslowwait

      - alert: GlasspoolTasksHeldBack
        expr: |
          glasspool_oldest_queued_task_seconds > glasspool:wait_target:seconds
          and glasspool:holding
          unless (glasspool_expects_backlog > 0 or glasspool:silent)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Tasks wait too long behind a limit or a key.
          description: >-
            Tasks in {{ $labels.pool }} on {{ or $labels.instance $labels.job }} wait {{ $value | humanizeDuration }} behind a limit or a key.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspooltasksheldback

      # The findings that can do harm without filling a queue. The counter also sees one that comes and goes
      # between scrapes.
      - alert: GlasspoolFindingPersists
        expr: |
          rate(glasspool_finding_seconds_total{code=~"contended|tasks_slowed|cpu_starved|work_abandoned|tasks_failing|thread_churn|callers_held|executor_stalled"}[10m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A pool keeps reporting the same fault.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} has reported {{ $labels.code }} for most of ten minutes.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: "docs/runbook.md#{{ $labels.code }}"

      - alert: GlasspoolTaskStuck
        expr: glasspool_oldest_running_task_seconds > 300 unless ignoring (task) glasspool:silent
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A task has run for over five minutes.
          description: "{{ $labels.task }} in {{ $labels.pool }} on {{ or $labels.instance $labels.job }} has run for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#glasspooltaskstuck

      - alert: GlasspoolTasksPanicking
        expr: sum without (outcome, ran_on) (max_over_time(glasspool:runs:increase1m{outcome="panicked"}[9m]))
        labels:
          severity: warning
        annotations:
          summary: Tasks have panicked.
          description: "{{ $labels.task }} in {{ $labels.pool }} on {{ or $labels.instance $labels.job }} panicked in the last ten minutes."
          runbook: docs/runbook.md#glasspooltaskspanicking

      # A start hook that hangs is never counted as a failure, and only the finding shows it.
      - alert: GlasspoolThreadsFailingToStart
        expr: |
          max_over_time(glasspool:spawn_failures:increase1m[9m])
          or group without (code, task) (glasspool_finding_active{code="spawn_failing"} > 0)
        labels:
          severity: warning
        annotations:
          summary: A pool cannot start threads.
          description: "{{ $labels.pool }} on {{ or $labels.instance $labels.job }} failed to start a thread in the last ten minutes."
          runbook: docs/runbook.md#glasspoolthreadsfailingtostart

      # The mean time of a job's finished runs: from the histogram, or else from busy time less the run in progress,
      # which must not raise its own threshold. Until a run has ended that run is all there is to go by, and it
      # counts for at most 15 minutes.
      - record: glasspool:job_run:mean_seconds
        expr: |
          (
            glasspool_task_run_seconds_sum / (glasspool_task_run_seconds_count > 0)
            or clamp_min(glasspool_busy_seconds_total - glasspool_oldest_running_task_seconds, 0)
              / (sum without (outcome) (glasspool_tasks_finished_total{outcome=~"succeeded|failed|panicked|interrupted"}) > 0)
            or clamp_max(glasspool_oldest_running_task_seconds, 900) unless glasspool_schedule_last_success_timestamp_seconds > 0
            or 0 * glasspool_schedule_period_seconds
          )
          and glasspool_schedule_period_seconds > 0

      # The time since the last success, or since the first run was due if that is later, is over two cycles and a
      # minute. A cycle is the period plus the mean run time. A calendar job's period changes with each success, so
      # only its present value is used. A job that a panic stopped will not recover, so it needs no such wait.
      - alert: GlasspoolJobNotSucceeding
        expr: |
          (
            timestamp(glasspool_schedule_period_seconds) - (
              glasspool_schedule_last_success_timestamp_seconds > glasspool_schedule_start_timestamp_seconds
              or glasspool_schedule_start_timestamp_seconds
            )
            > 60 + 2 * (glasspool_schedule_period_seconds + glasspool:job_run:mean_seconds)
            or (glasspool_schedule_active_tasks == 0 and glasspool_schedule_period_seconds > 0)
          )
          unless ignoring (task) glasspool:silent
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A periodic job is not succeeding.
          description: "{{ $labels.task }} in {{ $labels.pool }} on {{ or $labels.instance $labels.job }} has stopped, or has gone two cycles without a success."
          runbook: docs/runbook.md#glasspooljobnotsucceeding

      - alert: GlasspoolShutdownStuck
        expr: sum without (state) (glasspool_state{state=~"shutdown|stop|tidying"}) > 0 unless glasspool:silent
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A pool was shut down and has not terminated.
          description: >-
            {{ $labels.pool }} on {{ or $labels.instance $labels.job }} has been shutting down for over ten minutes.
            {{- range printf "glasspool_finding_active{job=%q, instance=%q, pool=%q} > 0" $labels.job $labels.instance $labels.pool | query | sortByLabel "code" }}
            Found: {{ .Labels.code }}{{ with .Labels.task }} ({{ . }}){{ end }}.{{ end }}
          runbook: docs/runbook.md#glasspoolshutdownstuck
