//! Tenants: their running limit, their share of the queue, and the move of every task to the turns at the first of them.

use super::check;
use crate::models::support::*;
use crate::{Queue, Rejection};

#[test]
fn a_tenant_never_runs_more_than_its_limit_across_names() {
    check(|| {
        let builder = pool(3, 3, Queue::Unbounded).limit_running_per_tenant(2).limit_running("a", 1);
        let (pool, runs) = (builder.build().unwrap(), Runs::default());
        for (name, task) in ["a", "a", "b", "b"].into_iter().zip([0, 1, 2, 3].map(|number| runs.task(number))) {
            spawn_with(&pool, move |pool| pool.task(name).tenant(1).execute(task).unwrap());
        }
        settle();
        assert!(runs.most_at_once() <= 2 && runs.order().len() == 4);
    });
}

#[test]
fn the_first_tenant_strands_no_plain_task() {
    check(|| {
        let (pool, tally) = (warm(pool(2, 2, Queue::Unbounded)), Tally::default());
        let (first, second) = (tally.task(), tally.task());
        spawn_with(&pool, |pool| _ = (pool.execute(first).unwrap(), pool.execute(second).unwrap()));
        pool.task("t").tenant(1).execute(tally.task()).unwrap();
        settle();
        assert_eq!(tally.runs(), 3);
    });
}

#[test]
fn a_key_that_passes_between_tenants_strands_no_task() {
    check(|| {
        let (pool, runs) = (warm(pool(2, 2, Queue::Unbounded).limit_running_per_tenant(1)), Runs::default());
        spawn_with(&pool, |pool| pool.task("t").tenant(2).execute(|| ()).unwrap());
        let submit = |(number, tenant)| pool.task("t").tenant(tenant).key(1).submit(runs.task(number)).unwrap();
        let [first, _, last] = [(0, 1), (1, 2), (2, 1)].map(submit);
        first.cancel();
        last.join().unwrap();
        assert!(runs.order().is_sorted() && runs.most_at_once() == 1);
    });
}

#[test]
fn a_tenant_that_waits_for_its_share_is_woken_by_its_own_tasks_start() {
    check(|| {
        let (pool, tally) =
            (warm(pool(1, 1, Queue::Bounded(2)).rejection(Rejection::Block(FOR_EVER))), Tally::default());
        (0..3).for_each(|_| pool.task("t").tenant(1).execute(tally.task()).unwrap());
        wind_up(&pool);
        assert_eq!(tally.runs(), 3);
    });
}
