//! `Publisher`, through a real recorder.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use glasspool::{Publisher, Queue, Registry, ThreadPool};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use metrics_util::MetricKindMask;

use crate::page::{Page, exporter};
use crate::stage::{self, run, single};
use crate::support::{Gate, eventually};

struct Host {
    publisher: Publisher,
    recorder: PrometheusRecorder,
}

impl Host {
    fn new(registry: &Registry) -> Self {
        Self::with(Publisher::new(registry), exporter())
    }

    fn with(publisher: Publisher, exporter: PrometheusBuilder) -> Self {
        Self { publisher, recorder: exporter.build_recorder() }
    }

    fn publish(&mut self) -> Page {
        metrics::with_local_recorder(&self.recorder, || self.publisher.publish());
        self.scrape()
    }

    fn scrape(&self) -> Page {
        Page::parse(&self.recorder.handle().render())
    }
}

#[track_caller]
fn assert_agrees_with_render(host: &mut Host, registry: &Registry) {
    let (before, published, after) = (Page::of(registry), host.publish(), Page::of(registry));
    assert_eq!(published.comments, after.comments);
    assert_eq!(published.series.keys().collect::<Vec<_>>(), after.series.keys().collect::<Vec<_>>());
    for (series, value) in &published.series {
        // An idle worker may still use a little CPU between the two renderings.
        let (low, high) = (before.series[series], after.series[series]);
        let expected = match series.split('{').next().unwrap() {
            name if name.ends_with("_seconds_total") => low.floor()..=high.floor(),
            // Each sample is a bucket's mean in whole nanoseconds.
            name if name.ends_with("_sum") => low - 1e-6..=high + 1e-6,
            _ => low..=high,
        };
        assert!(expected.contains(value), "{series} is {value}, not in {expected:?}");
    }
}

#[test]
fn round_after_round_it_gives_the_series_and_counts_of_render() {
    let (registry, _pools) = stage::everything();
    let (mut host, pool) = (Host::new(&registry), single("more", &registry));
    for tasks in [0, 100, 0, 7] {
        run(&pool, tasks);
        assert_agrees_with_render(&mut host, &registry);
    }
}

#[test]
fn a_recorder_installed_late_gets_the_earlier_tasks_once() {
    let registry = Registry::new();
    let (mut host, pool) = (Host::new(&registry), single("early", &registry));
    for total in [3, 6] {
        run(&pool, 3);
        // No test in this binary installs a global recorder.
        host.publisher.publish();
        host.publish().assert_sums(&[("tasks_accepted_total", total), ("task_run_seconds_count", total)]);
    }
}

#[test]
fn a_zero_sized_recorder_is_not_mistaken_for_none() {
    static ACCEPTED: std::sync::LazyLock<Arc<AtomicU64>> = std::sync::LazyLock::new(Arc::default);
    struct Tiny;
    impl Recorder for Tiny {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
            let is_wanted = key.name() == "glasspool_tasks_accepted_total";
            if is_wanted { Counter::from_arc(ACCEPTED.clone()) } else { Counter::noop() }
        }
        fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::noop()
        }
        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    let registry = Registry::new();
    let (mut publisher, pool) = (Publisher::new(&registry), single("tiny", &registry));
    run(&pool, 3);
    publisher.publish();
    (0..2).for_each(|_| metrics::with_local_recorder(&Tiny, || publisher.publish()));
    assert_eq!(ACCEPTED.load(SeqCst), 3);
}

#[test]
fn series_come_back_after_the_exporters_idle_timeout() {
    let registry = Registry::new();
    let forgetful = exporter().idle_timeout(MetricKindMask::ALL, Some(Duration::from_millis(1)));
    let (mut host, pool) = (Host::with(Publisher::new(&registry), forgetful), single("quiet", &registry));
    run(&pool, 5);
    host.publish();
    eventually("the exporter forgets every series", || host.scrape().series.is_empty());

    run(&pool, 2);
    // They count from zero again, which Prometheus takes for a restart.
    host.publish().assert_sums(&[("tasks_accepted_total", 2), ("task_run_seconds_count", 2), ("threads", 1)]);
}

#[test]
fn gauges_that_no_longer_apply_are_zeroed() {
    let registry = Registry::new();
    let (mut host, (_timer, job)) = (Host::new(&registry), stage::hourly(&registry));
    let pool = ThreadPool::fixed("freed", 1).queue(Queue::Bounded(5)).registry(&registry).build().unwrap();
    host.publish().assert_sums(&[("queue_capacity_tasks", 5), ("schedule_period_seconds", 3600)]);

    pool.reconfigure(|config| config.queue = Queue::Unbounded).unwrap();
    job.cancel();
    let gone = [("queue_capacity_tasks", 0), ("schedule_period_seconds", 0), ("schedule_start_timestamp_seconds", 0)];
    host.publish().assert_sums(&gone);
}

#[test]
fn a_name_that_was_forgotten_between_two_rounds_goes_on_counting() {
    let registry = Registry::new();
    let (mut host, pool) = (Host::new(&registry), single("again", &registry));
    run(&pool, 3);
    host.publish();
    drop(pool);
    eventually("the pool is freed", || registry.snapshot()[0].max_threads == 0);
    (0..1_000).for_each(|other| drop(single(&other.to_string(), &registry)));
    assert!(registry.snapshot().iter().all(|stats| stats.name != "again"));

    // More than before, so that no counter is seen to go back.
    run(&single("again", &registry), 4);
    host.publish().assert_sums(&[("tasks_accepted_total pool=again", 7), ("task_wait_seconds_count pool=again", 7)]);
}

#[test]
fn fractions_of_a_second_are_carried_over() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let pool = ThreadPool::fixed("busy", 4).registry(&registry).build().unwrap();
    (0..4).for_each(|_| pool.execute(gate.task()).unwrap());
    let mut host = Host::new(&registry);
    eventually("many short rounds make a second", || host.publish().sum("busy_seconds_total") >= 1.0);
    gate.open();
    run(&pool, 0);
    assert_eq!(host.publish().sum("busy_seconds_total"), pool.stats().busy.as_secs() as f64);
}

#[test]
fn histograms_can_be_left_out() {
    let registry = Registry::new();
    run(&single("lean", &registry), 2);
    let page = Host::with(Publisher::new(&registry).histograms(false), exporter()).publish();
    page.assert_sums(&[("tasks_finished_total", 2)]);
    assert!(!page.series.keys().any(|series| series.starts_with("task_")), "{page:?}");
}

#[test]
fn a_zero_interval_is_refused() {
    let error = Publisher::new(&Registry::new()).spawn(Duration::ZERO).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}
