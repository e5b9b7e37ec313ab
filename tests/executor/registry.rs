//! Pools of one name in a registry.

use glasspool::{Registry, RunState, ThreadPool};

use crate::rig::*;
use crate::support::eventually;

fn names(registry: &Registry) -> Vec<String> {
    registry.snapshot().into_iter().map(|stats| stats.name).collect()
}

#[test]
fn a_pool_joins_the_global_registry_unless_it_is_given_another() {
    let own = Registry::new();
    let _pools =
        [ThreadPool::single("in-global"), ThreadPool::single("in-own").registry(&own.clone())].map(|b| b.build());
    let global = names(Registry::global());
    assert_eq!(["in-global", "in-own"].map(|name| global.iter().any(|known| known == name)), [true, false]);
    assert_eq!(names(&own), ["in-own"]);
}

#[test]
fn pools_of_one_name_add_up_and_each_keeps_its_own_stats() {
    let registry = Registry::new();
    let [(small, first), (large, second)] =
        [fixed(1).keep_alive(HOUR), fixed(2)].map(|builder| busy(builder.registry(&registry)));
    small.task("t").execute(|| ()).unwrap();
    join(large.task("t").submit(|| ()).unwrap()).unwrap();
    let [sum] = registry.snapshot().try_into().unwrap();
    assert_eq!((sum.accepted, sum.threads, sum.active_threads, sum.queued, sum.max_threads), (4, 3, 2, 1, 3));
    assert_eq!((sum.task("t").unwrap().accepted, sum.keep_alive, sum.pools.get(RunState::Running)), (2, HOUR, 2));
    assert_eq!((small.stats().accepted, large.stats().accepted), (2, 2));
    first.open();
    second.open();
}

#[test]
fn counters_survive_a_rebuild_and_never_go_back() {
    let registry = Registry::new();
    for built in 1..=50 {
        run(&fixed(1).registry(&registry).build().unwrap(), || ());
        let sum = registry.snapshot().remove(0);
        assert_eq!((sum.succeeded, sum.worker_starts.total()), (built, built));
    }
    eventually("the gauges are zero", || {
        let sum = registry.snapshot().remove(0);
        (sum.state, sum.threads) == (RunState::Terminated, 0)
    });
}

#[test]
fn past_1000_names_with_no_pool_the_oldest_is_forgotten() {
    let registry = Registry::new();
    let build = |name: &str| ThreadPool::single(name).registry(&registry).build().unwrap();
    drop(build("revived"));
    let _live = [build("live"), build("revived")];
    (0..=1000).for_each(|n| drop(build(&format!("dead-{n:04}"))));
    let names = names(&registry);
    assert_eq!((names.len(), names[0].as_str()), (1002, "dead-0001"));
    assert_eq!(names[1000..], ["live", "revived"]);
}

#[test]
fn a_pool_that_was_refused_leaves_no_name_and_a_pool_may_outlive_its_registry() {
    let registry = Registry::new();
    assert!(fixed(0).registry(&registry).build().is_err());
    assert!(registry.snapshot().is_empty());
    let pool = fixed(1).registry(&registry).build().unwrap();
    drop(registry);
    assert_eq!(run(&pool, || 7), 7);
}
