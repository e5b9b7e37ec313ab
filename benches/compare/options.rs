//! Bursts of named tasks with the options that a service turns on, beside pools that have none.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Duration;

use glasspool::{Builder, Priority, Queue};

use crate::burst::{LARGE, burst};
use crate::glass::Glass;
use crate::machine::cores;
use crate::pools::{Channel, Pool, micropool};
use crate::rounds::{Bench, Contestant, peer, subject};

pub const TASKS: u64 = 200_000;
pub const NAME: &str = "thumbnail";
/// Never reached: what is timed is keeping track of the deadlines.
const TIMEOUT: Duration = Duration::from_secs(60);

thread_local! {
    static REQUEST_ID: Cell<u64> = const { Cell::new(7) };
    static TURN: Cell<usize> = const { Cell::new(0) };
}

/// A pool as a service has it, before any option.
pub fn service() -> Builder {
    Glass::builder(cores()).queue(Queue::Bounded(LARGE))
}

pub fn with_timeouts() -> Builder {
    service().queue_timeout(TIMEOUT).run_timeout(TIMEOUT)
}

/// Channel workers, each measured by `measure`. A queue that never fills may as well be unbounded, so both compete.
pub fn channels<'a>(measure: fn(Channel) -> [f64; 1]) -> Vec<Contestant<'a, 1>> {
    vec![
        peer("bounded crossbeam-channel", move || measure(Channel::new(cores(), Some(LARGE)))),
        peer("crossbeam-channel", move || measure(Channel::new(cores(), None))),
    ]
}

pub fn run(bench: &mut Bench) {
    let named = |builder| empty_tasks(Named::new(builder));
    row(bench, "option/named", || named(service()));
    row(bench, "option/timeouts", || named(with_timeouts()));
    row(bench, "option/priorities", || empty_tasks(Prioritised(Glass::from(service()))));
    row(bench, "option/observer", || named(service().observer(|event| _ = black_box(event))));
    row(bench, "option/context", || named(service().context(|| REQUEST_ID.get(), RequestGuard::enter)));
}

fn row(bench: &mut Bench, workload: &str, measure: impl Fn() -> [f64; 1]) {
    let mut pools = vec![subject("glasspool", measure)];
    pools.extend(channels(empty_tasks));
    pools.push(peer("micropool", || empty_tasks(micropool(cores()))));
    bench.compare([workload], pools);
}

fn empty_tasks(pool: impl Pool) -> [f64; 1] {
    burst(pool, (1, cores()), TASKS, |_| ())
}

/// Gives every task a name.
pub struct Named(pub Glass);

impl Named {
    pub fn new(builder: Builder) -> Self {
        Self(Glass::from(builder))
    }
}

impl Pool for Named {
    #[inline]
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.0.task(NAME).execute(task).unwrap();
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.0.0.task(NAME).submit(task).unwrap().join().unwrap()
    }
}

/// Gives named tasks the three priorities in turn.
struct Prioritised(Glass);

impl Pool for Prioritised {
    #[inline]
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        let turn = TURN.replace((TURN.get() + 1) % 3);
        let priority = [Priority::High, Priority::Normal, Priority::Low][turn];
        self.0.0.task(NAME).priority(priority).execute(task).unwrap();
    }
}

/// Puts the thread's earlier request id back.
struct RequestGuard(u64);

impl RequestGuard {
    fn enter(id: u64) -> Self {
        Self(REQUEST_ID.replace(id))
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        REQUEST_ID.set(self.0);
    }
}
