//! A task's own rejection policy.

use glasspool::{JoinError, Queue, RejectReason, Rejection};

use crate::rig::*;

#[test]
fn a_tasks_policy_replaces_the_pools_for_that_task_alone() {
    let (pool, gate, queued) = saturated(Rejection::Discard);
    let under = |policy| pool.task("t").rejection(policy).submit(thread_name);
    assert_eq!(under(Rejection::Abort).unwrap_err().reason(), RejectReason::Saturated);
    assert_eq!(under(Rejection::Block(BRIEF)).unwrap_err().reason(), RejectReason::Saturated);
    assert_eq!(resolved(under(Rejection::CallerRuns).unwrap()), Ok(thread_name()));
    assert!(under(Rejection::custom(|rejected, _| Err(rejected))).is_err());
    let evictor = under(Rejection::DiscardOldest).unwrap();
    assert_eq!(resolved(queued), Err(JoinError::Evicted));
    assert_eq!(resolved(pool.submit(|| ()).unwrap()), Err(JoinError::Discarded));
    gate.open();
    assert_eq!(join(evictor).unwrap(), "p-1");
}

#[test]
fn discard_oldest_with_nothing_to_evict_gives_the_task_back() {
    let (pool, gate) = busy(sized(1, 1, Queue::Handoff));
    let rejected = pool.task("t").rejection(Rejection::DiscardOldest).execute(|| ()).unwrap_err();
    assert_eq!(rejected.reason(), RejectReason::Saturated);
    gate.open();
}
