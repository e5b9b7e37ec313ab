//! One pool, driven in bouts and audited after each.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;

use fastrand::Rng;
use glasspool::{Events, Stats};

use crate::audit::{assert_at_rest, assert_nothing_went_back, assert_terminated};
use crate::books::{Books, Count};
use crate::driver::{Driver, Leftovers};
use crate::plan::{Listener, Plan};
use crate::pool::{Pool, either};
use crate::support::{GUARD, eventually, holds_in_time};
use crate::tally::{Tally, counted};

pub const MOST_DRIVERS: usize = 4;

static HAS_REALLY_PANICKED: AtomicBool = AtomicBool::new(false);

/// The pool survives a panic in a callback or on a worker, so one must be noticed here. Planned panics skip the hook.
pub fn note_real_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_REALLY_PANICKED.store(true, Relaxed);
        report(panic);
    }));
}

/// What the drivers share.
pub struct Stage {
    pub plan: Plan,
    pub pool: Pool,
    pub books: Arc<Books>,
    pub steps: Count,
}

pub struct Round {
    seed: u64,
    rng: Rng,
    stage: Arc<Stage>,
    tally: Arc<Mutex<Tally>>,
    subscription: Option<Events>,
    last: Stats,
    is_playing: bool,
}

impl Round {
    pub fn new(seed: u64) -> Self {
        Self::with(seed, Listener::Subscriber)
    }

    /// A round whose memory is watched. A subscription with no bound would keep the room of its largest bout.
    pub fn veteran(seed: u64) -> Self {
        Self::with(seed, Listener::Observer)
    }

    fn with(seed: u64, second_listener: Listener) -> Self {
        let mut rng = Rng::with_seed(seed);
        let plan = Plan::new(seed, &mut rng, [Listener::Observer, second_listener]);
        let (books, tally) = (Arc::<Books>::default(), Arc::default());
        let pool = plan.build(&mut rng, &books, &tally);
        books.pool.get_or_init(|| pool.downgrade());
        let subscription = (plan.listener == Listener::Subscriber).then(|| either!(pool, subscribe(usize::MAX)));
        let (last, steps) = (pool.stats(), Count::default());
        Self {
            seed,
            rng,
            stage: Arc::new(Stage { plan, pool, books, steps }),
            tally,
            subscription,
            last,
            is_playing: false,
        }
    }

    /// One bout that leaves the pool running. Gives how many tasks ran.
    pub fn play(&mut self) -> u64 {
        self.bout(false)
    }

    /// One bout with a shutdown somewhere in it.
    pub fn play_to_the_end(mut self) -> (u64, Stats) {
        (self.bout(true), self.last.clone())
    }

    fn bout(&mut self, is_last: bool) -> u64 {
        self.is_playing = true;
        let stage = self.stage.clone();
        let (pool, books) = (&stage.pool, &stage.books);
        books.factory_is_failing.store(true, Relaxed);
        let leftovers = self.drive(is_last);
        books.factory_is_failing.store(false, Relaxed);

        leftovers.iter().for_each(Leftovers::cancel_endless_work);
        drop(std::mem::take(&mut *books.kept.lock().unwrap()));
        if is_last {
            either!(pool, await_termination(GUARD)).unwrap();
        } else {
            eventually("every delayed task has fallen due", || pool.stats().scheduled.unwrap_or(0) == 0);
            either!(pool, wait_idle(GUARD)).unwrap();
        }

        let stats = pool.stats();
        leftovers.into_iter().for_each(|leftovers| leftovers.audit(&stage.plan));
        std::mem::take(&mut *books.children.lock().unwrap()).iter().for_each(|child| child.audit_one_shot());
        assert_nothing_went_back(&self.last, &stats);
        assert_at_rest(&stats, books);
        if is_last {
            assert_terminated(&stats, books);
        }
        self.assert_events_agree(is_last);
        assert!(!HAS_REALLY_PANICKED.load(Relaxed), "another thread panicked");
        self.is_playing = false;
        stats.completed() - std::mem::replace(&mut self.last, stats).completed()
    }

    fn drive(&mut self, is_last: bool) -> Vec<Leftovers> {
        let (sender, finished) = mpsc::channel();
        let drivers = Vec::from_iter((0..self.rng.usize(1..=MOST_DRIVERS)).map(|index| {
            let shuts_down = is_last && (index == 0 || self.rng.bool());
            let (stage, rng, sender) = (self.stage.clone(), self.rng.fork(), sender.clone());
            thread::spawn(move || sender.send(Driver::new(&stage, rng).run(shuts_down)).unwrap())
        }));
        drop(sender);
        let (mut leftovers, mut steps) = (Vec::new(), self.stage.steps.get());
        loop {
            match finished.recv_timeout(GUARD) {
                Ok(more) => leftovers.push(more),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    let before = std::mem::replace(&mut steps, self.stage.steps.get());
                    assert!(steps > before, "a driver hangs");
                }
            }
        }
        drivers.into_iter().for_each(|driver| driver.join().expect("a driver failed"));
        leftovers
    }

    fn assert_events_agree(&mut self, has_terminated: bool) {
        if self.stage.plan.listener == Listener::Nobody {
            return;
        }
        let both = || {
            while let Some(event) = self.subscription.as_ref().and_then(Events::try_recv) {
                self.tally.lock().unwrap().add(&event);
            }
            let heard = self.tally.lock().unwrap().heard.clone();
            (heard, counted(&self.stage.pool.stats()))
        };
        // Until it terminates, the pool's idle workers may be retiring.
        if has_terminated || !holds_in_time(|| matches!(both(), (heard, counted) if heard == counted)) {
            let (heard, counted) = both();
            assert_eq!(heard, counted, "events on the left, counters on the right");
        }
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        if self.is_playing {
            eprintln!("{:?}\nreplay with GLASSPOOL_SEED={}", self.stage.plan, self.seed);
            // On another thread, in case the pool is deadlocked.
            let (stage, (sender, stats)) = (self.stage.clone(), mpsc::channel());
            thread::spawn(move || sender.send(stage.pool.stats()).is_ok());
            eprintln!("{:?}", stats.recv_timeout(GUARD));
        }
    }
}
