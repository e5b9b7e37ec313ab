//! `Publisher`, through a real recorder.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use glasspool::{Publisher, Registry, ThreadPool};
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

#[test]
fn it_spells_series_types_and_help_as_render_does() {
    let (registry, _pools) = stage::everything();
    let (published, rendered) = (Host::new(&registry).publish(), Page::of(&registry));
    assert_eq!(published.comments, rendered.comments);
    assert_eq!(published.series.keys().collect::<Vec<_>>(), rendered.series.keys().collect::<Vec<_>>());
}

#[test]
fn it_can_tell_whether_there_is_a_recorder_before_any_pool_exists() {
    let mut host = Host::new(&Registry::new());
    let error = host.publisher.try_publish().unwrap_err().to_string();
    assert_eq!(error.contains("enable glasspool's feature `metrics-024`"), cfg!(not(feature = "metrics-024")));
    assert_eq!(metrics::with_local_recorder(&host.recorder, || host.publisher.try_publish()), Ok(()));
}

#[test]
fn a_recorder_installed_late_gets_the_earlier_tasks_once() {
    let registry = Registry::new();
    let (mut host, pool) = (Host::new(&registry), single("early", &registry));
    for total in [3, 6] {
        run(&pool, 3);
        // No test in this binary installs a global recorder.
        host.publisher.try_publish().unwrap_err();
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
            Gauge::from_arc(Arc::new(AtomicU64::new(0)))
        }
        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    let registry = Registry::new();
    let (mut publisher, pool) = (Publisher::new(&registry), single("tiny", &registry));
    run(&pool, 3);
    publisher.try_publish().unwrap_err();
    let on_the_stack = Tiny;
    (0..2).for_each(|_| metrics::with_local_recorder(&on_the_stack, || publisher.try_publish().unwrap()));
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
