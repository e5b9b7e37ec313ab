//! Drawing a round's settings from its seed.
//!
//! Each round leaves some features out altogether. With all of them always on, the fast paths would never be taken.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;
use glasspool::{AfterPanic, Config, Event, Growth, MissedTicks, Queue, Registry, Rejected, Rejection};
use glasspool::{ScheduledPool, ThreadPool, WorkerThread};

use crate::books::{Books, PLANNED};
use crate::pool::Pool;
use crate::support::panic_quietly;
use crate::tally::Tally;
use crate::turns::{ALWAYS_LIMITED, HAS_MET_HANDLER, SOMETIMES_LIMITED, run_as_owner};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bounded,
    Unbounded,
    Handoff,
    Single,
    Scheduled,
}

pub const KINDS: [Kind; 7] =
    [Kind::Bounded, Kind::Scheduled, Kind::Handoff, Kind::Unbounded, Kind::Bounded, Kind::Single, Kind::Scheduled];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Nobody,
    Observer,
    Subscriber,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub kind: Kind,
    pub listener: Listener,
    /// No setting of the round goes above these two.
    pub most_threads: usize,
    pub most_queued: usize,
    pub may_grow_early: bool,
    pub has_timeouts: bool,
    pub has_priorities: bool,
    pub has_panics: bool,
    pub has_cancels: bool,
    pub has_readers: bool,
    pub has_resizes: bool,
    pub has_short_keep_alive: bool,
    /// Of 100 threads, how many the factory refuses. `None` for no factory.
    pub refusals: Option<u8>,
    /// Of 100 start hooks, how many fail. `None` for no hooks.
    pub hook_failures: Option<u8>,
    pub may_adapt: bool,
    pub has_batches: bool,
    pub has_keys: bool,
    pub has_tenants: bool,
    pub may_shed: bool,
    /// The highest limit on running tasks. `None` for no limits of any kind.
    pub highest_limit: Option<usize>,
}

pub fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

pub fn brief(rng: &mut Rng) -> Duration {
    Duration::from_micros(pick(rng, [1, 20, 100, 500]))
}

impl Plan {
    pub fn new(seed: u64, rng: &mut Rng, listeners: [Listener; 2]) -> Self {
        let kind = KINDS[(seed % KINDS.len() as u64) as usize];
        Self {
            kind,
            listener: pick(rng, [Listener::Nobody, Listener::Nobody, listeners[0], listeners[1]]),
            most_threads: if kind == Kind::Single { 1 } else { pick(rng, [1, 2, 3, 6]) },
            most_queued: pick(rng, [1, 4, 64, 1024]),
            may_grow_early: rng.bool(),
            has_timeouts: rng.bool(),
            has_priorities: rng.bool(),
            has_panics: rng.bool(),
            has_cancels: rng.bool(),
            has_readers: rng.bool(),
            has_resizes: rng.bool(),
            has_short_keep_alive: rng.bool(),
            refusals: pick(rng, [None, None, None, Some(0), Some(10), Some(50)]),
            hook_failures: pick(rng, [None, None, None, None, Some(0), Some(20)]),
            may_adapt: rng.bool(),
            has_batches: rng.bool(),
            has_keys: rng.bool(),
            highest_limit: pick(rng, [None, None, Some(1), Some(2)]),
            has_tenants: rng.u8(..3) == 0,
            may_shed: rng.u8(..3) == 0,
        }
    }

    pub fn runs_user_code_to_start_a_thread(&self) -> bool {
        self.refusals.or(self.hook_failures).is_some()
    }

    pub fn build(&self, rng: &mut Rng, books: &Arc<Books>, tally: &Arc<Mutex<Tally>>) -> Pool {
        macro_rules! finish {
            ($builder:expr) => {{
                let registry = if rng.bool() { crate::watchers::SHARED.clone() } else { Registry::new() };
                let mut builder = $builder.registry(&registry);
                if let Some(refusals) = self.refusals {
                    builder = builder.thread_factory(factory(rng.fork(), refusals, books.clone()));
                }
                if let Some(failures) = self.hook_failures {
                    let (start, books) = (start_hook(rng.fork(), failures, books.clone()), books.clone());
                    builder = builder.on_worker_start(start).on_worker_stop(move || _ = books.torn_down.bump());
                }
                if self.listener == Listener::Observer {
                    builder = builder.observer(observer(tally.clone(), books.clone()));
                }
                builder.build().unwrap()
            }};
        }
        match self.kind {
            Kind::Scheduled => {
                let mut builder = ScheduledPool::builder("random", rng.usize(1..=self.most_threads))
                    .max_pending(pick(rng, [self.most_queued, usize::MAX]))
                    .missed_ticks(pick(rng, [MissedTicks::Skip, MissedTicks::CatchUp]))
                    .after_panic(pick(rng, [AfterPanic::Continue, AfterPanic::Stop]))
                    .run_delayed_after_shutdown(rng.bool())
                    .run_periodic_after_shutdown(rng.bool());
                if self.has_short_keep_alive {
                    builder = builder.keep_alive(brief(rng));
                }
                Pool::Scheduled(finish!(builder))
            }
            Kind::Single => Pool::Threads(finish!(ThreadPool::single("random").config(self.config(rng, books)))),
            _ => Pool::Threads(finish!(ThreadPool::builder("random").config(self.config(rng, books)))),
        }
    }

    pub fn config(&self, rng: &mut Rng, books: &Arc<Books>) -> Config {
        let mut config = Config::default();
        config.max_threads = rng.usize(1..=self.most_threads);
        config.core_threads = if self.kind == Kind::Single { 1 } else { rng.usize(0..=config.max_threads) };
        config.keep_alive = if self.has_short_keep_alive { brief(rng) } else { Duration::MAX };
        config.core_timeout = rng.bool();
        config.sample_computing = rng.bool();
        let bounded = Queue::Bounded(rng.usize(1..=self.most_queued));
        config.queue = match self.kind {
            Kind::Bounded => bounded,
            Kind::Handoff => Queue::Handoff,
            Kind::Single => Queue::Unbounded,
            _ => pick(rng, [Queue::Unbounded, Queue::Unbounded, bounded]),
        };
        config.growth = match rng.u8(..4) {
            0 | 1 if self.may_grow_early => Growth::BeforeQueueing,
            2 if self.may_adapt => Growth::Adaptive,
            _ => Growth::WhenQueueFull,
        };
        // The short one has the monitor find fault with the pool, and resize it.
        config.wait_target = if self.may_adapt || self.may_shed { brief(rng) } else { config.wait_target };
        config.shed_load = self.may_shed && rng.u8(..4) > 0;
        if let Some(highest) = self.highest_limit {
            config.limit_running.insert(ALWAYS_LIMITED.to_owned(), rng.usize(1..=highest));
            let mut any_limit = || pick(rng, [None, None, Some(1), Some(3)]);
            config.limit_running.extend(any_limit().map(|limit| (SOMETIMES_LIMITED.to_owned(), limit)));
            for name in [ALWAYS_LIMITED, SOMETIMES_LIMITED] {
                config.limit_queued.extend(any_limit().map(|limit| (name.to_owned(), limit)));
            }
            config.limit_queued_per_key = any_limit();
            config.limit_running_per_tenant = Some(rng.usize(1..=highest));
        }
        config.rejection = match rejection(rng, books) {
            Rejection::DiscardOldest if self.kind == Kind::Handoff => Rejection::Abort,
            policy => policy,
        };
        config.queue_timeout = (self.has_timeouts && rng.u8(..4) == 0).then(|| brief(rng));
        config.run_timeout = (self.has_timeouts && rng.u8(..4) == 0).then(|| brief(rng));
        config
    }
}

pub fn rejection(rng: &mut Rng, books: &Arc<Books>) -> Rejection {
    match rng.u8(..7) {
        0 => Rejection::Abort,
        1 => Rejection::CallerRuns,
        2 => Rejection::Discard,
        3 => Rejection::DiscardOldest,
        4 => Rejection::Block(brief(rng)),
        5 => Rejection::Block(Duration::MAX),
        _ => Rejection::custom(handler(rng.fork(), books.clone())),
    }
}

fn handler(rng: Rng, books: Arc<Books>) -> impl Fn(Rejected, &ThreadPool) -> Result<(), Rejected> {
    let rng = Mutex::new(rng);
    move |rejected, pool| {
        let choice = rng.lock().unwrap().u8(..5);
        HAS_MET_HANDLER.set(true);
        match choice {
            0 => return Err(rejected),
            1 => drop(rejected),
            2 => run_as_owner(rejected.into_task()),
            3 => books.kept.lock().unwrap().push(rejected.into_task()),
            _ => return books.offer(|| pool.execute_task(rejected.into_task())).unwrap_or(Ok(())),
        }
        Ok(())
    }
}

fn factory(rng: Rng, refusals: u8, books: Arc<Books>) -> impl Fn(WorkerThread) -> io::Result<JoinHandle<()>> {
    let rng = Mutex::new(rng);
    move |worker| {
        let [roll, manner] = [(); 2].map(|()| rng.lock().unwrap().u8(..100));
        if roll >= refusals || !books.factory_is_failing.load(Relaxed) {
            return worker.builder().spawn(|| worker.run());
        }
        books.refused_threads.bump();
        if manner < 30 {
            // Now and then, long after the factory has returned.
            let delay = Duration::from_millis(if manner == 0 { 25 } else { 0 });
            return worker.builder().spawn(move || {
                thread::sleep(delay);
                drop(worker);
            });
        }
        if manner < 60 {
            panic_quietly(PLANNED);
        }
        Err(io::Error::other(PLANNED))
    }
}

fn start_hook(rng: Rng, failures: u8, books: Arc<Books>) -> impl Fn() -> Result<(), &'static str> {
    let rng = Mutex::new(rng);
    move || {
        let [roll, manner] = [(); 2].map(|()| rng.lock().unwrap().u8(..100));
        if roll >= failures || !books.factory_is_failing.load(Relaxed) {
            books.set_up.bump();
            return Ok(());
        }
        books.refused_threads.bump();
        if manner < 50 {
            panic_quietly(PLANNED);
        }
        Err(PLANNED)
    }
}

fn observer(tally: Arc<Mutex<Tally>>, books: Arc<Books>) -> impl Fn(&Event) {
    move |event| {
        tally.lock().unwrap().add(event);
        match event.sequence() % 509 {
            7 => panic_quietly(PLANNED),
            11 => books.call_back_into_pool(),
            _ => {}
        }
    }
}
