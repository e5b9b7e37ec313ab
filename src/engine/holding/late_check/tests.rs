//! Late checks on real threads. The models have the races.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use crate::{Priority, Registry, ThreadPool};

#[test]
fn each_key_keeps_its_order_while_checks_are_late_and_as_a_priority_ends_that() {
    const TASKS: usize = 2_000;
    let pool = ThreadPool::fixed("late", 4).registry(&Registry::new()).build().unwrap();
    let (done, key_check) = (Arc::<[AtomicUsize; 5]>::default(), &pool.0.holding.key_check);
    // Every thread must have started, since a start would end the late checks too.
    let all_started = Arc::new(Barrier::new(5));
    for barrier in std::iter::repeat_n(all_started.clone(), 4) {
        pool.execute(move || _ = barrier.wait()).unwrap();
    }
    all_started.wait();
    super::begin(&pool.0);
    for (number, key) in (0..TASKS).flat_map(|number| (0..done.len()).map(move |key| (number, key))) {
        assert_eq!(key_check.is_late(), (number, key) <= (TASKS / 2, 0));
        let (done, priority) = (done.clone(), if number == TASKS / 2 { Priority::High } else { Priority::Normal });
        // Not one step, so that two tasks at once would lose a count.
        let step = move || (done[key].load(Relaxed) == number).then(|| done[key].store(number + 1, Relaxed));
        pool.task("step").key(key).priority(priority).execute(move || _ = step()).unwrap();
    }
    pool.wait_idle(Duration::MAX).unwrap();
    assert_eq!(done.each_ref().map(|done| done.load(Relaxed)), [TASKS; 5]);
}
