//! The waiting tasks that must be found again: those with a key or a limited name, those of maps and scopes, and all the
//! tasks of a pool that has tenants or deadlines, or is shedding load.
//!
//! Unless it is here only to be found, such a task needs a [`Turn`] to run: no other task of its key may have one, and its
//! name and its tenant must be under their running limits. It gets the turn only when a thread is there to run it, so a turn
//! never waits for a worker. Until then it stands behind its key, and once it is the *front* of its key, in the *line* for
//! its tenant, name and priority. The rules:
//!
//! 1. A key or a tenant is known exactly while it has a task here or a run, so it leaves nothing behind.
//! 2. As many of a name's lines as the limits have room for are *ready*. All other tasks here count as held in the
//!    [`Capacity`]. No task is marked as either, so a change of limit costs the same for any backlog.
//! 3. Every entry leaves with a permit, like one from a lane. If it has been withdrawn, it leaves as a tombstone: whoever
//!    withdrew it misses it here, and treats it as queued.

mod find;
mod forecast;
mod heaviest;
mod names;
mod runs;
pub(super) mod slots;
mod small_maps;
mod tenants;
mod usual;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use find::{Needs, Standing};
pub(crate) use heaviest::TenantLoad;
use names::{NameState, Names};
pub(crate) use runs::{Holder, Ran, Turn};
use runs::{Run, Runs};
use slots::{List, Order, Slots};
use small_maps::SmallMaps;
use tenants::Tenants;
pub(crate) use usual::Lengths;

use super::{Capacity, LANES, Taker};
use crate::clock::{Clock, Stamp};
use crate::task::{Attachments, Entry, Key, NameId, Offered, Permit, SlotId, Tenant, Ticket, Timeout};

#[derive(Default)]
pub(crate) struct Turns {
    slots: Slots,
    keys: SmallMaps<KeyState>,
    names: Names,
    tenants: Tenants,
    runs: Runs,
    /// The tasks that have a queue timeout, by their [`Entry::next_look`].
    by_look: BTreeSet<(Stamp, SlotId)>,
    /// For each priority, the task that goes next and its rank, as of the last `refresh_next`.
    pub(super) next: [Option<(Permit, SlotId)>; LANES],
    /// Whether runs are timed and charged to their tenants.
    is_measuring: bool,
    has_deadlines: bool,
    clock: Clock,
    pub(crate) queued_per_key: Option<usize>,
}

struct KeyState {
    /// `None` while the key has a run.
    front: Option<SlotId>,
    /// The tasks behind that, by priority. They keep their order all the same: eviction needs the lowest.
    behind: Option<Box<[List; LANES]>>,
    queued: usize,
}

/// # Settings
impl Turns {
    /// Sets a name's running limit and its limit on queued tasks.
    pub(crate) fn set_limits(&mut self, name: NameId, limits: (Option<usize>, Option<usize>), capacity: &Capacity) {
        let state = self.names.open(name);
        (state.running_limit, state.queued_limit) = limits;
        state.earlier_runs.retain(|_| limits != (None, None));
        self.names.recount(name, capacity);
    }

    /// For a name that has just got a limit: these workers run its tasks with no turn.
    pub(crate) fn count_earlier_runs(&mut self, name: NameId, workers: Vec<Arc<Taker>>, capacity: &Capacity) {
        self.names.open(name).earlier_runs = workers;
        self.names.recount(name, capacity);
    }

    /// `workers` is the most that the pool can have.
    pub(crate) fn set_tenant_limit(&mut self, limit: Option<usize>, workers: usize, capacity: &Capacity) {
        self.tenants.workers = workers;
        if std::mem::replace(&mut self.tenants.running_limit, limit) != limit {
            // A tenant with no run may start a task under any limit, and is counted again when it does.
            for ticket in Vec::from_iter(self.runs.distinct().map(|(_, run)| run.ticket)) {
                self.settle(ticket, capacity);
            }
        }
    }

    /// Forgets the earlier runs that are over. Says whether there were any, and whether any are left.
    pub(crate) fn review_earlier_runs(&mut self, capacity: &Capacity) -> (bool, bool) {
        let count = |names: &Names| names.iter().map(|(_, name)| name.earlier_runs.len()).sum::<usize>();
        let before = count(&self.names);
        for name in (0..self.names.iter().count()).map(NameId::from_index).filter(|_| before > 0) {
            self.names.open(name).earlier_runs.retain(|worker| worker.shows(name));
            self.names.recount(name, capacity);
        }
        (count(&self.names) < before, count(&self.names) > 0)
    }

    /// For `shutdown_now`. No task becomes ready any more.
    pub(crate) fn close(&mut self) {
        self.names.is_closed = true;
    }
}

/// # A task's way through
impl Turns {
    #[inline]
    pub(crate) fn next_id(&self) -> SlotId {
        self.slots.next_id()
    }

    /// Comes before `insert`, for a task that has a tenant.
    #[inline]
    pub(crate) fn open_account(&mut self, tenant: &Tenant) {
        self.tenants.open(tenant);
    }

    /// In place of `insert`, for a task that has been cancelled meanwhile.
    pub(crate) fn close_account(&mut self, ticket: Ticket, capacity: &Capacity) {
        self.names.open(ticket.name);
        self.settle(ticket, capacity);
    }

    /// Adds an entry that has a permit. `is_adopted` if it comes from a lane, and so may be older than others here.
    #[inline(always)]
    pub(crate) fn insert(&mut self, offered: &mut Offered, ticket: Ticket, is_adopted: bool, capacity: &Capacity) {
        let entry = offered.entry();
        let (lane, look, rank) = (entry.tag.lane(), entry.first_look(), entry.tag.permit());
        let id = self.slots.insert(offered, ticket);
        if look != Stamp::NEVER {
            self.by_look.insert((look, id));
        }
        let name = self.names.open(ticket.name);
        name.queued += 1;
        let level = &mut name.levels[lane];
        let last_adopted = is_adopted.then(|| level.last_adopted.replace(id));
        let hint = |list: &List| last_adopted.and_then(|last| last.or(list.first));
        let (by_age, in_line) = (hint(&level.by_age), hint(&level.line.tasks));
        self.slots.link(&mut level.by_age, id, (Order::Age, rank), by_age);
        self.tenants.count_arrival(ticket.tenant);

        let new = || KeyState { front: Some(id), behind: None, queued: 0 };
        let mut of_key = ticket.key.map(|key| self.keys.get_or_insert_with(key, new));
        of_key.iter_mut().for_each(|of_key| of_key.queued += 1);
        match of_key.filter(|of_key| of_key.front != Some(id)) {
            Some(of_key) => {
                self.slots.link(&mut of_key.behind.get_or_insert_default()[lane], id, (Order::Line, rank), None);
            }
            None => self.join_line(id, ticket, (lane, rank), in_line),
        }
        self.settle(ticket, capacity);
    }

    #[inline(always)]
    fn join_line(&mut self, id: SlotId, ticket: Ticket, (lane, rank): (usize, Permit), hint: Option<SlotId>) {
        let name = self.names.get_mut(ticket.name);
        name.levels[lane].in_line += 1;
        name.eligible += usize::from(ticket.tenant.is_none());
        let line = match ticket.tenant {
            Some(tenant) => self.tenants.line(tenant, ticket.name, lane),
            None => {
                self.tenants.line_up_one_of_the_rest(lane);
                &mut name.levels[lane].line
            }
        };
        line.len += 1;
        self.slots.link(&mut line.tasks, id, (Order::Line, rank), hint);
    }

    /// False for a task that is here only so that it can be found, as those of maps and scopes are.
    #[inline(always)]
    pub(super) fn needs_turn(&mut self, id: SlotId) -> bool {
        self.is_measuring || {
            let Ticket { name, key, .. } = self.slots.get(id).ticket();
            let name = self.names.get_mut(name);
            key.is_some() || name.running_limit.or(name.queued_limit).is_some()
        }
    }

    /// Comes before `start`, for the task that is `next` at this priority.
    #[inline(always)]
    pub(super) fn note_next(&mut self, lane: usize, id: SlotId) {
        if self.is_measuring {
            self.tenants.move_present(lane, self.slots.get(id).ticket().tenant);
        }
    }

    /// Takes a task out of its line, and leaves its turn in `turn`.
    #[inline(always)]
    pub(crate) fn start(&mut self, id: SlotId, holder: Holder, turn: &mut Option<Turn>, capacity: &Capacity) -> Entry {
        let slot = self.slots.get(id);
        let (ticket, lane) = (slot.ticket(), slot.entry.tag.lane());
        let name = self.names.get_mut(ticket.name);
        if name.running_limit.is_some() {
            name.passed_over = name.due_lane().1;
        }
        self.unlist(id);
        if self.has_deadlines {
            self.expire_if_too_late(id);
        }
        *turn = Some(self.begin_run(ticket, lane, holder, capacity));
        self.slots.remove(id)
    }

    /// Its name's runs may have become longer since it was accepted.
    #[inline(never)]
    fn expire_if_too_late(&mut self, id: SlotId) {
        let (name, now) = (self.slots.get(id).entry.name(), self.clock.now());
        let (earliest_end, entry) =
            (now.plus(self.names.get_mut(name).usual.lengths(now).shortest), &mut self.slots.get(id).entry);
        if earliest_end > entry.with_attachments(Attachments::deadline) {
            entry.timeouts.queue = Timeout::new(Duration::ZERO);
        }
    }

    /// For a task that is `Ready`, and starts without waiting here. `note_holder` must follow.
    pub(crate) fn give_turn(&mut self, entry: &Entry, capacity: &Capacity) -> Turn {
        let ticket = entry.ticket();
        self.names.open(ticket.name);
        entry.attachments.tenant().inspect(|tenant| self.open_account(tenant));
        if let Some(key) = ticket.key {
            self.keys.get_or_insert_with(key, || KeyState { front: None, behind: None, queued: 0 });
        }
        self.begin_run(ticket, entry.tag.lane(), Holder::Unknown, capacity)
    }

    #[inline(always)]
    fn begin_run(&mut self, ticket: Ticket, lane: usize, holder: Holder, capacity: &Capacity) -> Turn {
        let name = self.names.get_mut(ticket.name);
        name.running += 1;
        let charge = self.is_measuring.then(|| self.tenants.charge(ticket.tenant, lane, name, self.runs.len() + 1));
        self.settle(ticket, capacity);
        self.runs.insert(Run { ticket, lane, holder, charge, has_place: true })
    }

    pub(crate) fn note_holder(&mut self, turn: Turn, holder: Holder) {
        self.runs.get_mut(turn).holder = holder;
    }

    /// Gives its ticket, and whether a task has become ready. `ran` is `None` if the task did not run after all.
    #[inline(always)]
    pub(crate) fn end_turn(&mut self, turn: Turn, ran: Option<Ran>, capacity: &Capacity) -> (Ticket, bool) {
        let before = self.names.ready;
        let ticket = self.leave_place(turn, ran);
        self.runs.remove(turn);
        self.pass_key_on(ticket, capacity);
        (ticket, self.names.ready > before)
    }

    /// Stops counting a run under the running limits. It keeps its key.
    pub(crate) fn give_up_place(&mut self, turn: Turn, capacity: &Capacity) {
        let ticket = self.leave_place(turn, None);
        self.settle(ticket, capacity);
    }

    /// `settle` must follow, for the ticket that it gives.
    #[inline(always)]
    fn leave_place(&mut self, turn: Turn, ran: Option<Ran>) -> Ticket {
        let run = self.runs.get_mut(turn);
        let has_place = std::mem::take(&mut run.has_place);
        let name = self.names.get_mut(run.ticket.name);
        name.running -= usize::from(has_place);
        if let Some(charge) = run.charge.take() {
            ran.inspect(|&ran| name.usual.record(ran));
            self.tenants.correct(run.ticket.tenant, run.lane, charge, ran.map(|ran| ran.nanos));
            // That may have changed which tenant goes next.
            self.names.changed |= 1 << run.lane;
        }
        run.ticket
    }

    /// Takes out a task that will not run, or needs no turn. `None` if it has left.
    pub(crate) fn remove(&mut self, id: SlotId, capacity: &Capacity) -> Option<Entry> {
        let (ticket, was_front) = (self.slots.find(id)?.ticket(), self.unlist(id));
        self.pass_key_on(Ticket { key: ticket.key.filter(|_| was_front), ..ticket }, capacity);
        Some(self.slots.remove(id))
    }

    /// Takes a task out of all but its slot. True if it stood in its line. `settle` must follow.
    #[inline(always)]
    fn unlist(&mut self, id: SlotId) -> bool {
        let slot = self.slots.get(id);
        let (ticket, lane, look, links) = (slot.ticket(), slot.entry.tag.lane(), slot.entry.first_look(), slot.links);
        if look != Stamp::NEVER && !self.by_look.remove(&(look, id)) {
            self.by_look.remove(&(slot.entry.expires_at(), id));
        }
        let NameState { queued, eligible, levels, .. } = self.names.get_mut(ticket.name);
        let level = &mut levels[lane];
        *queued -= 1;
        self.slots.unlink(&mut level.by_age, links, Order::Age);
        self.tenants.count_departure(ticket.tenant);

        let behind = ticket.key.and_then(|key| self.keys.get_mut(key)).and_then(|of_key| {
            of_key.queued -= 1;
            let is_front = of_key.front.take_if(|front| *front == id).is_some();
            of_key.behind.as_mut().filter(|_| !is_front)
        });
        let is_in_line = behind.is_none();
        let list = match (behind, ticket.tenant) {
            (Some(behind), _) => &mut behind[lane],
            (None, Some(tenant)) => self.tenants.line(tenant, ticket.name, lane).shorten(),
            (None, None) => {
                self.tenants.the_rest_in_line[lane] -= 1;
                level.line.shorten()
            }
        };
        self.slots.unlink(list, links, Order::Line);
        level.in_line -= usize::from(is_in_line);
        *eligible -= usize::from(is_in_line && ticket.tenant.is_none());
        is_in_line
    }

    /// Moves the next task of the key to the end of its line, or forgets the key (rule 1). Settles both tickets.
    #[inline(always)]
    fn pass_key_on(&mut self, ticket: Ticket, capacity: &Capacity) {
        let (key, mut next_ticket) = (ticket.key.filter(|_| !self.names.is_closed), None);
        if let Some((key, of_key)) = key.and_then(|key| Some((key, self.keys.get_mut(key)?))) {
            let firsts = of_key.behind.iter().flat_map(|lists| lists.iter()).filter_map(|list| list.first);
            of_key.front = firsts.reduce(|one, other| self.slots.older(one, other));
            match of_key.front.zip(of_key.behind.as_mut()) {
                None => self.keys.remove(key),
                Some((next, behind)) => {
                    let slot = self.slots.get(next);
                    slot.since = capacity.next_permit();
                    let (other, lane, rank, links) = (slot.ticket(), slot.entry.tag.lane(), slot.since, slot.links);
                    self.slots.unlink(&mut behind[lane], links, Order::Line);
                    self.join_line(next, other, (lane, rank), None);
                    next_ticket = Some(other).filter(|other| *other != ticket);
                }
            }
        }
        // The task that has left goes first, or its name would count more tasks than it has.
        for ticket in [Some(ticket), next_ticket].into_iter().flatten() {
            self.settle(ticket, capacity);
        }
    }

    /// Rules 1 and 2. Call after anything about a name or a tenant has changed.
    #[inline(always)]
    fn settle(&mut self, ticket: Ticket, capacity: &Capacity) {
        if let Some(tenant) = ticket.tenant {
            let others = self.tenants.renew_bids(tenant, &mut self.names, &self.slots) & !(1 << ticket.name.index());
            names::bits(others).for_each(|name| self.names.recount(NameId::from_index(name), capacity));
        }
        self.names.recount(ticket.name, capacity);
    }

    /// Brings `next` up to date, and tells `show` of each priority at which it may have changed.
    #[inline(always)]
    pub(super) fn refresh_next(&mut self, mut show: impl FnMut(usize, Option<Permit>)) {
        for lane in names::bits(std::mem::take(&mut self.names.changed)) {
            let best = self.names.best_bid(lane, self.tenants.service_of_the_rest(lane), &self.slots);
            self.next[lane] = best.map(|bid| (bid.rank, bid.task));
            show(lane, best.map(|bid| bid.rank));
        }
    }

    /// Has the next `refresh_next` show every priority.
    pub(super) fn touch(&mut self) {
        self.names.changed = (1 << LANES) - 1;
    }

    /// A task that is due for a look, which is then filed under its next. Otherwise, when one will be.
    pub(super) fn next_due(&mut self, now: Stamp) -> Result<SlotId, Stamp> {
        let &(at, id) = self.by_look.first().ok_or(Stamp::NEVER)?;
        if at > now {
            return Err(at);
        }
        self.by_look.pop_first();
        self.by_look.insert((self.slots.get(id).entry.expires_at(), id));
        Ok(id)
    }

    pub(crate) fn count_refusal(&mut self, tenant: &Tenant) {
        self.tenants.heaviest.count_arrival(tenant, true);
    }

    /// The tenants that have sent the most tasks or used the most time since the last call.
    pub(crate) fn take_heaviest(&mut self) -> Vec<TenantLoad> {
        self.tenants.heaviest.take()
    }

    /// The tenant of each worker's outermost run, where it has one.
    pub(crate) fn tenants_by_worker(&self) -> Vec<(u64, Tenant)> {
        let of_worker = |run: &Run| match run.holder {
            Holder::Worker(number) => Some((number, *self.tenants.name_of(run.ticket.tenant?)?)),
            _ => None,
        };
        self.runs.distinct().filter_map(|(_, run)| of_worker(run)).collect()
    }

    #[inline]
    fn of_key(&self, key: Option<Key>) -> Option<&KeyState> {
        self.keys.get(key?)
    }
}
