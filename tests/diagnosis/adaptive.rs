//! `Growth::Adaptive` on a real pool. The controller itself is tested on simulated loads, in the library.

use glasspool::{EventKind, Growth, Queue, ResizeReason, ThreadPool, current};

use crate::stage::{MS, sized};
use crate::support::eventually;

fn steps(pool: &ThreadPool) -> Vec<(usize, usize, ResizeReason)> {
    let step = |kind: &EventKind| {
        if let EventKind::Resized { from, to, reason, .. } = *kind { Some((from, to, reason)) } else { None }
    };
    pool.recent_events().iter().filter_map(|recorded| step(recorded.event.kind())).collect()
}

#[test]
fn it_grows_for_a_backlog_follows_new_settings_and_shrinks_without_touching_them() {
    let pool = sized(2, Queue::Unbounded).max_threads(6).growth(Growth::Adaptive).build().unwrap();
    assert_eq!(pool.stats().effective_threads, Some(2));
    let backlog = Vec::from_iter((0..20_000).map(|_| pool.submit(|| current::sleep(20 * MS)).unwrap()));
    eventually("it has reached its maximum", || pool.stats().threads == 6);
    // A step is reported after it has been taken.
    eventually("it has reported a step", || !steps(&pool).is_empty());
    assert!(matches!(steps(&pool)[..], [(2, _, ResizeReason::Demand), ..]), "{:?}", steps(&pool));

    pool.reconfigure(|config| config.max_threads = 3).unwrap();
    eventually("it is within its new maximum", || pool.stats().threads == 3);
    backlog.iter().for_each(|task| _ = task.cancel());
    eventually("it has given the threads back", || pool.stats().threads == 2);
    eventually("it has reported that", || steps(&pool).last() == Some(&(3, 2, ResizeReason::Surplus)));

    let (stats, config) = (pool.stats(), pool.config());
    assert_eq!((stats.effective_threads, stats.largest_threads, stats.reconfigurations), (Some(2), 6, 1));
    assert_eq!((config.core_threads, config.max_threads), (2, 3));
}
