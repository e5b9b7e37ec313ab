//! Sharing cores with threads that never sleep, as in a small container or on a busy host.
//!
//! Here a pool that gives up its core can wait a whole time slice to get it back, for each task. So a run ends after
//! a number of tasks or a length of time, whichever comes first.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use glasspool::Queue;

use crate::affinity::{allowed_cores, pin_to};
use crate::machine;
use crate::options::{Named, service};
use crate::pools::Pool;
use crate::rounds::{Bench, nanos_each, peer, subject};
use crate::tally;

/// Enough for the peers to pass through many time slices.
const TASKS: u64 = 20_000;
const TIME_LIMIT: Duration = Duration::from_secs(1);
const SHORT_QUEUE: usize = 16;

pub fn run(bench: &mut Bench) {
    let all = allowed_cores();
    for (place, cores) in [("one-core", &all[..1]), ("all-cores", &all[..])] {
        let pools = vec![
            subject("glasspool", || crowd(cores, || round_trips(Named::new(service())))),
            peer("std channel", || crowd(cores, || round_trips(StdChannel::unbounded()))),
        ];
        bench.compare([&format!("busy/{place}/join")], pools);

        let short = || Named::new(service().queue(Queue::Bounded(SHORT_QUEUE)));
        let pools = vec![
            subject("glasspool", move || crowd(cores, || blocking_burst(short()))),
            peer("std sync_channel", || crowd(cores, || blocking_burst(StdChannel::bounded(SHORT_QUEUE)))),
        ];
        bench.compare([&format!("busy/{place}/block")], pools);
    }
}

fn round_trips(pool: impl Pool) -> [f64; 1] {
    let pool = pool.warmed(machine::cores());
    let start = Instant::now();
    let tasks = repeat(start, |id| assert_eq!(pool.call(move || id + 1), id + 1));
    nanos_each(start, tasks)
}

fn blocking_burst(pool: impl Pool) -> [f64; 1] {
    let pool = pool.warmed(machine::cores());
    tally::reset();
    let start = Instant::now();
    let tasks = repeat(start, |id| pool.execute(move || tally::count(id)));
    tally::await_all(tasks);
    nanos_each(start, tasks)
}

/// Calls `submit` with each id from 0 until the run is over, and returns how often.
fn repeat(start: Instant, submit: impl Fn(u64)) -> u64 {
    // The clock is read rarely, so that reading it is not what is timed.
    (0..TASKS).take_while(|id| id % 64 != 63 || start.elapsed() < TIME_LIMIT).map(submit).count() as u64
}

/// Runs `measure`, and every thread that it starts, on `cores`, with a busy thread pinned to each of them.
fn crowd(cores: &[usize], measure: impl FnOnce() -> [f64; 1] + Send) -> [f64; 1] {
    let (is_over, ready) = (&AtomicBool::new(false), &Barrier::new(cores.len() + 1));
    let outcome = thread::scope(|scope| {
        for &core in cores {
            scope.spawn(move || {
                pin_to(&[core]);
                ready.wait();
                // No spin hint: a hypervisor may take one as leave to run something else.
                while !is_over.load(Relaxed) {}
            });
        }
        let measurer = scope.spawn(|| {
            pin_to(cores);
            ready.wait();
            measure()
        });
        let outcome = measurer.join();
        is_over.store(true, Relaxed);
        outcome
    });
    outcome.unwrap()
}

type Task = Box<dyn FnOnce() + Send>;

enum Sender {
    Unbounded(mpsc::Sender<Task>),
    Bounded(mpsc::SyncSender<Task>),
}

/// Workers that take turns at one of the standard library's channels.
struct StdChannel {
    sender: Option<Sender>,
    threads: Vec<JoinHandle<()>>,
}

impl StdChannel {
    fn unbounded() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self::start(Sender::Unbounded(sender), receiver)
    }

    fn bounded(capacity: usize) -> Self {
        let (sender, receiver) = mpsc::sync_channel(capacity);
        Self::start(Sender::Bounded(sender), receiver)
    }

    fn start(sender: Sender, receiver: mpsc::Receiver<Task>) -> Self {
        let worker = |tasks: Arc<Mutex<mpsc::Receiver<Task>>>| {
            thread::spawn(move || std::iter::from_fn(|| tasks.lock().unwrap().recv().ok()).for_each(|task| task()))
        };
        let threads = std::iter::repeat_n(Arc::new(Mutex::new(receiver)), machine::cores()).map(worker).collect();
        Self { sender: Some(sender), threads }
    }
}

impl Pool for StdChannel {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        match self.sender.as_ref().unwrap() {
            Sender::Unbounded(sender) => sender.send(Box::new(task)).unwrap(),
            Sender::Bounded(sender) => sender.send(Box::new(task)).unwrap(),
        }
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.execute(move || sender.send(task()).unwrap());
        receiver.recv().unwrap()
    }
}

impl Drop for StdChannel {
    fn drop(&mut self) {
        self.sender = None;
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
    }
}
