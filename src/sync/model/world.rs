//! What one execution of a model has besides memory: a clock, and a list of who waits for what.
//!
//! Time stands still until a model calls [`advance`]. So a timeout can be made to race with anything, and yet never
//! comes to the rescue of a thread that missed its wake-up: that is a deadlock, which the checker reports.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use super::checker::sync::mpsc;

// Both checkers run all of a model's threads on one real thread.
std::thread_local! {
    /// Never dropped: what a failed execution leaves in it cannot be touched outside the checker.
    static WORLD: ManuallyDrop<RefCell<World>> = ManuallyDrop::new(RefCell::new(World::new(Duration::ZERO)));
}

struct World {
    origin: Instant,
    elapsed: Duration,
    counter: Duration,
    tick: Duration,
    threads: usize,
    /// Threads that have not ended and are not in `waiting`, starting with the checker's own.
    awake: usize,
    waiting: Vec<(Wait, mpsc::Sender<()>)>,
}

/// Threads are named by their numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Unpark(usize, Option<Instant>),
    End(usize),
    Stillness,
}

impl World {
    fn new(tick: Duration) -> Self {
        let (origin, counter) = (Instant::now(), Duration::from_secs(1));
        Self { origin, elapsed: Duration::ZERO, counter, tick, threads: 0, awake: 1, waiting: Vec::new() }
    }
}

fn with<T>(f: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with(|world| f(&mut world.borrow_mut()))
}

/// Begins an execution, in which each reading of [`counter_nanos`] is `tick` after the last.
pub(crate) fn reset(tick: Duration) {
    with(|world| *world = World::new(tick));
}

/// Gives the new thread's number.
pub(super) fn add_thread() -> usize {
    with(|world| {
        world.awake += 1;
        world.threads += 1;
        world.threads
    })
}

/// Counts the calling thread out, as it waits or ends.
pub(super) fn step_aside() {
    let is_still = with(|world| {
        world.awake -= 1;
        world.awake == 0
    });
    if is_still {
        wake(|wait| wait == Wait::Stillness);
    }
}

/// The checker runs no other thread between the caller's last step and its joining the list.
pub(super) fn wait(wait: Wait) {
    let (bell, ear) = mpsc::channel();
    with(|world| world.waiting.push((wait, bell)));
    step_aside();
    ear.recv().expect("a bell is rung before it is dropped");
}

pub(super) fn wake(is_over: impl Fn(Wait) -> bool) {
    let woken: Vec<_> = with(|world| {
        let (woken, waiting) = world.waiting.drain(..).partition(|(wait, _)| is_over(*wait));
        world.waiting = waiting;
        world.awake += Vec::len(&woken);
        woken
    });
    woken.into_iter().for_each(|(_, bell)| bell.send(()).expect("its thread is waiting"));
}

/// Waits until every other thread is parked, joining or gone.
pub(crate) fn settle() {
    wait(Wait::Stillness);
}

/// Moves the clock on, and times out the threads whose deadlines it passes.
pub(crate) fn advance(by: Duration) {
    with(|world| (world.elapsed, world.counter) = (world.elapsed + by, world.counter + by));
    let now = now();
    wake(|wait| matches!(wait, Wait::Unpark(_, Some(until)) if until <= now));
}

pub(crate) fn now() -> Instant {
    with(|world| world.origin + world.elapsed)
}

/// Stands in for the CPU's counter.
pub(crate) fn counter_nanos() -> u64 {
    with(|world| {
        world.counter += world.tick;
        world.counter.as_nanos() as u64
    })
}
