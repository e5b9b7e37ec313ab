//! A spawned `Publisher`. It sends to the global recorder, of which a process has one.

#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use glasspool::{Publisher, Registry, ThreadPool};
use metrics_exporter_prometheus::PrometheusBuilder;
use support::eventually;

#[test]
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
