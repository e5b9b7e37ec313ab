//! Scopes and maps end, however deep or long they grow and whatever limits they meet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use glasspool::{JoinError, Queue, Rejection, Scope, ScopedHandle, TaskHandle, ThreadPool, current};

use crate::support::{GUARD, Gate, eventually, panic_quietly};
use crate::{EVERY_QUEUE, at_rest, fixed, inside, occupy};

/// Far more frames than fit the stack below.
const DEEP: usize = 5_000;
const SMALL_STACK: usize = 256 << 10;

fn visit<'scope>(s: &'scope Scope<'scope, '_>, seen: &'scope AtomicUsize, node: usize) {
    seen.fetch_add(1, SeqCst);
    // A long path, with a leaf at each step to keep the queue full.
    if node < DEEP {
        s.execute(move || _ = seen.fetch_add(1, SeqCst));
        s.execute(move || visit(s, seen, node + 1));
    }
}

#[test]
fn tasks_that_start_tasks_keep_to_the_queues_bound_and_to_a_limit() {
    for (queue, limit) in EVERY_QUEUE.into_iter().flat_map(|queue| [(queue, 1), (queue, 3)]) {
        let builder = fixed(3).queue(queue).stack_size(SMALL_STACK).limit_running("visit", limit);
        let (pool, seen) = (builder.build().unwrap(), AtomicUsize::new(0));
        pool.task("visit").scope(|s| visit(s, &seen, 0)).unwrap();
        let stats = at_rest(&pool);
        assert_eq!((seen.into_inner(), stats.rejected, stats.blocked_submitters), (2 * DEEP + 1, 0, 0));
        assert!(queue != Queue::Bounded(1) || stats.queue_peak <= 1, "{}", stats.queue_peak);
    }
}

#[test]
fn a_child_that_found_no_room_gets_it_while_the_opener_waits_for_something_else() {
    let pool = fixed(1).queue(Queue::Bounded(1)).build().unwrap();
    let (sender, ran) = mpsc::channel();
    let heard = pool.scope(|s| {
        s.execute(|| {
            pool.execute(|| ()).unwrap();
            s.execute(|| sender.send(()).unwrap());
        });
        ran.recv_timeout(GUARD)
    });
    assert_eq!(heard.unwrap(), Ok(()));
}

#[test]
fn children_that_found_no_room_are_reported_if_the_pool_shuts_down() {
    let pool = fixed(1).queue(Queue::Handoff).build().unwrap();
    let error = pool.scope(|s| {
        s.execute(|| {
            (0..3).for_each(|_| s.execute(|| ()));
            pool.shutdown();
        });
    });
    assert_eq!(error.unwrap_err().unrun, 3);
}

fn descend(pool: &ThreadPool, depth: usize) -> usize {
    let Some(below) = depth.checked_sub(1) else { return 0 };
    1 + pool.task("level").scope(|s| s.submit(|| descend(pool, below)).join().unwrap()).unwrap()
}

fn descend_by_map(pool: &ThreadPool, depth: usize) -> usize {
    let own = pool.clone();
    pool.task("level").map(depth.checked_sub(1), move |below| 1 + descend_by_map(&own, below)).flatten().sum()
}

#[test]
fn scopes_and_maps_nest_deeper_than_the_stack_even_under_a_limit_on_their_own_name() {
    for (queue, is_limited) in EVERY_QUEUE.into_iter().zip([false, true, false]) {
        let builder = fixed(2).queue(queue).stack_size(SMALL_STACK);
        let pool = if is_limited { builder.limit_running("level", 1) } else { builder }.build().unwrap();
        assert_eq!(inside(&pool, |pool| [descend(pool, DEEP), descend_by_map(pool, DEEP)]), [DEEP; 2]);
    }
}

#[test]
fn an_interrupt_reaches_the_bottom_of_a_deep_nest() {
    fn sleep_at_depth(pool: &ThreadPool, depth: usize, gate: &Gate) -> bool {
        match depth.checked_sub(1) {
            Some(below) => pool.scope(|s| s.submit(|| sleep_at_depth(pool, below, gate)).join()).unwrap().unwrap(),
            None => (gate.pass(), current::sleep(GUARD).is_err()).1,
        }
    }
    let (pool, gate) = (fixed(1).stack_size(SMALL_STACK).build().unwrap(), Gate::default());
    let (own, bottom) = (pool.clone(), gate.clone());
    let outermost = pool.submit(move || sleep_at_depth(&own, DEEP, &bottom)).unwrap();
    gate.await_arrivals(1);
    outermost.interrupt();
    gate.open();
    assert_eq!(outermost.join(), Ok(true));
}

#[test]
fn a_chain_of_handles_is_joined_from_its_far_end() {
    for queue in EVERY_QUEUE {
        let pool = fixed(1).queue(queue).stack_size(SMALL_STACK).build().unwrap();
        let chain = |pool: &ThreadPool| {
            pool.scope(|s| {
                let link = |earlier: ScopedHandle<'_, usize>| earlier.join().unwrap() + 1;
                (0..DEEP).fold(s.submit(|| 0), |earlier, _| s.submit(move || link(earlier))).join()
            })
        };
        assert_eq!(inside(&pool, chain).unwrap(), Ok(DEEP));
    }
}

#[test]
fn a_chain_of_handles_is_cancelled_from_its_far_end() {
    let pool = fixed(1).build().unwrap();
    let gate = occupy(&pool);
    let link = |earlier: Option<TaskHandle<()>>, _| Some(pool.submit(|| drop(earlier)).unwrap().interrupt_on_drop());
    let last = (0..DEEP).fold(None, link);
    thread::Builder::new().stack_size(SMALL_STACK).spawn(|| drop(last)).unwrap().join().unwrap();
    gate.open();
    assert_eq!(at_rest(&pool).cancelled, DEEP as u64);
}

#[test]
fn tasks_that_their_callers_run_nest_deeper_than_the_stack() {
    fn submit_next(pool: ThreadPool, left: usize, done: mpsc::Sender<()>) {
        let Some(left) = left.checked_sub(1) else { return done.send(()).unwrap() };
        pool.clone().execute(move || submit_next(pool, left, done)).unwrap();
    }
    let builder = fixed(1).queue(Queue::Handoff).rejection(Rejection::CallerRuns).stack_size(SMALL_STACK);
    let (done, finished) = mpsc::channel();
    submit_next(builder.build().unwrap(), DEEP, done);
    finished.recv_timeout(GUARD).unwrap();
}

#[test]
fn a_forgotten_handle_hides_no_panic_and_no_lost_task() {
    let pool = fixed(1).build().unwrap();
    let forget_a_panic = |pool: &ThreadPool| {
        let scope = || pool.scope(|s| std::mem::forget(s.submit(|| panic_quietly("bug"))));
        *catch_unwind(AssertUnwindSafe(scope)).unwrap_err().downcast::<&str>().unwrap()
    };
    assert_eq!([forget_a_panic(&pool), inside(&pool, forget_a_panic)], ["bug"; 2]);

    let (gate, mut drained) = (occupy(&pool), Vec::new());
    let ended = pool.scope(|s| {
        let first = s.submit(|| ());
        std::mem::forget(s.submit(|| first.join()));
        drained = pool.shutdown_now();
    });
    assert!(matches!(ended, Err(error) if error.unrun == 2 && error.first == JoinError::Drained));
    gate.open();
}

/// Has every worker run `request`, with a task of the name "part" and the key 1 queued behind them all.
fn on_every_worker(pool: &ThreadPool, names: &[&'static str], request: fn(&ThreadPool, &str) -> usize) -> usize {
    let go = Arc::new(Barrier::new(names.len() + 1));
    let submit = |&name: &&'static str| {
        let (own, go) = (pool.clone(), go.clone());
        pool.task(name).submit(move || (go.wait(), request(&own, name)).1).unwrap()
    };
    let requests = Vec::from_iter(names.iter().map(submit));
    eventually("they all run", || pool.stats().active_threads == names.len());
    pool.task("part").key(1).execute(|| ()).unwrap();
    go.wait();
    requests.into_iter().map(|request| request.join_timeout(GUARD).expect("it hangs").unwrap()).sum()
}

#[test]
fn a_queued_task_keeps_no_turn_from_the_workers_that_wait_for_its_name_or_key() {
    let pool = fixed(3).limit_running("part", 1).build().unwrap();
    assert_eq!(
        on_every_worker(&pool, &["request"; 3], |pool, _| pool.task("part").map(0..4, |n| n).flatten().count()),
        12
    );
    at_rest(&pool);
    assert_eq!(
        on_every_worker(&pool, &["request"; 3], |pool, _| pool.task("x").key(1).map(0..4, |n| n).flatten().count()),
        12
    );
}

#[test]
fn limits_that_wait_for_each_other_give_way() {
    let pool = fixed(2).limit_running("a", 1).limit_running("b", 1).build().unwrap();
    let map_the_other =
        |pool: &ThreadPool, name: &str| pool.task(if name == "a" { "b" } else { "a" }).map(0..3, |n| n).count();
    assert_eq!(on_every_worker(&pool, &["a", "b"], map_the_other), 6);
}

#[test]
fn a_limit_does_not_give_way_to_a_worker_that_merely_waits() {
    let (pool, gate) = (fixed(3).limit_running("part", 1).build().unwrap(), Gate::default());
    let (own, slow) = (pool.clone(), gate.clone());
    // It has the turn, and waits in a scope for a task that is getting on.
    let holder = move || own.task("step").scope(|s| (s.execute(|| slow.pass()), slow.await_arrivals(1))).unwrap();
    pool.task("part").execute(move || _ = holder()).unwrap();
    gate.await_arrivals(1);
    let own = pool.clone();
    let waiter = pool.submit(move || own.task("part").map([7], |n| n).flatten().sum::<u8>()).unwrap();
    eventually("its item is held", || pool.stats().held == 1);
    let waiter = waiter.join_timeout(std::time::Duration::from_millis(50)).expect_err("it passed the limit");
    gate.open();
    assert_eq!(waiter.join(), Ok(7));
}

#[test]
fn a_task_that_runs_inside_another_does_not_end_that_ones_count_against_a_new_limit() {
    let (pool, before, after) = (fixed(2).build().unwrap(), Gate::default(), Gate::default());
    let other = occupy(&pool);
    let (own, first, second) = (pool.clone(), before.clone(), after.clone());
    pool.task("slow").execute(move || _ = (first.pass(), own.scope(|s| s.execute(|| ())), second.pass())).unwrap();
    before.await_arrivals(1);
    pool.reconfigure(|config| _ = config.limit_running.insert("slow".into(), 1)).unwrap();
    let next = pool.task("slow").submit(|| ()).unwrap();
    before.open();
    after.await_arrivals(1);
    other.open();
    let next = next.join_timeout(std::time::Duration::from_millis(50)).expect_err("it passed the limit");
    after.open();
    assert!(matches!(next.join_timeout(GUARD), Ok(Ok(()))));
}

#[test]
fn a_task_that_its_caller_runs_can_wait_for_its_own_limited_name() {
    let builder = fixed(1).queue(Queue::Bounded(1)).rejection(Rejection::CallerRuns).limit_running("level", 1);
    let (pool, gate) = (builder.build().unwrap(), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.execute(|| ()).unwrap();
    let own = pool.clone();
    let depth = pool.task("level").key(1).submit(move || (gate.open(), descend(&own, 3)).1);
    assert_eq!(depth.unwrap().join().unwrap(), 3);
    assert_eq!(pool.task("level").key(1).submit(|| 7).unwrap().join().unwrap(), 7);
    assert!(at_rest(&pool).rejected >= 1);
}

#[test]
fn a_child_does_not_wait_for_room_behind_a_future_that_nobody_polls() {
    let (pool, ran) = (fixed(1).queue(Queue::Bounded(1)).build().unwrap(), AtomicUsize::new(0));
    let (full, may_go_on) = (Barrier::new(2), Barrier::new(2));
    let mut unpolled = Box::pin(pool.execute_when_room(|| ()));
    let result = pool.scope(|s| {
        s.execute(|| {
            pool.execute(|| ()).unwrap();
            full.wait();
            may_go_on.wait();
            s.execute(|| _ = ran.fetch_add(1, SeqCst));
        });
        full.wait();
        assert!(futures_lite::future::block_on(futures_lite::future::poll_once(&mut unpolled)).is_none());
        may_go_on.wait();
    });
    assert_eq!((result.is_ok(), ran.into_inner()), (true, 1));
}

#[test]
fn a_child_that_waits_for_its_key_holds_up_no_other() {
    let pool = fixed(2).queue(Queue::Handoff).build().unwrap();
    let (sender, ran) = mpsc::channel();
    let heard = pool.scope(|s| {
        let parent = s.task("parent").key(1).submit(move || {
            s.task("next").key(1).execute(|| ());
            s.execute(move || sender.send(()).unwrap());
            ran.recv_timeout(GUARD)
        });
        parent.join().unwrap()
    });
    assert_eq!(heard.unwrap(), Ok(()));
}

#[test]
fn a_task_that_its_caller_runs_can_wait_for_its_own_limited_name_by_way_of_another() {
    let builder = fixed(1).queue(Queue::Bounded(1)).rejection(Rejection::CallerRuns).limit_running("level", 1);
    let pool = builder.build().unwrap();
    let gate = occupy(&pool);
    pool.execute(|| ()).unwrap();
    let own = pool.clone();
    let through_another = move || {
        gate.open();
        own.task("other").scope(|s| s.submit(|| descend(&own, 2)).join().unwrap()).unwrap()
    };
    assert_eq!(pool.task("level").submit(through_another).unwrap().join().unwrap(), 2);
    assert_eq!(at_rest(&pool).task("level").unwrap().caller_runs.total(), 1);
}

/// Maps on `there`, whose items map on `here`, and so on. Gives the number of leaves.
fn bounce(here: &ThreadPool, there: &ThreadPool, depth: usize) -> usize {
    let (back, own) = (here.clone(), there.clone());
    let item = move |_| if depth == 0 { 1 } else { bounce(&own, &back, depth - 1) };
    there.task("bounce").map(0..3, item).map(Result::unwrap).sum()
}

#[test]
fn maps_that_go_back_and_forth_between_two_pools_end() {
    for (queue, threads) in EVERY_QUEUE.into_iter().flat_map(|queue| [(queue, 1), (queue, 2)]) {
        let [one, other] = [(); 2].map(|()| fixed(threads).queue(queue).limit_running("bounce", 1).build().unwrap());
        let there = other.clone();
        assert_eq!(inside(&one, move |here| bounce(here, &there, 3)), 81, "{queue:?}");
        assert_eq!(at_rest(&one).succeeded + at_rest(&other).succeeded, 121);
    }
}

#[test]
fn two_pools_whose_workers_each_open_a_scope_on_the_other_end() {
    for queue in EVERY_QUEUE {
        let (pools, both_run) = ([(); 2].map(|()| fixed(1).queue(queue).build().unwrap()), Arc::new(Barrier::new(2)));
        let handles = [0, 1].map(|own| {
            let (other, both_run) = (pools[1 - own].clone(), both_run.clone());
            let scope = move || (both_run.wait(), other.scope(|s| s.submit(|| 7).join().unwrap()).unwrap()).1;
            pools[own].submit(scope).unwrap()
        });
        assert_eq!(handles.map(|handle| handle.join_timeout(GUARD).expect("it hangs")), [Ok(7), Ok(7)]);
    }
}

#[test]
fn a_limit_gives_way_to_a_holder_that_joins_a_task_for_which_there_is_no_worker() {
    let (pool, both_run) = (fixed(2).limit_running("x", 1).build().unwrap(), Arc::new(Barrier::new(2)));
    let (own, met) = (pool.clone(), both_run.clone());
    let holder = pool.task("x").submit(move || (met.wait(), own.submit(|| 7).unwrap().join()).1).unwrap();
    assert_eq!(inside(&pool, move |pool| (both_run.wait(), pool.task("x").map(0..3, |n| n).count()).1), 3);
    assert_eq!(holder.join(), Ok(Ok(7)));
}

#[test]
fn a_limit_does_not_give_way_to_a_holder_that_will_stop_waiting() {
    let (pool, gate) = (fixed(2).limit_running("x", 1).build().unwrap(), Gate::default());
    let (own, ran) = (pool.clone(), gate.clone());
    let holder = move || {
        let (inner, arrive) = (own.clone(), ran.clone());
        let waiter = own.submit(move || inner.task("x").scope(|s| s.execute(|| arrive.pass()))).unwrap();
        eventually("its child is held", || own.stats().held == 1);
        (waiter.join_timeout(std::time::Duration::from_millis(50)).is_err(), ran.arrivals())
    };
    assert_eq!(pool.task("x").submit(holder).unwrap().join(), Ok((true, 0)));
    gate.open();
}
