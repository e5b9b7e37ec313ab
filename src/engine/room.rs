//! Submitters who wait for room, in order of arrival.
//!
//! Only the head of a line tries. It sets `wanted` and then offers its task; whoever makes room does so and then reads
//! `wanted`. Both are `SeqCst`, so the head finds the room or is woken. A head that leaves wakes the next.
//!
//! Threads and futures have a line each, or a thread could block behind a future that only it can poll.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Core, Refused};
use crate::callback::Shield;
use crate::clock::{Clock, Stamp};
use crate::label::RejectReason;
use crate::sync::{AtomicBool, CachePadded, Deadline, Mutex, SeqCst, Waiter, spin_until, until_woken};
use crate::task::Entry;

#[derive(Default)]
pub(super) struct Room {
    wanted: CachePadded<AtomicBool>,
    lines: CachePadded<Mutex<Lines>>,
}

#[derive(Clone, Copy)]
enum Line {
    Threads,
    Futures,
}

#[derive(Default)]
struct Lines {
    waiting: [BTreeMap<u64, Waiting>; 2],
    last_id: u64,
    /// By those who have left.
    waited: Duration,
}

struct Waiting {
    since: Stamp,
    waiter: Option<Waiter>,
}

fn take_head(line: &mut BTreeMap<u64, Waiting>) -> Option<Waiter> {
    line.first_entry()?.get_mut().waiter.take()
}

fn wake(waiters: impl IntoIterator<Item = Option<Waiter>>, shield: &Shield) {
    for waiter in waiters.into_iter().flatten() {
        shield.call(|| waiter.wake());
    }
}

impl Room {
    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.wanted.load(SeqCst)
    }

    /// Call after making room. Runs wakers.
    #[inline]
    pub(super) fn wake_heads(&self, shield: &Shield) {
        if self.is_wanted() && self.wanted.swap(false, SeqCst) {
            let heads = self.lines.lock().waiting.each_mut().map(take_head);
            wake(heads, shield);
        }
    }

    pub(super) fn wake_all(&self, shield: &Shield) {
        let mut lines = self.lines.lock();
        let all: Vec<_> = lines.waiting.iter_mut().flatten().map(|(_, waiting)| waiting.waiter.take()).collect();
        drop(lines);
        wake(all, shield);
    }

    /// How many wait now, and how long all have waited so far.
    pub(super) fn read(&self, clock: &Clock) -> (usize, Duration) {
        let lines = self.lines.lock();
        let waits = || lines.waiting.iter().flatten().map(|(_, waiting)| clock.since(waiting.since));
        (waits().count(), lines.waited + waits().sum::<Duration>())
    }
}

/// A place in a line, given up on drop.
struct Place<'a> {
    core: &'a Core,
    line: Line,
    id: u64,
}

impl<'a> Place<'a> {
    fn join(core: &'a Core, line: Line) -> Self {
        let mut lines = core.room.lines.lock();
        lines.last_id += 1;
        let id = lines.last_id;
        lines.waiting[line as usize].insert(id, Waiting { since: core.clock.now(), waiter: None });
        Self { core, line, id }
    }

    /// Has `waiter` woken when it is worth trying again. True if it is this place's turn to try now.
    fn listen(&self, waiter: Waiter) -> bool {
        let mut lines = self.core.room.lines.lock();
        let line = &mut lines.waiting[self.line as usize];
        let is_head = line.keys().next() == Some(&self.id);
        let replaced = line.get_mut(&self.id).and_then(|waiting| waiting.waiter.replace(waiter));
        drop(lines);
        drop(replaced);
        if is_head {
            self.core.room.wanted.store(true, SeqCst);
        }
        is_head || !self.core.ctl.load().is_running()
    }

    fn is_listening(&self) -> bool {
        self.core.room.lines.lock().waiting[self.line as usize][&self.id].waiter.is_some()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut lines = self.core.room.lines.lock();
        let line = &mut lines.waiting[self.line as usize];
        let was_head = line.keys().next() == Some(&self.id);
        let left = line.remove(&self.id);
        let next = if was_head { take_head(line) } else { None };
        lines.waited += left.as_ref().map_or(Duration::ZERO, |waiting| self.core.clock.since(waiting.since));
        drop(lines);
        wake([next], &self.core.shield);
    }
}

/// Offers the task once. `Err` is a full pool, and `Ok` any other answer.
fn try_offer(core: &Core, entry: Entry) -> Result<Result<(), Refused>, Entry> {
    match core.offer(entry) {
        Err(Refused { entry, reason: RejectReason::Saturated }) => Err(entry),
        answer => Ok(answer),
    }
}

impl Core {
    /// Offers a task again for a few microseconds, which is less than parking costs.
    pub(crate) fn offer_spinning(&self, entry: Entry) -> Result<(), Refused> {
        let mut progress = Some(Err(entry));
        spin_until(|| {
            progress = progress.take().map(|state| state.or_else(|entry| try_offer(self, entry)));
            matches!(progress, Some(Ok(_)))
        });
        let saturated = |entry| Err(Refused { entry, reason: RejectReason::Saturated });
        progress.expect("put back after each try").unwrap_or_else(saturated)
    }

    /// Blocks until the task is taken or the deadline passes. The deadline is asked for after each wake-up.
    pub(crate) fn offer_blocking(&self, mut entry: Entry, deadline: impl Fn() -> Deadline) -> Result<(), Refused> {
        let place = Place::join(self, Line::Threads);
        loop {
            if place.listen(Waiter::this_thread()) {
                match try_offer(self, entry) {
                    Ok(answer) => return answer,
                    Err(back) => entry = back,
                }
            }
            let deadline = deadline();
            if deadline.has_passed() {
                return Err(Refused { entry, reason: RejectReason::Saturated });
            }
            // The offer may have parked too, and used up the wake-up.
            if place.is_listening() {
                deadline.park();
            }
        }
    }

    pub(crate) async fn offer_when_room(&self, mut entry: Entry) -> Result<(), Refused> {
        if self.room.lines.lock().waiting[Line::Futures as usize].is_empty() {
            match try_offer(self, entry) {
                Ok(answer) => return answer,
                Err(back) => entry = back,
            }
        }
        let place = Place::join(self, Line::Futures);
        self.note_refusal(RejectReason::Saturated);
        loop {
            if place.listen(Waiter::this_future().await) {
                match try_offer(self, entry) {
                    Ok(answer) => return answer,
                    Err(back) => entry = back,
                }
            }
            until_woken().await;
        }
    }
}
