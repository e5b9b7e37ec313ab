//! The pings of one executor: how long they wait, and which threads run them.

use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::Mutex;

use crate::host_thread::HostThread;
use crate::monitor::{now, pauses};

/// Past this many threads, the one that ran a ping longest ago is forgotten.
const THREADS_KEPT: usize = 1_024;
/// The monitor takes them four times a second, so only one that the OS has refused a thread lets them pile up.
const DELAYS_KEPT: usize = 64;

/// One ping is under way at a time, so none pile up in an executor that has stopped.
#[derive(Debug, Default)]
pub(crate) struct Pings(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    is_under_way: bool,
    /// When the first was sent of those that have not been answered.
    unanswered_since: Option<Duration>,
    dropped_in_a_row: u32,
    /// When each was sent and run, of those that the monitor has yet to take.
    answered: Vec<(Duration, Duration)>,
    /// With when each last ran one, in that order.
    threads: Vec<(Weak<HostThread>, Duration)>,
    /// How many different ones there have been.
    threads_met: usize,
}

/// A ping that is under way. Dropping it says that the executor will not run it.
#[derive(Debug)]
pub(crate) struct Ticket {
    /// `None` once it is answered.
    pings: Option<Arc<Pings>>,
    sender: ThreadId,
}

/// What the monitor reads in a tick. The times leave out a pause of the process.
pub(super) struct Delays {
    pub(super) answered: Vec<Duration>,
    pub(super) unanswered: Duration,
    pub(super) dropped: u32,
}

impl Pings {
    /// `None` while the last is still under way.
    pub(crate) fn begin(self: &Arc<Self>) -> Option<Ticket> {
        let mut state = self.0.lock();
        if std::mem::replace(&mut state.is_under_way, true) {
            return None;
        }
        state.unanswered_since.get_or_insert_with(now);
        Some(Ticket { pings: Some(self.clone()), sender: thread::current().id() })
    }

    /// Notes that this thread is one of the executor's.
    pub(crate) fn meet_this_thread(&self) {
        let Some(this) = HostThread::this() else { return };
        let state = &mut *self.0.lock();
        match state.threads.iter().rposition(|(known, _)| known.ptr_eq(&this)) {
            Some(place) => drop(state.threads.remove(place)),
            None => {
                state.threads.retain(|(known, _)| known.strong_count() > 0);
                state.threads.drain(..(state.threads.len() + 1).saturating_sub(THREADS_KEPT));
                state.threads_met += 1;
            }
        }
        state.threads.push((this, now()));
    }

    pub(crate) fn threads_met(&self) -> usize {
        self.0.lock().threads_met
    }

    pub(crate) fn dropped_in_a_row(&self) -> u32 {
        self.0.lock().dropped_in_a_row
    }

    /// Whether it drops pings and has no thread left that ever ran one, as an executor does that has ended.
    pub(crate) fn seems_ended(&self) -> bool {
        let state = self.0.lock();
        state.dropped_in_a_row > 0 && state.threads.iter().all(|(thread, _)| thread.strong_count() == 0)
    }

    /// Counts no ping that was dropped so far, and no wait for those.
    pub(crate) fn forgive(&self) {
        let state = &mut *self.0.lock();
        (state.dropped_in_a_row, state.unanswered_since) = (0, state.unanswered_since.filter(|_| state.is_under_way));
    }

    /// Those that are alive, with when each last ran a ping. The latest comes last.
    pub(super) fn threads(&self) -> Vec<(Arc<HostThread>, Duration)> {
        self.0.lock().threads.iter().filter_map(|(thread, at)| Some((thread.upgrade()?, *at))).collect()
    }

    pub(super) fn take_delays(&self, at: Duration) -> Delays {
        let seems_ended = self.seems_ended();
        let mut state = self.0.lock();
        Delays {
            answered: state.answered.drain(..).map(|(sent, run)| pauses::time_between(sent, run)).collect(),
            unanswered: (state.unanswered_since.filter(|_| !seems_ended))
                .map_or(Duration::ZERO, |since| pauses::time_between(since, at)),
            dropped: state.dropped_in_a_row,
        }
    }
}

impl Ticket {
    pub(crate) fn answer(mut self) {
        let Some(pings) = self.pings.take() else { return };
        // A full executor may have its caller run the ping.
        if thread::current().id() != self.sender {
            pings.meet_this_thread();
        }
        let state = &mut *pings.0.lock();
        let sent = state.unanswered_since.take().filter(|_| state.answered.len() < DELAYS_KEPT);
        state.answered.extend(sent.map(|sent| (sent, now())));
        (state.is_under_way, state.dropped_in_a_row) = (false, 0);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(pings) = self.pings.take() {
            let state = &mut *pings.0.lock();
            (state.is_under_way, state.dropped_in_a_row) = (false, state.dropped_in_a_row.saturating_add(1));
        }
    }
}
