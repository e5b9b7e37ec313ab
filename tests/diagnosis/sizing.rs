//! `never_grows`.

use glasspool::FindingCode::NeverGrows;
use glasspool::{Builder, Growth, Queue};

use crate::stage::{assert_clears, assert_says, await_backlog, blamed, codes, occupy, only, sized};

fn two_of_eight(queue: Queue) -> Builder {
    sized(2, queue).max_threads(8)
}

#[test]
fn a_maximum_behind_an_unbounded_queue_is_named_as_soon_as_work_queues() {
    let pool = two_of_eight(Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 2, 6);
    let finding = only(pool.diagnose(), NeverGrows);
    assert_says(&finding, "stays at 2 of its 8 threads");
    assert_says(&finding, "Growth::BeforeQueueing");
    assert_eq!(blamed(&finding), [("hold", 2, 0), ("wait", 0, 6)]);
    gate.open();
    assert_clears(&pool);
}

#[test]
#[cfg(target_os = "linux")]
fn with_a_backlog_it_stands_for_the_saturation_and_suggests_a_size() {
    let pool = two_of_eight(Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 2, 6);
    await_backlog(&pool);
    assert!(only(pool.diagnose(), NeverGrows).suggested_threads > Some(2));
    gate.open();
}

#[test]
fn the_same_settings_are_quiet_while_nothing_queues() {
    let pool = two_of_eight(Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 2, 0);
    assert_eq!(pool.diagnose(), []);
    gate.open();
}

#[test]
fn a_pool_that_can_grow_or_is_not_meant_to_is_not_blamed() {
    let grows_first = two_of_eight(Queue::Unbounded).growth(Growth::BeforeQueueing);
    for (builder, workers) in
        [(grows_first, 8), (two_of_eight(Queue::Bounded(100)), 2), (sized(2, Queue::Unbounded), 2)]
    {
        let pool = builder.build().unwrap();
        let gate = occupy(&pool, workers, 6);
        await_backlog(&pool);
        let findings = pool.diagnose();
        assert!(findings.len() == 1 && codes(&findings) != [NeverGrows], "{findings:#?}");
        gate.open();
    }
}
