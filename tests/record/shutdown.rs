//! `Registry::shutdown_gracefully`.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use glasspool::{Registry, RunState, ScheduledPool, ThreadPool, WaitError};

use crate::support::{GUARD, Gate};

fn single(name: &str, registry: &Registry) -> ThreadPool {
    ThreadPool::single(name).registry(registry).build().unwrap()
}

#[test]
fn work_that_pools_pass_to_each_other_is_finished_in_whichever_direction_it_goes() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let ([a, b, c], apart) = (["a", "b", "c"].map(|name| single(name, &registry)), single("a", &Registry::new()));
    let jobs = ScheduledPool::builder("jobs", 1).registry(&registry).build().unwrap();
    let _job = jobs.schedule_at_fixed_rate(Duration::ZERO, Duration::from_secs(1), || ()).unwrap();
    b.execute(gate.task()).unwrap();
    let last = b.submit(move || c.submit(move || a.submit(|| 7).unwrap()).unwrap()).unwrap();

    let mut stop = pin!(registry.shutdown_gracefully(GUARD));
    assert_eq!(block_on(poll_once(&mut stop)), None);
    gate.open();
    assert_eq!(block_on(stop), Ok(()));
    assert_eq!(last.join().unwrap().join().unwrap().join().unwrap(), 7);
    assert!(registry.snapshot().iter().all(|pool| pool.state == RunState::Terminated));
    assert_eq!(apart.state(), RunState::Running);
}

#[test]
fn it_names_each_pool_that_does_not_stop_in_time() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let pools = ["a", "b", "c"].map(|name| single(name, &registry));
    [0, 2].into_iter().for_each(|at| pools[at].task("hang").execute(gate.task()).unwrap());
    gate.await_arrivals(2);
    let error = block_on(registry.shutdown_gracefully(Duration::from_millis(50))).unwrap_err();
    gate.open();
    assert_eq!(Vec::from_iter(error.pools.iter().map(|(name, _)| name)), ["a", "c"]);
    assert!(error.to_string().starts_with("pool \"a\": timed out waiting for \"hang\""), "{error}");
    assert_eq!(pools[1].state(), RunState::Terminated);
}

#[test]
fn from_one_of_its_own_tasks_it_stops_nothing() {
    let registry = Registry::new();
    let (other, own) = (single("a", &registry), single("b", &registry));
    let result = own.submit(move || block_on(registry.shutdown_gracefully(GUARD))).unwrap().join().unwrap();
    assert_eq!(result.unwrap_err().pools, [("b".to_owned(), WaitError::WouldDeadlock)]);
    assert_eq!([other.state(), own.state()], [RunState::Running; 2]);
}
