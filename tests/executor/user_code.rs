//! No user code runs under a pool's lock, and none corrupts the pool by panicking or by calling back into it.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::task::Context;
use std::thread;

use glasspool::{Builder, Queue, Registry, Rejection, ThreadPool};

use crate::rig::*;
use crate::support::{Gate, eventually, panic_quietly};

/// What the user's code does, wherever a scene plants it.
type Mischief = Arc<dyn Fn() + Send + Sync>;

/// Sets up a pool of one worker and a queue of one, and makes it run the mischief once.
struct Scene {
    place: &'static str,
    build: fn(Builder, Mischief) -> Builder,
    play: fn(&ThreadPool, Mischief),
}

const fn in_pool(place: &'static str, play: fn(&ThreadPool, Mischief)) -> Scene {
    Scene { place, build: |builder, _| builder, play }
}

const fn in_builder(place: &'static str, build: fn(Builder, Mischief) -> Builder) -> Scene {
    Scene { place, build, play: |pool, _| run(pool, || ()) }
}

fn bomb(mischief: Mischief) -> OnDrop {
    on_drop(move || mischief())
}

/// Runs `act` while the worker is busy.
fn while_busy(pool: &ThreadPool, act: impl FnOnce()) {
    let gate = occupy(pool, 1);
    act();
    gate.open();
}

fn while_full(pool: &ThreadPool, act: impl FnOnce()) {
    while_busy(pool, || _ = (pool.execute(|| ()), act()));
}

/// Polls `future` once, with the mischief as its waker, and keeps it until `wake` has returned.
fn woken_by(future: impl Future, mischief: Mischief, wake: impl FnOnce()) {
    let mut future = pin!(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(&waker(move || mischief()))).is_pending());
    wake();
}

const SCENES: &[Scene] = &[
    in_pool("a cancelled closure", |pool, m| {
        while_busy(pool, || assert!(pool.submit(owning(bomb(m))).unwrap().cancel()));
    }),
    in_pool("an expired closure", |pool, m| {
        let queue = || pool.task("t").queue_timeout(BRIEF).submit(owning(bomb(m))).unwrap();
        while_busy(pool, || assert!(join(queue()).is_err()));
    }),
    in_pool("an evicted closure", |pool, m| {
        let evict = || pool.task("t").rejection(Rejection::DiscardOldest).execute(|| ()).unwrap();
        while_busy(pool, || _ = (pool.execute(owning(bomb(m))), evict()));
    }),
    in_pool("a discarded closure", |pool, m| {
        while_full(pool, || pool.task("t").rejection(Rejection::Discard).execute(owning(bomb(m))).unwrap());
    }),
    in_pool("a discarded closure with a handle", |pool, m| {
        while_full(pool, || drop(pool.task("t").rejection(Rejection::Discard).submit(owning(bomb(m))).unwrap()));
    }),
    in_pool("a result that nobody wants", |pool, m| while_busy(pool, || drop(pool.submit(|| bomb(m))))),
    in_pool("a panic's payload", |pool, m| pool.execute(|| resume_unwind(Box::new(bomb(m)))).unwrap()),
    in_pool("a payload that nobody wants", |pool, m| {
        while_busy(pool, || drop(pool.submit(|| resume_unwind(Box::new(bomb(m))))));
    }),
    in_pool("a handle's waker", |pool, m| {
        let gate = occupy(pool, 1);
        woken_by(pool.submit(|| ()).unwrap(), m, || _ = (gate.open(), at_rest(pool)));
    }),
    in_pool("the waker of a future that waits for room", |pool, m| {
        let gate = occupy(pool, 1);
        pool.execute(|| ()).unwrap();
        woken_by(pool.execute_when_room(|| ()), m, || _ = (gate.open(), at_rest(pool)));
    }),
    in_pool("the waker of terminated()", |pool, m| woken_by(pool.terminated(), m, || pool.shutdown())),
    in_pool("a handler that is replaced", |pool, m| {
        let owned = std::sync::Mutex::new(bomb(m));
        let mut handler = Some(Rejection::custom(move |rejected, _| (&owned, Err(rejected)).1));
        (0..2).for_each(|_| pool.reconfigure(|config| config.rejection = handler.take().unwrap_or_default()).unwrap());
    }),
    in_builder("the terminated hook", |builder, m| builder.on_terminated(move || m())),
    in_builder("capturing a context", |builder, m| builder.context(once(m), |()| ())),
    in_builder("entering a context", |builder, m| {
        let enter = once(m);
        builder.context(|| (), move |()| enter())
    }),
    in_builder("leaving a context", |builder, m| {
        let leave: Mischief = Arc::new(once(m));
        builder.context(|| (), move |()| bomb(leave.clone()))
    }),
];

fn once(mischief: Mischief) -> impl Fn() + Send + Sync + 'static {
    let unused = std::sync::Mutex::new(Some(mischief));
    move || {
        let mischief = unused.lock().unwrap().take();
        mischief.into_iter().for_each(|mischief| mischief());
    }
}

/// Plays a scene to the pool's end, checks that the mischief returned or unwound once, and gives the panics counted.
fn play(scene: &Scene, act: fn(&ThreadPool)) -> u64 {
    let (calls, mut planted) = (Log::default(), None);
    let pool = self_aware(|itself| {
        let calls = calls.clone();
        let mischief: Mischief = Arc::new(move || {
            let _done = on_drop(calls.task(()));
            act(&itself.get().unwrap());
        });
        planted = Some(mischief.clone());
        (scene.build)(sized(1, 1, Queue::Bounded(1)), mischief)
    });
    (scene.play)(&pool, planted.unwrap());
    at_rest(&pool);
    if !pool.is_shutdown() {
        assert_eq!(run(&pool, || 7), 7, "after {}", scene.place);
    }
    let stats = finish(&pool);
    assert_eq!(calls.len(), 1, "{}", scene.place);
    stats.callback_panics
}

/// Takes every lock that the API can reach, from a thread that holds none of them.
fn use_from_another_thread(pool: &ThreadPool) {
    let pool = pool.clone();
    join_thread(thread::spawn(move || use_everything(&pool)));
}

fn use_everything(pool: &ThreadPool) {
    drop((pool.stats(), pool.queued_tasks(9), pool.running_tasks(), pool.recent_events(), pool.incidents()));
    drop((pool.subscribe(1), Registry::global().snapshot()));
    pool.purge();
    pool.reconfigure(|config| config.keep_alive += BRIEF).unwrap();
    pool.submit(|| ()).map(|handle| handle.cancel()).ok();
}

#[test]
fn a_panic_in_any_destructor_waker_or_hook_is_counted_and_goes_no_further() {
    let uncounted = SCENES.iter().filter(|scene| play(scene, |_| panic_quietly("boom")) != 1);
    assert_eq!(Vec::from_iter(uncounted.map(|scene| scene.place)), [""; 0]);
}

#[test]
fn a_payload_whose_own_destructor_panics_goes_no_further() {
    for scene in SCENES {
        play(scene, |_| resume_unwind(Box::new(on_drop(|| panic_quietly("again")))));
    }
}

#[test]
fn any_destructor_waker_or_hook_may_call_the_pool() {
    for scene in SCENES {
        assert_eq!(play(scene, use_everything), 0, "{}", scene.place);
    }
}

#[test]
fn no_destructor_waker_or_hook_runs_under_a_lock() {
    for scene in SCENES {
        assert_eq!(play(scene, use_from_another_thread), 0, "{}", scene.place);
    }
}

#[test]
fn any_destructor_waker_or_hook_may_stop_the_pool() {
    // Stopping while a context is captured would reject the scene's own task.
    let stoppable = SCENES.iter().filter(|scene| scene.place != "capturing a context");
    for scene in stoppable {
        assert_eq!(play(scene, |pool| drop(pool.shutdown_now())), 0, "{}", scene.place);
    }
}

#[test]
fn no_observer_runs_under_a_lock() {
    let pool = self_aware(|itself| {
        sized(1, 2, Queue::Bounded(1)).keep_alive(BRIEF).observer(move |_| {
            if let Some(pool) = itself.get() {
                let look = move || drop((pool.stats(), pool.queued_tasks(9), pool.recent_events(), pool.subscribe(1)));
                join_thread(thread::spawn(look));
            }
        })
    });
    let gate = occupy(&pool, 1);
    let queued = pool.submit(|| ()).unwrap();
    pool.execute(gate.task()).unwrap();
    assert!(pool.execute(|| ()).is_err() && queued.cancel());
    pool.execute(|| panic_quietly("boom")).unwrap();
    gate.open();
    eventually("the surplus worker retires", || pool.stats().worker_idle_timeouts.total() > 0);
    pool.reconfigure(|config| config.max_threads = 1).unwrap();
    assert_eq!(finish(&pool).callback_panics, 0);
}

#[test]
fn a_slow_destructor_on_one_worker_holds_up_no_task_that_another_could_run() {
    for builder in [fixed(2), ThreadPool::cached("p")] {
        let (pool, [running, dropping]) = (builder.build().unwrap(), [(); 2].map(|()| Gate::default()));
        pool.prestart_all_core_threads();
        let (pass, result) = (running.task(), on_drop(dropping.task()));
        drop(pool.submit(|| (pass(), result).1));
        running.open();
        dropping.await_arrivals(1);
        assert_eq!(run(&pool, || 7), 7);
        dropping.open();
        assert_eq!(finish(&pool).callback_panics, 0);
    }
}

#[test]
fn what_the_callbacks_own_is_freed_with_the_pool_and_may_panic() {
    let drops = Log::default();
    let owned = || {
        let write = drops.task(());
        std::sync::Mutex::new(on_drop(|| _ = (write(), panic_quietly("boom"))))
    };
    let (a, b, c, d) = (owned(), owned(), owned(), owned());
    let builder = fixed(1)
        .observer(move |_| _ = &a)
        .context(move || _ = &b, |()| ())
        .thread_factory(move |worker| (&c, worker.builder().spawn(|| worker.run())).1)
        .rejection(Rejection::custom(move |rejected, _| (&d, Err(rejected)).1));
    run(&builder.build().unwrap(), || ());
    eventually("all four are freed", || drops.len() == 4);
}
