//! Gates and probes, so that no test is ordered by a sleep.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use glasspool::Stats;

/// How long a test waits for something that must happen. It only ever guards against a hang. On a loaded machine, an
/// unoptimised monitor can take over 20 s to read the symbols for its first finding.
pub const GUARD: Duration = Duration::from_secs(60);

/// Polls until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "gave up waiting until {what}");
}

pub fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > GUARD {
            return false;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    true
}

/// Holds tasks until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    arrivals: usize,
    is_open: bool,
}

impl Gate {
    /// A task that waits here.
    pub fn task(&self) -> impl FnOnce() + Send + 'static + use<> {
        let gate = self.clone();
        move || gate.pass()
    }

    pub fn pass(&self) {
        self.change(|state| state.arrivals += 1);
        self.wait_until("the gate opened", |state| state.is_open);
    }

    pub fn open(&self) {
        self.change(|state| state.is_open = true);
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().arrivals
    }

    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        self.wait_until("enough tasks reached the gate", |state| state.arrivals >= count);
    }

    fn change(&self, change: impl FnOnce(&mut GateState)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    #[track_caller]
    fn wait_until(&self, what: &str, done: impl Fn(&GateState) -> bool) {
        let (state, changed) = &*self.0;
        let timed_out = changed.wait_timeout_while(state.lock().unwrap(), GUARD, |s| !done(s)).unwrap().1.timed_out();
        assert!(!timed_out, "gave up waiting until {what}");
    }
}

/// Panics without the panic hook's noise.
pub fn panic_quietly(message: &'static str) {
    std::panic::resume_unwind(Box::new(message));
}

/// At rest, every accepted task is queued, running or has one outcome.
#[track_caller]
pub fn assert_ledger_balances(stats: &Stats) {
    let unrun = stats.cancelled + stats.evicted + stats.expired + stats.drained;
    let in_flight = (stats.queued + stats.active_threads) as u64;
    assert_eq!(stats.accepted, in_flight + stats.completed() + unrun, "{stats:#?}");
}
