//! A watched runtime is left as it was.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use glasspool::Registry;
use tokio::runtime::{Builder, Handle};

use crate::stage::*;
use crate::support::{Gate, eventually};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_line_watches_the_runtime_of_the_attribute() {
    let watch = glasspool::watch::tokio("one-line", &Handle::current());
    let has_it = |series: &glasspool::MetricSeries| series.labels().eq([("pool", "one-line"), ("kind", "tokio")]);
    assert!(watch.is_running() && Registry::global().collect().iter().flat_map(|family| &family.series).any(has_it));
}

#[test]
fn its_hooks_run_and_nothing_of_it_is_kept_once_it_has_shut_down() {
    for mut settings in [multi_thread(2), Builder::new_current_thread()] {
        let (registry, parks) = (Registry::new(), Arc::new(AtomicUsize::new(0)));
        let counted = parks.clone();
        let runtime = settings.enable_all().on_thread_park(move || _ = counted.fetch_add(1, Relaxed)).build().unwrap();
        let watch = builder().registry(&registry).tokio(runtime.handle()).unwrap();
        runtime.block_on(async { tokio::time::sleep(MS).await });
        eventually("the hook has run", || parks.load(Relaxed) > 0);

        drop((runtime, settings));
        eventually("the hook is freed", || Arc::strong_count(&parks) == 1);
        eventually("the watch has ended", || !watch.is_running());
        assert!(registry.collect().is_empty());
    }
}

#[test]
fn no_task_of_the_watch_stays_alive_for_a_host_that_waits_for_its_last() {
    let (runtime, watch) = watched(4);
    eventually("no task is alive", || runtime.metrics().num_alive_tasks() == 0);
    assert!(watch.is_running());
}

#[test]
fn the_watch_ends_with_a_runtime_whose_worker_never_comes_back() {
    let ((runtime, watch), gate) = (watched(1), Gate::default());
    let task = gate.task();
    runtime.spawn(async { task() });
    await_finding(&watch, glasspool::FindingCode::RuntimeBlocked, &[]);
    runtime.shutdown_background();
    eventually("its episode is over", || !watch.is_running() && watch.episodes()[0].end.is_some());
    gate.open();
}
