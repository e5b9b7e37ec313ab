//! Submitters who wait for room, in order of arrival.
//!
//! They stand in lines, and only the head of a line tries. It sets `wants_room` and then offers its task; whoever makes
//! room does so and then reads `wants_room`. Both are `SeqCst`, so the head finds the room or is woken. A head that leaves
//! wakes the next.
//!
//! Where tasks are tiny and cores are few, a thread that is woken for the first free place takes the worker's core, fills
//! that place and blocks again, for each task. So after a very short wait, the next thread first naps until the queue has
//! run empty. Nothing depends on that wake-up, since the nap is short and the rule above follows it.
//!
//! Each [`Obstacle`] has lines of its own, so that a submitter who is over a limit holds up nobody else. Threads and
//! futures stand apart too, or a thread could block behind a future that only it can poll. So do the feeders of scopes, for
//! which a thread may block.
//!
//! A tenant's share grows whenever any other's task leaves, and a forecast changes with time alone. So besides being woken
//! by its tenant's own tasks, the head of a tenant's line is woken at intervals, by the watchdog. That also wakes a submitter
//! whose task's deadline has passed, wherever it stands.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use crate::callback::PanicGuard;
use crate::clock::{Clock, Stamp};
use crate::queue::Obstacle;
use crate::sync::{AtomicBool, AtomicUsize, CachePadded, Mutex, Relaxed, SeqCst, Waiter};
use crate::task::{Key, NameId, Ticket};

/// The most waiters that are visited under one hold of the lock.
const BATCH: usize = 64;
const TENANTS_RETRY: Duration = Duration::from_millis(20);
/// A wait that is shorter than this was hardly more than the switch between two threads.
const SHORT_WAIT: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Thread,
    Future,
    /// A future that whoever wakes it polls.
    Feeder,
}

type Line = (Obstacle, Kind);

#[derive(Default)]
pub(crate) struct BlockedSubmitters {
    wants_room: CachePadded<AtomicBool>,
    /// Whether the first thread in the line for room naps.
    wants_empty_queue: CachePadded<AtomicBool>,
    /// How many wait on account of a name, a key or a tenant.
    over_a_limit: CachePadded<AtomicUsize>,
    lines: CachePadded<Mutex<Lines>>,
    clock: Clock,
}

#[derive(Default)]
struct Lines {
    /// By line and then by arrival. A waiter is taken out to be woken, and put back when it listens again.
    waiting: BTreeMap<(Line, u64), Option<Waiter>>,
    /// Those whose task has a deadline that has not been seen to pass.
    by_deadline: BTreeMap<(Stamp, u64), Line>,
    /// When the heads of the tenants' lines are next woken.
    tenants_retry_at: Stamp,
    last_id: u64,
    /// The sum of the stamps at which they began to wait, which spares a scrape a visit to each.
    began_nanos: u128,
    /// How long those who have left waited, in all.
    past_waits: Duration,
    was_last_wait_short: bool,
}

impl Lines {
    fn head(&mut self, line: Line) -> Option<(u64, &mut Option<Waiter>)> {
        self.waiting.range_mut((line, 0)..=(line, u64::MAX)).next().map(|((_, id), waiter)| (*id, waiter))
    }

    fn take_heads(&mut self, obstacle: Obstacle) -> [Option<Waiter>; 3] {
        [Kind::Thread, Kind::Future, Kind::Feeder].map(|kind| self.head((obstacle, kind))?.1.take())
    }
}

fn wake(waiters: impl IntoIterator<Item = Option<Waiter>>, guard: &PanicGuard) {
    for waiter in waiters.into_iter().flatten() {
        guard.call(|| waiter.wake());
    }
}

impl BlockedSubmitters {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, ..Self::default() }
    }

    #[inline]
    pub(crate) fn wants_room(&self) -> bool {
        self.wants_room.load(SeqCst)
    }

    /// Call after making room in the pool. Runs wakers.
    #[inline]
    pub(crate) fn offer_room(&self, guard: &PanicGuard) {
        if self.wants_room() && self.wants_room.swap(false, SeqCst) {
            let heads = self.lines.lock().take_heads(Obstacle::Full);
            wake(heads, guard);
        }
    }

    /// Call on finding the queue empty. Runs no user code.
    #[inline]
    pub(crate) fn end_nap(&self) {
        if self.wants_empty_queue.load(Relaxed) && self.wants_empty_queue.swap(false, Relaxed) {
            let head = self.lines.lock().head((Obstacle::Full, Kind::Thread)).and_then(|(_, waiter)| waiter.take());
            head.into_iter().for_each(Waiter::wake);
        }
    }

    #[inline]
    pub(crate) fn is_any_over_a_limit(&self) -> bool {
        self.over_a_limit.load(SeqCst) > 0
    }

    /// Call after a task with this ticket has started or ended. Runs wakers.
    pub(crate) fn offer_turn(&self, Ticket { name, key, tenant }: Ticket, guard: &PanicGuard) {
        if !self.is_any_over_a_limit() {
            return;
        }
        for obstacle in key.map(Obstacle::Key).into_iter().chain([Obstacle::Name(name)]) {
            let heads = self.lines.lock().take_heads(obstacle);
            wake(heads, guard);
        }
        self.wake_tenants(tenant, |other| other == tenant, guard);
    }

    /// Wakes the heads of the tenants' lines, from those of `first` on and for as long as they are `wanted`.
    fn wake_tenants(&self, first: Option<Key>, wanted: impl Fn(Option<Key>) -> bool, guard: &PanicGuard) {
        let mut from = ((Obstacle::Tenant(first, NameId::from_index(0), 0), Kind::Thread), 0);
        loop {
            let mut lines = self.lines.lock();
            let Some((&(line, _), waiter)) = lines.waiting.range_mut(from..).next() else { return };
            if !matches!(line.0, Obstacle::Tenant(tenant, ..) if wanted(tenant)) {
                return;
            }
            let head = waiter.take();
            drop(lines);
            wake([head], guard);
            from = (line, u64::MAX);
        }
    }

    /// Has everyone look at the pool's state and settings again.
    pub(crate) fn wake_all(&self, guard: &PanicGuard) {
        let mut after = Unbounded;
        loop {
            let mut lines = self.lines.lock();
            let batch = lines.waiting.range_mut((after, Unbounded)).take(BATCH);
            let (places, waiters): (Vec<_>, Vec<_>) = batch.map(|(place, waiter)| (*place, waiter.take())).unzip();
            drop(lines);
            wake(waiters, guard);
            let Some(&last) = places.get(BATCH - 1) else { return };
            after = Excluded(last);
        }
    }

    /// The watchdog's part. Gives the time of its next look. Runs wakers.
    pub(crate) fn wake_due(&self, now: Stamp, guard: &PanicGuard) -> Stamp {
        let mut lines = self.lines.lock();
        let overdue = |lines: &mut Lines| {
            let ((_, id), line) = lines.by_deadline.first_entry().filter(|first| first.key().0 <= now)?.remove_entry();
            Some(lines.waiting.get_mut(&(line, id))?.take())
        };
        let waiters = Vec::from_iter(std::iter::from_fn(|| overdue(&mut lines)).take(BATCH));
        let next_deadline = lines.by_deadline.first_key_value().map_or(Stamp::NEVER, |((at, _), _)| *at);
        // The lines of tenants come last.
        let has_tenants = matches!(lines.waiting.last_key_value(), Some((((Obstacle::Tenant(..), _), _), _)));
        let is_retry_due = has_tenants && lines.tenants_retry_at <= now;
        if is_retry_due {
            lines.tenants_retry_at = now.plus(TENANTS_RETRY);
        }
        let next = next_deadline.min(if has_tenants { lines.tenants_retry_at } else { Stamp::NEVER });
        drop(lines);
        wake(waiters, guard);
        if is_retry_due {
            self.wake_tenants(None, |_| true, guard);
        }
        next
    }

    /// The line in which earlier waiters of this kind stand that a new one, for a task with this ticket and
    /// priority, must not overtake.
    pub(crate) fn line_with(&self, kind: Kind, task: Option<(Ticket, usize)>) -> Option<Obstacle> {
        let mut lines = self.lines.lock();
        let of_task = |(Ticket { name, key, tenant }, lane)| {
            key.map(Obstacle::Key).into_iter().chain([Obstacle::Name(name), Obstacle::Tenant(tenant, name, lane)])
        };
        [Obstacle::Full]
            .into_iter()
            .chain(task.into_iter().flat_map(of_task))
            .find(|&it| lines.head((it, kind)).is_some())
    }

    /// How many wait now, and how long all have waited so far.
    pub(crate) fn read(&self) -> (usize, Duration) {
        let lines = self.lines.lock();
        let nanos = (u128::from(self.clock.now().0) * lines.waiting.len() as u128).saturating_sub(lines.began_nanos);
        let current = Duration::new((nanos / 1_000_000_000) as u64, (nanos % 1_000_000_000) as u32);
        (lines.waiting.len(), lines.past_waits + current)
    }

    /// `deadline` is that of the task.
    pub(crate) fn join<'a>(&'a self, line: Line, deadline: Stamp, guard: &'a PanicGuard) -> Submitter<'a> {
        let mut lines = self.lines.lock();
        lines.last_id += 1;
        let submitter = Submitter { all: self, guard, line, id: lines.last_id, since: self.clock.now(), deadline };
        lines.began_nanos += u128::from(submitter.since.0);
        submitter.enter_line(&mut lines);
        submitter
    }
}

/// A place in a line, given up on drop.
pub(crate) struct Submitter<'a> {
    all: &'a BlockedSubmitters,
    guard: &'a PanicGuard,
    line: Line,
    id: u64,
    since: Stamp,
    deadline: Stamp,
}

impl Submitter<'_> {
    /// When the watchdog must look on its account.
    pub(crate) fn next_look(&self) -> Stamp {
        let is_of_tenant = matches!(self.line.0, Obstacle::Tenant(..));
        self.deadline.min(if is_of_tenant { self.all.clock.now().plus(TENANTS_RETRY) } else { Stamp::NEVER })
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline != Stamp::NEVER && self.deadline <= self.all.clock.now()
    }

    /// Has `waiter` woken when it is worth trying again. True if this is the head of its line, and should try now.
    pub(crate) fn listen(&self, waiter: Waiter) -> bool {
        let mut lines = self.all.lines.lock();
        let is_head = lines.head(self.line).is_some_and(|(id, _)| id == self.id);
        let replaced = lines.waiting.insert((self.line, self.id), Some(waiter));
        drop(lines);
        drop(replaced);
        if is_head && self.line.0 == Obstacle::Full {
            self.all.wants_room.store(true, SeqCst);
        }
        is_head
    }

    /// Has this thread woken when the queue has run empty, if it is the head of its line and a nap is likely to pay.
    pub(crate) fn prepare_to_nap(&self) -> bool {
        let (waiter, mut lines) = (Waiter::this_thread(), self.all.lines.lock());
        let would_pay = lines.was_last_wait_short && self.line.0 == Obstacle::Full;
        let Some((_, own)) = lines.head(self.line).filter(|&(id, _)| would_pay && id == self.id) else { return false };
        *own = Some(waiter);
        self.all.wants_empty_queue.store(true, Relaxed);
        true
    }

    /// False if it has been woken since `listen`.
    pub(crate) fn is_listening(&self) -> bool {
        self.all.lines.lock().waiting[&(self.line, self.id)].is_some()
    }

    /// Moves to the line for `obstacle`, keeping its time of arrival. True if it moved, and so must `listen` and try again.
    pub(crate) fn move_behind(&mut self, obstacle: Obstacle) -> bool {
        let line = (obstacle, self.line.1);
        if line == self.line {
            return false;
        }
        let mut lines = self.all.lines.lock();
        let [own, next] = self.leave_line(&mut lines);
        self.line = line;
        self.enter_line(&mut lines);
        drop(lines);
        drop(own);
        wake([next], self.guard);
        true
    }

    fn enter_line(&self, lines: &mut Lines) {
        lines.waiting.insert((self.line, self.id), None);
        if self.deadline != Stamp::NEVER {
            lines.by_deadline.insert((self.deadline, self.id), self.line);
        }
        if self.line.0 != Obstacle::Full {
            self.all.over_a_limit.fetch_add(1, SeqCst);
        }
    }

    /// Gives its own waiter, to drop, and the new head's, to wake.
    fn leave_line(&self, lines: &mut Lines) -> [Option<Waiter>; 2] {
        if self.line.0 != Obstacle::Full {
            self.all.over_a_limit.fetch_sub(1, SeqCst);
        }
        lines.by_deadline.remove(&(self.deadline, self.id));
        let own = lines.waiting.remove(&(self.line, self.id)).flatten();
        let next = lines.head(self.line).filter(|(id, _)| *id > self.id).and_then(|(_, waiter)| waiter.take());
        [own, next]
    }
}

impl Drop for Submitter<'_> {
    fn drop(&mut self) {
        let mut lines = self.all.lines.lock();
        let [own, next] = self.leave_line(&mut lines);
        lines.began_nanos -= u128::from(self.since.0);
        let waited = self.all.clock.now().since(self.since);
        (lines.past_waits, lines.was_last_wait_short) = (lines.past_waits + waited, waited < SHORT_WAIT);
        drop(lines);
        wake([next], self.guard);
        drop(own);
    }
}
