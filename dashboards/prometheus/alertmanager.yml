# One incident, one page. Copy `inhibit_rules` into your Alertmanager's configuration, and group as `route` does.
route:
  receiver: nobody
  # Not by pool or instance: a deadlock between two pools, or an outage that stalls every instance, is one incident.
  group_by: [job, alertname]

receivers:
  - name: nobody

# Within one pool of one process, an alert silences those that follow from it. No warning silences a critical alert.
inhibit_rules:
  - source_matchers: ['alertname =~ "Glasspool(Deadlocked|Stalled|ExecutorStalled)"']
    target_matchers:
      - alertname =~ "Glasspool.+"
      # A panic, or a thread that would not start, may be what led to it.
      - alertname !~ "Glasspool(Deadlocked|Stalled|ExecutorStalled|TasksPanicking|ThreadsFailingToStart)"
    equal: &pool [job, instance, pool]

  - source_matchers: ['alertname = "GlasspoolAllTasksFailing"']
    target_matchers:
      - alertname =~ "Glasspool(JobNotSucceeding|TasksPanicking|FindingPersists|RejectingTasks|SheddingLoad|Overflowing|DroppingQueuedTasks|QueueFilling|SlowWait)"
    equal: *pool

  - source_matchers: ['alertname = "GlasspoolRejectingTasks"']
    target_matchers: ['alertname =~ "Glasspool(FindingPersists|SheddingLoad|Overflowing|DroppingQueuedTasks|QueueFilling|SlowWait|TasksHeldBack)"']
    equal: *pool

  - source_matchers: ['alertname = "GlasspoolSheddingLoad"']
    target_matchers: ['alertname =~ "Glasspool(Overflowing|DroppingQueuedTasks|QueueFilling|SlowWait)"']
    equal: *pool

  - source_matchers: ['alertname =~ "Glasspool(Overflowing|DroppingQueuedTasks)"']
    target_matchers: ['alertname =~ "Glasspool(QueueFilling|SlowWait)"']
    equal: *pool

  - source_matchers: ['alertname = "GlasspoolQueueFilling"']
    target_matchers: ['alertname = "GlasspoolSlowWait"']
    equal: *pool

  - source_matchers: ['alertname = "GlasspoolJobNotSucceeding"']
    target_matchers: ['alertname =~ "Glasspool(TaskStuck|TasksPanicking)"']
    equal: [job, instance, pool, task]
