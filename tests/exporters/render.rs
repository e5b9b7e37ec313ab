//! `prometheus::render` and `render_openmetrics`.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;
use std::thread;
use std::time::{Duration, SystemTime};

use glasspool::{BUCKETS, HISTOGRAMS, Queue, Registry, Rejection, ThreadPool, current, prometheus};

use crate::page::Page;
use crate::stage::{self, HOUR, run, single};
use crate::support::{GUARD, Gate, eventually};

fn is_counter(series: &str) -> bool {
    ["_total{", "_bucket{", "_sum{", "_count{"].iter().any(|end| series.contains(end))
}

#[test]
fn an_empty_registry_adds_nothing_to_a_page() {
    assert_eq!(prometheus::render(&Registry::new()), "");
}

#[test]
fn a_new_pool_has_every_counter_at_zero() {
    let registry = Registry::new();
    let builder = ThreadPool::builder("new").core_threads(2).max_threads(5).queue(Queue::Bounded(7));
    let _pool = builder.keep_alive(Duration::from_secs(9)).registry(&registry).build().unwrap();

    let page = Page::of(&registry);
    for (series, &value) in page.series.iter().filter(|(series, _)| is_counter(series)) {
        assert_eq!(value, 0.0, "{series}");
    }
    page.assert_sums(&[
        ("core_threads", 2),
        ("keep_alive_seconds", 9),
        ("max_threads", 5),
        ("queue_capacity_tasks", 7),
        ("state", 1),
        ("state state=running", 1),
        ("threads", 0),
        ("largest_threads", 0),
        ("queued_tasks", 0),
        ("queue_peak_tasks", 0),
        ("blocked_submitters", 0),
    ]);
    for (query, series) in [
        ("state", 5),
        ("state_transitions_total", 6),
        ("worker_starts_total", 5),
        ("worker_start_failures_total", 3),
        ("worker_idle_timeouts_total", 2),
        ("worker_exits_total", 4),
        ("tasks_finished_total task=_unnamed", 8),
        ("tasks_rejected_total task=_unnamed", 22),
        ("task_wait_seconds_bucket", 24),
        ("task_run_seconds_bucket task=_unnamed", 24),
    ] {
        assert_eq!(page.select(query).len(), series, "{query}");
    }
}

#[test]
fn the_ledger_balances_after_every_kind_of_ending() {
    let registry = Registry::new();
    let _pool = stage::mixed(&registry);
    Page::of(&registry).assert_sums(&[
        ("tasks_accepted_total", 6),
        ("tasks_finished_total", 6),
        ("tasks_finished_total outcome=succeeded", 2),
        ("tasks_finished_total task=fail outcome=failed", 1),
        ("tasks_finished_total task=panic outcome=panicked", 1),
        ("tasks_finished_total task=old outcome=evicted", 1),
        ("tasks_finished_total task=cancel outcome=cancelled", 1),
        ("tasks_rejected_total", 1),
        ("tasks_rejected_total task=late reason=saturated action=returned", 1),
        ("task_wait_seconds_count", 4),
        ("task_run_seconds_count", 4),
        ("task_run_seconds_bucket le=+Inf", 4),
        ("worker_starts_total reason=core", 1),
        ("worker_exits_total reason=shutdown", 1),
        ("state_transitions_total", 3),
        ("state_transitions_total from=running to=shutdown", 1),
        ("state", 1),
        ("state state=terminated", 1),
        ("incidents_total", 1),
        ("largest_threads", 1),
        ("threads", 0),
        ("active_threads", 0),
        ("queued_tasks", 0),
        ("running_tasks", 0),
        ("oldest_queued_task_seconds", 0),
        ("oldest_running_task_seconds", 0),
    ]);
}

#[test]
fn a_saturated_pool_shows_who_runs_who_waits_and_who_is_blocked() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let builder = ThreadPool::fixed("full", 2).queue(Queue::Bounded(3)).rejection(Rejection::Block(GUARD));
    let pool = builder.registry(&registry).build().unwrap();
    (0..2).for_each(|_| pool.task("hold").execute(gate.task()).unwrap());
    gate.await_arrivals(2);
    (0..3).for_each(|_| pool.task("wait").execute(|| ()).unwrap());
    thread::scope(|scope| {
        scope.spawn(|| pool.execute(|| ()).unwrap());
        eventually("the submitter blocks", || pool.stats().blocked_submitters == 1);
        let page = Page::of(&registry);
        gate.open();
        page.assert_sums(&[
            ("threads", 2),
            ("active_threads", 2),
            ("running_tasks task=hold", 2),
            ("queued_tasks task=wait", 3),
            ("queue_peak_tasks", 3),
            ("blocked_submitters", 1),
        ]);
        let times = ["oldest_queued_task_seconds", "oldest_running_task_seconds task=hold", "busy_seconds_total"];
        for query in times.into_iter().chain(["submit_blocked_seconds_total"]) {
            assert!(page.sum(query) > 0.0, "{query}");
        }
    });
}

#[test]
fn the_rare_counters_each_count_their_own_thing() {
    let registry = Registry::new();
    let pool = ThreadPool::fixed("rare", 1).registry(&registry).on_terminated(|| panic!("staged")).build().unwrap();
    let _never_read = pool.subscribe(1);
    let slow = pool.task("slow").run_timeout(Duration::from_millis(1)).submit(|| current::sleep(GUARD));
    slow.unwrap().join().unwrap().unwrap_err();
    (1..=3).for_each(|hours| pool.reconfigure(|config| config.keep_alive = HOUR * hours).unwrap());
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();

    let page = Page::of(&registry);
    page.assert_sums(&[
        ("run_timeouts_total task=slow", 1),
        ("reconfigurations_total", 3),
        ("callback_panics_total", 1),
    ]);
    assert!(page.sum("events_dropped_total") > 3.0);
    assert_eq!(page.sum("events_dropped_total"), pool.stats().events_dropped as f64);
}

#[test]
fn scrapes_under_load_never_go_back_and_are_exact_at_rest() {
    const TASKS: u32 = 20_000;
    let registry = Registry::new();
    let pool = ThreadPool::fixed("load", 4).registry(&registry).build().unwrap();
    thread::scope(|scope| {
        let load = scope.spawn(|| run(&pool, TASKS as usize));
        let mut before = Page::of(&registry);
        while !load.is_finished() {
            let now = Page::of(&registry);
            for (series, &value) in &now.series {
                let floor = before.series.get(series).copied().filter(|_| is_counter(series)).unwrap_or(0.0);
                assert!(value.is_finite() && value >= floor, "{series} went from {floor} to {value}");
            }
            assert!(now.sum("queued_tasks") <= TASKS.into() && now.sum("active_threads") <= now.sum("threads"));
            assert_eq!(now.sum("task_run_seconds_bucket le=+Inf"), now.sum("task_run_seconds_count"));
            before = now;
        }
    });
    Page::of(&registry).assert_sums(&[
        ("tasks_accepted_total", TASKS),
        ("tasks_finished_total outcome=succeeded", TASKS),
        ("task_wait_seconds_count", TASKS),
        ("threads", 4),
        ("active_threads", 0),
        ("queued_tasks", 0),
    ]);
}

#[test]
fn a_series_that_would_mislead_is_absent() {
    let registry = Registry::new();
    let _pools = (single("unbounded", &registry), ThreadPool::cached("handoff").registry(&registry).build().unwrap());
    let text = prometheus::render(&registry);
    assert!(!text.contains("glasspool_queue_capacity") && !text.contains("glasspool_schedule"), "{text}");
    assert_eq!(text.contains("glasspool_cpu_seconds_total"), cfg!(target_os = "linux"));
}

#[test]
fn periodic_jobs_have_their_series_and_no_last_success_before_one() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let (registry, began) = (Registry::new(), now());
    let (pool, _job) = stage::hourly(&registry);
    pool.task("later").schedule_with_fixed_delay(HOUR, 2 * HOUR, || ()).unwrap();

    let page = Page::of(&registry);
    page.assert_sums(&[
        ("scheduled_tasks", 2),
        ("schedule_active_tasks", 2),
        ("schedule_missed_ticks_total", 0),
        ("schedule_period_seconds task=sweep", 3600),
        ("schedule_period_seconds task=later", 7200),
    ]);
    let during_the_test = began - 1.0..now() + 1.0;
    assert!(during_the_test.contains(&page.sum("schedule_last_success_timestamp_seconds task=sweep")));
    assert!(during_the_test.contains(&(page.sum("schedule_start_timestamp_seconds task=later") - 3600.0)));
    assert_eq!(page.select("schedule_last_success_timestamp_seconds task=later"), [0.0; 0]);
    assert_eq!(page.select("schedule_active_tasks task=_unnamed"), [0.0; 0]);
}

#[test]
fn pools_of_one_name_add_up_and_their_counters_outlive_them() {
    let registry = Registry::new();
    let twins = [single("twin", &registry), single("twin", &registry)];
    twins.iter().for_each(|pool| run(pool, 2));
    Page::of(&registry).assert_sums(&[("state state=running", 2), ("threads", 2), ("tasks_accepted_total", 4)]);

    drop(twins);
    eventually("both have ended", || Page::of(&registry).sum("state_transitions_total to=terminated") == 2.0);
    let rebuilt = single("twin", &registry);
    run(&rebuilt, 1);
    Page::of(&registry).assert_sums(&[("state", 1), ("max_threads", 1), ("task_run_seconds_count", 5)]);
}

#[test]
fn names_are_escaped() {
    let (registry, _pools) = stage::everything();
    let name = r#""größe \"池\" {a=\"b\"}, 🧵""#;
    assert_eq!(Page::of(&registry).series[&format!("tasks_accepted_total{{pool={name},task={name}}}")], 1.0);
}

#[test]
fn the_constants_name_every_histogram_and_bound() {
    let (registry, _pools) = stage::everything();
    let watch = glasspool::watch::builder("watched").registry(&registry).executor(|ping| ping()).unwrap();
    let page = Page::of(&registry);
    watch.stop();
    let histograms = page.comments.iter().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" histogram"));
    assert_eq!(histograms.collect::<BTreeSet<_>>(), HISTOGRAMS.iter().copied().collect());
    for bound in BUCKETS {
        assert_eq!(page.select(&format!("task_wait_seconds_bucket pool=mixed le={bound}")).len(), 1);
    }
}

#[test]
fn openmetrics_spells_every_series_as_the_text_format_does() {
    let (registry, _pools) = stage::everything();
    let text = prometheus::render_openmetrics(&registry);
    let page = Page::parse(&text);
    assert_eq!(page.series.keys().collect::<Vec<_>>(), Page::of(&registry).series.keys().collect::<Vec<_>>());
    for comment in ["# TYPE glasspool_tasks_accepted counter", "# UNIT glasspool_task_run_seconds seconds"] {
        assert!(page.comments.contains(comment), "{comment}");
    }
    assert!(text.ends_with("\n# EOF\n"));
    assert_eq!(prometheus::render_openmetrics(&Registry::new()), "# EOF\n");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault() {
    let (registry, _pools) = stage::everything();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "# HELP host_up The host's own.\n# TYPE host_up gauge\nhost_up 1\n{}", prometheus::render(&registry))
        .unwrap();
    let check = Command::new("promtool").args(["check", "metrics"]).stdin(file.reopen().unwrap()).output();
    let check = check.expect("promtool should be on the PATH");
    assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
}
