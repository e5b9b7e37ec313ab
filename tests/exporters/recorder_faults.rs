//! `Publisher`, with a recorder that panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use glasspool::{Publisher, Queue, Registry, ThreadPool};
use metrics::{Counter, CounterFn, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder};
use metrics::{SharedString, Unit};
use metrics_exporter_prometheus::PrometheusRecorder;

use crate::page::{Page, Route, assert_agrees_with_render, exporter};
use crate::stage::{self, run, single};
use crate::support::panic_quietly;

/// Panics at every nth call, before the call has any effect. Zero is never.
#[derive(Default)]
struct Fuse {
    every: AtomicUsize,
    calls: AtomicUsize,
}

impl Fuse {
    fn pass(&self) {
        if (self.calls.fetch_add(1, SeqCst) + 1).checked_rem(self.every.load(SeqCst)) == Some(0) {
            panic_quietly("staged");
        }
    }
}

/// A recorder or one of its handles, behind a fuse.
struct Fused<T>(T, Arc<Fuse>);

impl<T> Fused<T> {
    fn inner(&self) -> &T {
        self.1.pass();
        &self.0
    }
}

impl CounterFn for Fused<Counter> {
    fn increment(&self, by: u64) {
        self.inner().increment(by);
    }
    fn absolute(&self, total: u64) {
        self.inner().absolute(total);
    }
}

impl HistogramFn for Fused<Histogram> {
    fn record(&self, sample: f64) {
        self.inner().record(sample);
    }
}

impl Recorder for Fused<PrometheusRecorder> {
    fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.inner().describe_counter(name, unit, help);
    }
    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.inner().describe_gauge(name, unit, help);
    }
    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.inner().describe_histogram(name, unit, help);
    }
    fn register_counter(&self, key: &Key, metadata: &Metadata<'_>) -> Counter {
        Counter::from_arc(Arc::new(Fused(self.inner().register_counter(key, metadata), self.1.clone())))
    }
    fn register_gauge(&self, key: &Key, metadata: &Metadata<'_>) -> Gauge {
        self.inner().register_gauge(key, metadata)
    }
    fn register_histogram(&self, key: &Key, metadata: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Fused(self.inner().register_histogram(key, metadata), self.1.clone())))
    }
}

/// A function that sends a round in which every nth call panics, and gives the page after it.
fn host(registry: &Registry) -> impl FnMut(usize) -> Page + use<> {
    let (mut publisher, recorder) = (Publisher::new(registry), Fused(exporter().build_recorder(), Arc::default()));
    move |every| {
        recorder.1.every.store(every, SeqCst);
        let round = catch_unwind(AssertUnwindSafe(|| metrics::with_local_recorder(&recorder, || publisher.publish())));
        assert_eq!(round.is_err(), every > 0);
        Page::parse(&recorder.0.handle().render())
    }
}

#[test]
fn no_count_is_lost_or_doubled_wherever_the_panics_fall() {
    let (registry, _pools) = stage::everything();
    let (mut publish, pool) = (host(&registry), single("more", &registry));
    for every in [1, 2, 3, 7, 20, 31] {
        // More than `every`, so that a panic falls among the samples of a bucket.
        run(&pool, 50);
        publish(every);
    }
    assert_agrees_with_render(&registry, Route::Facade, || publish(0));
}

#[test]
fn a_panic_does_not_hold_up_the_rest_of_the_round() {
    let registry = Registry::new();
    let _pool = single("mail", &registry);
    let whole = host(&registry)(0).series.len();
    // Without the rest of the round, no more than the series of the first 9 calls would arrive.
    assert!(host(&registry)(10).series.len() > whole / 4);
}

#[test]
fn a_gauge_that_goes_while_the_recorder_panics_is_zeroed_later() {
    let registry = Registry::new();
    let pool = ThreadPool::fixed("mail", 1).queue(Queue::Bounded(5)).registry(&registry).build().unwrap();
    let mut publish = host(&registry);
    publish(0);
    pool.reconfigure(|config| config.queue = Queue::Unbounded).unwrap();
    publish(1).assert_sums(&[("queue_capacity_tasks", 5)]);
    publish(0).assert_sums(&[("queue_capacity_tasks", 0), ("max_threads", 1)]);
}
