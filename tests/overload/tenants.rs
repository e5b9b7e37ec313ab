//! Tenants share the workers' time and the queue.

use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use glasspool::{Growth, JoinError, Priority, Queue, RejectReason, Rejection, TaskBuilder, ThreadPool};

use crate::reason;
use crate::rig::{Log, at_rest, fixed, join, sized};
use crate::support::{GUARD, Gate, eventually};

fn of<'a>(pool: &'a ThreadPool, tenant: &str) -> TaskBuilder<'a> {
    pool.task("request").tenant(tenant)
}

/// Has a task of this tenant keep a worker until the gate is opened.
fn occupy(pool: &ThreadPool, tenant: &str) -> Gate {
    let gate = Gate::default();
    of(pool, tenant).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    gate
}

/// The letters of the tasks, in the order that they ran.
fn letters(order: &Log<char>, pool: &ThreadPool) -> String {
    at_rest(pool);
    order.take().into_iter().collect()
}

#[test]
fn a_newcomer_does_not_wait_behind_a_flood_whether_or_not_that_has_a_tenant() {
    for flood in [Some("flood"), None] {
        let (pool, order) = (fixed(1).build().unwrap(), Log::default());
        let gate = Gate::default();
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        for _ in 0..200 {
            flood.into_iter().fold(pool.task("request"), TaskBuilder::tenant).execute(order.task('f')).unwrap();
        }
        of(&pool, "newcomer").execute(order.task('n')).unwrap();
        gate.open();
        assert_eq!(letters(&order, &pool).find('n'), Some(1), "{flood:?}");
    }
}

#[test]
fn a_long_run_costs_its_tenant_many_short_ones_of_another() {
    let (pool, order) = (fixed(1).build().unwrap(), Log::default());
    let gate = occupy(&pool, "slow");
    (0..3).for_each(|_| of(&pool, "slow").execute(order.task('s')).unwrap());
    (0..20).for_each(|_| of(&pool, "quick").execute(order.task('q')).unwrap());
    eventually("the run is long", || pool.stats().busy > Duration::from_millis(500));
    gate.open();
    assert_eq!(letters(&order, &pool), "q".repeat(20) + "sss");
}

#[test]
fn a_tenant_alone_gets_every_worker_and_every_thread_that_the_pool_may_start() {
    for growth in [Growth::WhenQueueFull, Growth::BeforeQueueing] {
        let (pool, gate) = (sized(2, 4, Queue::Bounded(2)).growth(growth).build().unwrap(), Gate::default());
        for arrivals in 1..=2 {
            of(&pool, "alone").execute(gate.task()).unwrap();
            gate.await_arrivals(arrivals);
        }
        (0..3).for_each(|_| of(&pool, "alone").execute(gate.task()).unwrap());
        gate.await_arrivals(4);
        gate.open();
        assert_eq!(at_rest(&pool).largest_threads, 4);
    }
}

#[test]
fn a_tenants_tasks_keep_the_order_of_priority_and_arrival_across_names() {
    let (pool, order) = (fixed(1).build().unwrap(), Log::default());
    let gate = occupy(&pool, "acme");
    let tasks = [("x", Priority::Low, 'e'), ("x", Priority::Normal, 'b'), ("y", Priority::Normal, 'c')];
    for (name, priority, letter) in tasks.into_iter().chain([("x", Priority::Normal, 'd'), ("y", Priority::High, 'a')])
    {
        pool.task(name).tenant("acme").priority(priority).execute(order.task(letter)).unwrap();
    }
    gate.open();
    assert_eq!(letters(&order, &pool), "abcde");
}

#[test]
fn a_key_keeps_its_order_across_tenants() {
    let (pool, order) = (fixed(2).build().unwrap(), Log::default());
    let gate = Gate::default();
    of(&pool, "one").key(7).execute(gate.task()).unwrap();
    for (tenant, letter) in [("one", 'a'), ("one", 'b'), ("two", 'c'), ("one", 'd'), ("three", 'e')] {
        of(&pool, tenant).key(7).execute(order.task(letter)).unwrap();
    }
    gate.open();
    assert_eq!(letters(&order, &pool), "abcde");
}

#[test]
fn a_limited_name_is_shared_among_tenants_too() {
    let (pool, order) = (fixed(3).limit_running("request", 1).build().unwrap(), Log::default());
    let gate = occupy(&pool, "flood");
    (0..50).for_each(|_| of(&pool, "flood").execute(order.task('f')).unwrap());
    of(&pool, "other").execute(order.task('o')).unwrap();
    assert_eq!(pool.stats().held, 51);
    gate.open();
    assert_eq!(letters(&order, &pool).find('o'), Some(0));
}

#[test]
fn a_flood_leaves_room_in_the_queue_for_the_others() {
    let pool = fixed(1).queue(Queue::Bounded(16)).build().unwrap();
    let gate = occupy(&pool, "flood");
    let taken = |tenant| (0..).take_while(|_| of(&pool, tenant).execute(|| ()).is_ok()).count();
    assert_eq!([taken("flood"), taken("second"), taken("third")], [8, 4, 2]);
    let refused = of(&pool, "flood").execute(|| ()).unwrap_err();
    assert!(refused.reason() == RejectReason::Limited && refused.retry_after().is_some(), "{refused}");
    assert_eq!([taken("fourth"), taken("fifth"), taken("sixth")], [1, 1, 0]);
    assert_eq!(reason(of(&pool, "flood").execute(|| ())), RejectReason::Saturated);
    assert_eq!(pool.running_tasks()[0].tenant.as_deref(), Some("flood"));
    assert_eq!(pool.queued_tasks(16)[15].tenant.as_deref(), Some("fifth"));
    gate.open();
    at_rest(&pool);
    // It is still the flood's, wherever it goes next.
    let gate = occupy(&pool, "other");
    pool.execute_task(refused.into_task()).unwrap();
    assert_eq!(pool.queued_tasks(1)[0].tenant.as_deref(), Some("flood"));
    gate.open();
}

#[test]
fn a_flood_evicts_only_its_own_tasks() {
    let pool = fixed(1).queue(Queue::Bounded(4)).rejection(Rejection::DiscardOldest).build().unwrap();
    let gate = occupy(&pool, "flood");
    let other = of(&pool, "other").submit(|| ()).unwrap();
    let flood = Vec::from_iter((0..10).map(|_| of(&pool, "flood").submit(|| ()).unwrap()));
    assert_eq!(reason(of(&pool, "flood").priority(Priority::Low).execute(|| ())), RejectReason::Limited);
    gate.open();
    assert_eq!(join(other), Ok(()));
    assert_eq!(flood.into_iter().map(join).filter(|end| *end == Err(JoinError::Evicted)).count(), 8);
}

#[test]
fn a_flood_that_waits_for_room_holds_up_no_other_submitter() {
    let pool = fixed(1).queue(Queue::Bounded(2)).rejection(Rejection::Block(GUARD)).build().unwrap();
    let gate = occupy(&pool, "flood");
    of(&pool, "flood").execute(|| ()).unwrap();
    let mut future = Box::pin(of(&pool, "flood").execute_when_room(|| ()));
    assert!(block_on(poll_once(&mut future)).is_none());
    std::thread::scope(|threads| {
        threads.spawn(|| of(&pool, "flood").execute(|| ()).unwrap());
        eventually("both wait", || pool.stats().blocked_submitters == 2);
        assert!(matches!(block_on(poll_once(of(&pool, "other").execute_when_room(|| ()))), Some(Ok(()))));
        gate.open();
        block_on(future).unwrap();
    });
    assert_eq!(at_rest(&pool).succeeded, 5);
}

#[test]
fn the_running_limit_contains_a_tenant_whose_tasks_hang_and_changes_live() {
    let (pool, gate) = (fixed(6).limit_running_per_tenant(2).build().unwrap(), Gate::default());
    (0..5).for_each(|_| of(&pool, "hangs").execute(gate.task()).unwrap());
    gate.await_arrivals(2);
    assert_eq!(join(of(&pool, "other").submit(|| 7).unwrap()), Ok(7));
    assert_eq!((pool.stats().held, gate.arrivals()), (3, 2));
    pool.reconfigure(|config| config.limit_running_per_tenant = Some(3)).unwrap();
    gate.await_arrivals(3);
    // Tasks with no tenant are under no limit.
    (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
    gate.await_arrivals(6);
    assert_eq!(pool.stats().held, 2);
    gate.open();
    assert_eq!(at_rest(&pool).succeeded, 9);
}

#[test]
fn a_hand_off_pool_refuses_a_tenant_at_its_limit_and_a_caller_does_not_run_it() {
    let pool = sized(0, 4, Queue::Handoff).limit_running_per_tenant(1).build().unwrap();
    let gate = occupy(&pool, "hangs");
    assert_eq!(reason(of(&pool, "hangs").execute(|| ())), RejectReason::Limited);
    std::thread::scope(|threads| {
        let caller = threads.spawn(|| of(&pool, "hangs").rejection(Rejection::CallerRuns).submit(|| 7).unwrap());
        eventually("it waits instead", || pool.stats().blocked_submitters == 1);
        gate.open();
        assert_eq!(join(caller.join().unwrap()), Ok(7));
    });
}

#[test]
fn a_tenant_at_its_limit_can_wait_for_its_own_map_and_scope() {
    let pool = fixed(2).limit_running_per_tenant(1).build().unwrap();
    let own = pool.clone();
    let nested = move || {
        let mapped = of(&own, "acme").map(0..5, |n| n).flatten().sum::<u32>();
        mapped + of(&own, "acme").scope(|s| s.submit(|| 100).join().unwrap()).unwrap()
    };
    assert_eq!(join(of(&pool, "acme").submit(nested).unwrap()), Ok(110));
}

#[test]
fn a_long_name_is_cut_between_characters_and_still_tells_tenants_apart() {
    let pool = fixed(2).limit_running_per_tenant(1).build().unwrap();
    let gates = ["a", "b"].map(|end| occupy(&pool, &("é".repeat(1_000) + end)));
    assert_eq!(pool.running_tasks()[0].tenant, Some("é".repeat(31)));
    gates.iter().for_each(Gate::open);
}

#[test]
fn a_key_passes_to_another_tenant_when_its_first_task_is_cancelled() {
    for next in [Some("two"), None] {
        let pool = fixed(1).build().unwrap();
        let gate = occupy(&pool, "other");
        let first = of(&pool, "one").key(7).submit(|| ()).unwrap();
        let second = next.into_iter().fold(pool.task("request"), TaskBuilder::tenant).key(7).submit(|| 2).unwrap();
        assert!(first.cancel());
        assert_eq!((pool.stats().queued, pool.stats().held), (1, 0));
        gate.open();
        assert_eq!(join(second), Ok(2));
    }
}

#[test]
fn a_task_with_no_tenant_is_not_passed_by_newcomers_nor_in_debt_for_an_earlier_run() {
    let (pool, order) = (fixed(1).build().unwrap(), Log::default());
    of(&pool, "first").execute(|| ()).unwrap();
    pool.execute(|| std::thread::sleep(Duration::from_millis(50))).unwrap();
    at_rest(&pool);
    let gate = occupy(&pool, "other");
    for number in 0..20 {
        let task = if number == 5 { pool.task("request") } else { pool.task("request").tenant(number) };
        task.execute(order.task(if number == 5 { 'x' } else { 'n' })).unwrap();
    }
    gate.open();
    assert_eq!(letters(&order, &pool).find('x'), Some(5));
}

#[test]
fn a_tenant_that_waits_for_its_share_gets_it_when_others_leave_though_its_own_tasks_are_stuck() {
    let (pool, stuck) = (fixed(2).queue(Queue::Bounded(3)).build().unwrap(), Gate::default());
    (0..2).for_each(|_| of(&pool, "acme").key(1).execute(stuck.task()).unwrap());
    let gate = occupy(&pool, "other");
    of(&pool, "other").execute(|| ()).unwrap();
    let mut future = Box::pin(of(&pool, "acme").submit_when_room(|| 7));
    assert!(block_on(poll_once(&mut future)).is_none());
    gate.open();
    assert_eq!(join(block_on(future).unwrap()), Ok(7));
    stuck.open();
}

#[test]
fn a_tenant_at_its_limit_does_not_starve_its_own_low_priorities() {
    let (pool, order) = (fixed(3).limit_running_per_tenant(1).build().unwrap(), Log::default());
    let gate = occupy(&pool, "acme");
    of(&pool, "acme").priority(Priority::Low).execute(order.task('l')).unwrap();
    for _ in 0..40 {
        let (own, note) = (pool.clone(), order.task('h'));
        // Another worker looks at the queue during each run.
        of(&pool, "acme").priority(Priority::High).execute(move || _ = (note(), own.submit(|| ()).map(join))).unwrap();
    }
    gate.open();
    assert_eq!(letters(&order, &pool).find('l'), Some(16));
}

#[test]
fn a_flood_leaves_room_under_a_names_limit_too() {
    let pool = fixed(1).limit_queued("request", 8).build().unwrap();
    let gate = occupy(&pool, "flood");
    let taken = |tenant| (0..).take_while(|_| of(&pool, tenant).execute(|| ()).is_ok()).count();
    assert_eq!([taken("flood"), taken("second")], [4, 2]);
    pool.task("unlimited").tenant("flood").priority(Priority::Low).execute(|| ()).unwrap();
    of(&pool, "flood").rejection(Rejection::DiscardOldest).execute(|| ()).unwrap();
    assert_eq!((pool.stats().task("request").unwrap().queued, pool.stats().evicted), (6, 1));
    gate.open();
}

#[test]
fn a_future_that_waits_under_one_names_limit_holds_up_no_other_name_of_its_tenant() {
    let (pool, gate) = (fixed(2).limit_running("x", 1).limit_queued("x", 2).build().unwrap(), Gate::default());
    (0..2).for_each(|_| (pool.task("x").tenant(1).execute(gate.task()).unwrap(), gate.await_arrivals(1)).1);
    let mut waiting = Box::pin(pool.task("x").tenant(1).execute_when_room(|| ()));
    assert!(block_on(poll_once(&mut waiting)).is_none());
    assert!(matches!(block_on(poll_once(pool.task("y").tenant(1).execute_when_room(|| ()))), Some(Ok(()))));
    gate.open();
}
