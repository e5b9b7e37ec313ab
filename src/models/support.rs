//! What the models are staged with.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

pub(super) use crate::sync::world::{advance, settle};
use crate::sync::{Deadline, JoinHandle, Mutex, Relaxed, Signal, Thread, holds_a_lock, park, thread, world, yield_now};
use crate::{Builder, Queue, Registry, Rejection, RunState, ScheduledBuilder, ScheduledPool, Stats, ThreadPool};

pub(super) const MINUTE: Duration = Duration::from_secs(60);
pub(super) const FOR_EVER: Duration = Duration::MAX;

/// One execution of `model`, in a fresh world.
pub(super) fn execute(tick: Duration, model: fn()) {
    world::reset(tick);
    spawn(model).join();
}

pub(super) struct Actor<T>(JoinHandle<T>);

pub(super) fn spawn<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Actor<T> {
    Actor(thread::Builder::new().spawn(f).unwrap())
}

/// Runs `f` on a new thread, with a clone of `shared`.
pub(super) fn spawn_with<S: Clone + Send + 'static, T: Send + 'static>(
    shared: &S,
    f: impl FnOnce(&S) -> T + Send + 'static,
) -> Actor<T> {
    let shared = shared.clone();
    spawn(move || f(&shared))
}

impl<T> Actor<T> {
    pub(super) fn join(self) -> T {
        self.0.join().unwrap()
    }
}

/// Long enough to give up on a pending spawn, or for the watchdog to try again.
pub(super) fn let_a_minute_pass() {
    settle();
    advance(MINUTE);
    settle();
}

/// Panics without the noise of the hook.
pub(super) fn crash() {
    resume_unwind(Box::new("planned"));
}

/// Has a registry of its own, since nothing may outlive an execution. Its keep-alive is a [`MINUTE`].
pub(super) fn pool(core: usize, max: usize, queue: Queue) -> Builder {
    let builder = ThreadPool::builder("model").registry(&Registry::new());
    builder.core_threads(core).max_threads(max).queue(queue).keep_alive(MINUTE)
}

pub(super) fn scheduled(threads: usize) -> ScheduledBuilder {
    ScheduledPool::builder("model", threads).registry(&Registry::new())
}

/// A pool whose threads have all started and parked.
pub(super) fn warm(builder: Builder) -> ThreadPool {
    let pool = builder.build().unwrap();
    pool.prestart_all_core_threads();
    settle();
    pool
}

/// A blocking pool with one worker, held at the latch, and a full queue of one.
pub(super) fn full_pool() -> (ThreadPool, Latch) {
    let pool = pool(1, 1, Queue::Bounded(1)).rejection(Rejection::Block(FOR_EVER)).build().unwrap();
    let latch = Latch::new(1);
    pool.execute(latch.waiter()).unwrap();
    pool.execute(|| ()).unwrap();
    settle();
    (pool, latch)
}

/// Shuts the pool down, waits for its threads, and gives its last numbers.
pub(super) fn wind_up(pool: &ThreadPool) -> Stats {
    pool.shutdown();
    pool.await_termination(FOR_EVER).unwrap();
    balanced(pool.stats())
}

/// Checks that a pool has ended, and that each task that it accepted has one outcome.
pub(super) fn balanced(stats: Stats) -> Stats {
    let unrun = stats.cancelled + stats.evicted + stats.expired + stats.drained;
    assert_eq!((stats.state, stats.threads, stats.queued), (RunState::Terminated, 0, 0));
    assert_eq!(stats.accepted, stats.completed() + unrun, "accepted, against outcomes");
    stats
}

/// Counts what becomes of closures, unseen by the checker, so that counting orders nothing.
#[derive(Clone, Default)]
pub(super) struct Tally(Arc<Counts>);

#[derive(Default)]
struct Counts {
    runs: AtomicUsize,
    alive: AtomicUsize,
    under_a_lock: AtomicUsize,
}

struct Capture(Arc<Counts>);

impl Capture {
    fn touch(&self) -> &Counts {
        self.0.under_a_lock.fetch_add(holds_a_lock().into(), Relaxed);
        &self.0
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.touch().alive.fetch_sub(1, Relaxed);
    }
}

impl Tally {
    pub(super) fn task(&self) -> impl Fn() + Send + Sync + use<> {
        self.0.alive.fetch_add(1, Relaxed);
        let capture = Capture(self.0.clone());
        move || _ = capture.touch().runs.fetch_add(1, Relaxed)
    }

    pub(super) fn runs_so_far(&self) -> usize {
        self.0.runs.load(Relaxed)
    }

    /// Also checks that every closure has been dropped, and that none was run or dropped under a lock.
    #[track_caller]
    pub(super) fn runs(&self) -> usize {
        assert_eq!(self.0.alive.load(Relaxed), 0, "closures neither run nor dropped");
        assert_eq!(self.0.under_a_lock.load(Relaxed), 0, "user code ran under a lock");
        self.runs_so_far()
    }
}

/// Records the order in which tasks start, and how many overlap. Like a [`Tally`], it orders nothing.
#[derive(Clone, Default)]
pub(super) struct Runs(Arc<std::sync::Mutex<Overlap>>);

#[derive(Default)]
struct Overlap {
    order: Vec<usize>,
    now: usize,
    most: usize,
}

impl Runs {
    /// A task in the middle of which other threads can run.
    pub(super) fn task(&self, number: usize) -> impl FnOnce() + Send + use<> {
        let runs = self.0.clone();
        move || {
            let mut overlap = runs.lock().unwrap();
            overlap.order.push(number);
            overlap.now += 1;
            overlap.most = overlap.most.max(overlap.now);
            drop(overlap);
            yield_now();
            runs.lock().unwrap().now -= 1;
        }
    }

    pub(super) fn order(&self) -> Vec<usize> {
        self.0.lock().unwrap().order.clone()
    }

    pub(super) fn most_at_once(&self) -> usize {
        self.0.lock().unwrap().most
    }
}

/// Opens after a number of arrivals.
#[derive(Clone)]
pub(super) struct Latch(Arc<(Mutex<usize>, Signal)>);

impl Latch {
    pub(super) fn new(arrivals: usize) -> Self {
        Self(Arc::new((Mutex::new(arrivals), Signal::default())))
    }

    pub(super) fn arrive(&self) {
        *self.0.0.lock() -= 1;
        self.0.1.notify_all();
    }

    pub(super) fn is_open(&self) -> bool {
        *self.0.0.lock() == 0
    }

    pub(super) fn wait(&self) {
        self.0.1.wait_for(Deadline::Never, || self.is_open().then_some(()));
    }

    /// A task that holds its thread until the latch opens.
    pub(super) fn waiter(&self) -> impl FnOnce() + Send + use<> {
        let latch = self.clone();
        move || latch.wait()
    }

    /// A task that arrives, and then waits for the rest.
    pub(super) fn party(&self) -> impl FnOnce() + Send + use<> {
        let latch = self.clone();
        move || {
            latch.arrive();
            latch.wait();
        }
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unparker(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => park(None),
        }
    }
}
