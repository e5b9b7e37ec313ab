//! Pools in known states, and ways to watch them.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use glasspool::{
    Builder, Config, JoinError, Queue, Rejected, Rejection, Runnable, Stats, TaskHandle, ThreadPool, WeakPool,
};

use crate::support::{GUARD, Gate, assert_ledger_balances, eventually};

/// A time limit that a test wants to run out.
pub const BRIEF: Duration = Duration::from_millis(5);
/// A time limit that no test lives to see.
pub const HOUR: Duration = Duration::from_secs(3600);

pub type Change = fn(&mut Config);

pub fn sized(core: usize, max: usize, queue: Queue) -> Builder {
    ThreadPool::builder("p").core_threads(core).max_threads(max).queue(queue)
}

pub fn fixed(threads: usize) -> Builder {
    ThreadPool::fixed("p", threads)
}

/// Occupies `workers` workers until the gate is opened.
pub fn occupy(pool: &ThreadPool, workers: usize) -> Gate {
    let gate = Gate::default();
    for arrivals in 1..=workers {
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(arrivals);
    }
    gate
}

/// Builds the pool and occupies one worker.
pub fn busy(builder: Builder) -> (ThreadPool, Gate) {
    let pool = builder.build().unwrap();
    let gate = occupy(&pool, 1);
    (pool, gate)
}

/// One busy worker, and a queue of one that the handle's task fills.
pub fn saturated(policy: Rejection) -> (ThreadPool, Gate, TaskHandle<()>) {
    let (pool, gate) = busy(sized(1, 1, Queue::Bounded(1)).rejection(policy));
    let queued = pool.submit(|| ()).unwrap();
    (pool, gate, queued)
}

/// Starts a thread that submits to a full pool, and returns once it waits there.
pub fn blocked_submitter(pool: &ThreadPool) -> JoinHandle<Result<(), Rejected>> {
    let (before, clone) = (pool.stats().blocked_submitters, pool.clone());
    let submitter = thread::spawn(move || clone.execute(|| ()));
    eventually("the submitter blocks", || pool.stats().blocked_submitters > before);
    submitter
}

/// Builds a pool whose callbacks can reach it.
pub fn self_aware(builder: impl FnOnce(Itself) -> Builder) -> ThreadPool {
    let itself = Itself::default();
    let pool = builder(itself.clone()).build().unwrap();
    itself.0.set(pool.downgrade()).unwrap();
    pool
}

#[derive(Clone, Default)]
pub struct Itself(Arc<OnceLock<WeakPool>>);

impl Itself {
    pub fn get(&self) -> Option<ThreadPool> {
        self.0.get()?.upgrade()
    }
}

#[track_caller]
pub fn join<T>(handle: TaskHandle<T>) -> Result<T, JoinError> {
    handle.join_timeout(GUARD).expect("the handle never resolved")
}

/// The result of a handle that must have resolved already.
#[track_caller]
pub fn resolved<T>(handle: TaskHandle<T>) -> Result<T, JoinError> {
    assert!(handle.is_finished(), "the handle is still pending");
    handle.join()
}

#[track_caller]
pub fn run<T: Send + 'static>(pool: &ThreadPool, task: impl FnOnce() -> T + Send + 'static) -> T {
    join(pool.submit(task).unwrap()).unwrap()
}

#[track_caller]
pub fn join_thread<T>(thread: JoinHandle<T>) -> T {
    eventually("the thread ends", || thread.is_finished());
    thread.join().unwrap()
}

#[track_caller]
pub fn at_rest(pool: &ThreadPool) -> Stats {
    pool.wait_idle(GUARD).unwrap();
    let stats = pool.stats();
    assert_ledger_balances(&stats);
    stats
}

/// Shuts the pool down, and checks that it ends with nothing left over.
#[track_caller]
pub fn finish(pool: &ThreadPool) -> Stats {
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
    let stats = pool.stats();
    assert_ledger_balances(&stats);
    assert_eq!((stats.threads, stats.active_threads, stats.queued, stats.blocked_submitters), (0, 0, 0, 0));
    stats
}

#[track_caller]
pub fn await_threads(pool: &ThreadPool, threads: usize) {
    eventually(&format!("the pool has {threads} threads"), || pool.stats().threads == threads);
}

pub fn thread_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

/// What has happened, in order, on any thread.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    /// A task that writes `entry`.
    pub fn task(&self, entry: T) -> impl FnOnce() + Send + 'static + use<T> {
        let log = self.clone();
        move || log.push(entry)
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A value whose destructor is a closure.
pub struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

pub fn on_drop(destructor: impl FnOnce() + Send + 'static) -> OnDrop {
    OnDrop(Some(Box::new(destructor)))
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// A task that owns `value` and does nothing else.
pub fn owning(value: impl Send + 'static) -> impl FnOnce() + Send + 'static {
    move || drop(value)
}

/// A task with data to get back.
#[derive(Debug, PartialEq)]
pub struct Letter(pub u32);

impl Runnable for Letter {
    fn run(self) {}
}

pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Calls<F>(F);
    impl<F: Fn()> Wake for Calls<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Calls(on_wake)).into()
}

/// A future that the test polls by hand.
pub struct Polled<F> {
    future: Pin<Box<F>>,
    wakes: Arc<AtomicUsize>,
}

impl<F: Future> Polled<F> {
    /// Polls the future once, and checks that it has to wait.
    #[track_caller]
    pub fn pending(future: F) -> Self {
        let mut polled = Self { future: Box::pin(future), wakes: Arc::default() };
        assert!(polled.poll().is_pending(), "the future did not wait");
        polled
    }

    /// Each poll has a new waker, and only that one counts.
    pub fn poll(&mut self) -> Poll<F::Output> {
        self.wakes = Arc::default();
        let wakes = self.wakes.clone();
        self.future.as_mut().poll(&mut Context::from_waker(&waker(move || _ = wakes.fetch_add(1, SeqCst))))
    }

    /// Polls only when woken, so that a lost wake-up fails the test.
    #[track_caller]
    pub fn output(mut self) -> F::Output {
        loop {
            eventually("the future is woken", || self.wakes.load(SeqCst) > 0);
            if let Poll::Ready(output) = self.poll() {
                return output;
            }
        }
    }
}

/// For each thread whose name starts with `prefix`: whether it sleeps, and how often it has left the CPU.
#[cfg(target_os = "linux")]
pub fn os_threads(prefix: &str) -> Vec<(bool, u64)> {
    let read = |status: String| {
        let field = |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim();
        let switches = ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"].map(field);
        let switches = switches.iter().map(|count| count.parse::<u64>().unwrap()).sum();
        field("Name:").starts_with(prefix).then(|| (field("State:").starts_with('S'), switches))
    };
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    threads.filter_map(|thread| read(std::fs::read_to_string(thread.ok()?.path().join("status")).ok()?)).collect()
}

/// Passes once that many threads have slept through a whole second. One that polls or spins never does.
#[cfg(target_os = "linux")]
#[track_caller]
pub fn assert_threads_sleep(prefix: &str, threads: usize) {
    let all_asleep = |seen: &[(bool, u64)]| seen.len() == threads && seen.iter().all(|&(is_asleep, _)| is_asleep);
    eventually("the threads make no wake-ups", || {
        let before = os_threads(prefix);
        all_asleep(&before) && {
            thread::sleep(Duration::from_millis(1100));
            os_threads(prefix) == before
        }
    });
}
