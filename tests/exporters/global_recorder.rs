//! A spawned `Publisher`. It sends to the global recorder, of which a process has one for each version of `metrics`.

#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use glasspool::{Publisher, Registry, ThreadPool};
use metrics_exporter_prometheus::PrometheusBuilder;
use support::eventually;

/// One test, since each part needs the recorders of the later parts not to be installed yet.
#[test]
fn a_spawned_publisher_feeds_the_global_recorders() {
    #[cfg(feature = "metrics-024")]
    version_024::the_thread_survives_panics_and_stop_resumes_the_first();
    it_catches_up_goes_on_when_detached_and_flushes_when_stopped();
}

fn it_catches_up_goes_on_when_detached_and_flushes_when_stopped() {
    let [(often, often_registry), (once, once_registry)] = ["often", "once"].map(|name| {
        let registry = Registry::new();
        (ThreadPool::single(name).registry(&registry).build().unwrap(), registry)
    });
    let run_one = |pool: &ThreadPool| pool.submit(|| ()).unwrap().join().unwrap();
    run_one(&often);
    let mut early = Publisher::new(&often_registry);
    early.publish();
    drop(early.spawn(Duration::from_millis(1)).unwrap());

    let exporter = PrometheusBuilder::new().install_recorder().unwrap();
    let shows = |pool: &str, tasks: u32| {
        exporter
            .render()
            .contains(&format!("glasspool_tasks_accepted_total{{pool=\"{pool}\",task=\"_unnamed\"}} {tasks}\n"))
    };
    eventually("the task from before the recorder shows", || shows("often", 1));
    run_one(&often);
    eventually("a later task shows", || shows("often", 2));

    let publisher = Publisher::new(&once_registry).spawn(Duration::MAX).unwrap();
    eventually("the first round is sent without a pause", || shows("once", 0));
    run_one(&once);
    publisher.stop();
    assert!(shows("once", 1));
}

#[cfg(feature = "metrics-024")]
mod version_024 {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    use std::sync::{Arc, LazyLock};

    use metrics_024::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

    use super::*;
    use crate::support::panic_quietly;

    static ACCEPTED: LazyLock<Arc<AtomicU64>> = LazyLock::new(Arc::default);
    static ATTEMPTS: AtomicU64 = AtomicU64::new(0);

    /// Takes one series, and panics the first three times that it is offered.
    struct Flaky;

    impl Recorder for Flaky {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
            if key.name() != "glasspool_tasks_accepted_total" || !key.labels().any(|label| label.value() == "flaky") {
                return Counter::noop();
            }
            match ATTEMPTS.fetch_add(1, SeqCst) {
                0 => panic_quietly("first"),
                1 | 2 => panic_quietly("later"),
                _ => (),
            }
            Counter::from_arc(ACCEPTED.clone())
        }
        fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::noop()
        }
        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    /// Call it while no recorder of 0.25 is installed, so that only this one can be found.
    pub fn the_thread_survives_panics_and_stop_resumes_the_first() {
        let registry = Registry::new();
        Publisher::new(&registry).try_publish().unwrap_err();
        metrics_024::set_global_recorder(Flaky).ok().unwrap();
        Publisher::new(&registry).try_publish().expect("a zero-sized recorder is found");

        let pool = ThreadPool::single("flaky").registry(&registry).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        let publisher = Publisher::new(&registry).spawn(Duration::from_millis(1)).unwrap();
        eventually("a round gets through", || ACCEPTED.load(SeqCst) > 0);
        pool.submit(|| ()).unwrap().join().unwrap();
        let payload = catch_unwind(AssertUnwindSafe(|| publisher.stop())).unwrap_err();
        assert_eq!((payload.downcast_ref(), ACCEPTED.load(SeqCst)), (Some(&"first"), 2));
    }
}
