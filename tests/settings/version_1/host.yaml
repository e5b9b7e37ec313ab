a: 7
pools:
- core_threads: 2
  max_threads: 8
  keep_alive: 1month 9days 13h 26m 24s 1ms 1us 1ns
  core_timeout: true
  queue: !bounded 100
  growth: when_queue_full
  rejection: !block 250ms
  queue_timeout: null
  run_timeout: 1month 9days 13h 26m 24s 1ms 1us 1ns
  stuck_after: 1month 9days 13h 26m 24s 1ms 1us 1ns
- core_threads: 2
  max_threads: 8
  keep_alive: 584542046090years 7months 15days 17h 5m 3s 999ms 999us 999ns
  core_timeout: true
  queue: unbounded
  growth: before_queueing
  rejection: !block 584542046090years 7months 15days 17h 5m 3s 999ms 999us 999ns
  queue_timeout: null
  run_timeout: 584542046090years 7months 15days 17h 5m 3s 999ms 999us 999ns
  stuck_after: 584542046090years 7months 15days 17h 5m 3s 999ms 999us 999ns
z: end
