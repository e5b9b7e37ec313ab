//! Sharing the workers' time among tenants, by start-time fair queueing. Each priority is shared by itself.
//!
//! A tenant's *service* is the worker time that it has had, and the tenant with the least goes next. The rules:
//!
//! 1. A run is charged its usual length when it starts, so that one tenant cannot take every worker before its first run
//!    ends. The charge is corrected when it does.
//! 2. The *present* is the service of the tenant that went last. No tenant counts as having had less, so being away or
//!    held earns no credit.
//! 3. A newcomer's first run also moves the present on by its share. Otherwise a stream of newcomers would keep the present
//!    still, and a tenant that is ahead of it would never go again.
//! 4. The tasks that have no tenant are one more tenant, *the rest*, to which the running limit does not apply.

use smallvec::SmallVec;

use super::heaviest::Heaviest;
use super::names::{Bid, Line, NameState, Names};
use super::slots::Slots;
use super::small_maps::SmallMaps;
use crate::queue::{LANES, PassedOver};
use crate::task::{Key, NameId, Tenant};

/// A smaller correction waits for the tenant's next start, which spares renewing its bids.
const SMALL_CORRECTION_NANOS: u64 = 20_000;
/// How many of a tenant's latest runs its averages reflect.
const AVERAGED: u64 = 8;

#[derive(Default)]
pub(super) struct Tenants {
    accounts: SmallMaps<Box<Account>>,
    count: usize,
    the_rest: Usage,
    pub(super) the_rest_in_line: [usize; LANES],
    /// How many waiting tasks have a tenant.
    queued: usize,
    present: [u64; LANES],
    pub(super) running_limit: Option<usize>,
    /// How many workers the pool can have.
    pub(super) workers: usize,
    /// Whether the pool has ever been offered a task with a tenant.
    pub(super) are_in_use: bool,
    pub(super) heaviest: Heaviest,
}

pub(super) struct Account {
    tenant: Tenant,
    pub(super) queued: usize,
    pub(super) usage: Usage,
    pub(super) lines: SmallVec<[TenantLine; 1]>,
    /// The queue's own fairness cannot see a priority that the running limit passes over.
    passed_over: PassedOver,
}

#[derive(Default)]
pub(super) struct Usage {
    pub(super) running: usize,
    /// The average of its runs, once one has ended.
    pub(super) usual_nanos: Option<u64>,
    pub(super) shares: [Share; LANES],
}

/// What a tenant has had at one priority.
#[derive(Default)]
pub(super) struct Share {
    service: u64,
    correction: i64,
    running: u32,
    /// How many workers it has been getting, while it has had to wait for them.
    pub(super) workers: Option<f32>,
}

pub(super) struct TenantLine {
    pub(super) name: NameId,
    pub(super) lane: usize,
    pub(super) line: Line,
    /// What its name has been told of it.
    pub(super) bid: Option<Bid>,
    eligible: usize,
}

impl Account {
    /// Whether it has a line at each priority, among those that are `wanted`.
    fn is_waiting(&self, wanted: impl Fn(&TenantLine) -> bool) -> [bool; LANES] {
        std::array::from_fn(|lane| self.lines.iter().any(|own| own.lane == lane && own.line.len > 0 && wanted(own)))
    }

    pub(super) fn in_line(&self) -> usize {
        self.lines.iter().map(|own| own.line.len).sum()
    }
}

impl Tenants {
    #[inline]
    pub(super) fn open(&mut self, tenant: &Tenant) {
        self.accounts.get_or_insert_with(tenant.key, || {
            self.count += 1;
            Box::new(Account {
                tenant: *tenant,
                queued: 0,
                usage: Usage::default(),
                lines: SmallVec::new(),
                passed_over: PassedOver::default(),
            })
        });
    }

    #[inline]
    pub(super) fn get(&self, tenant: Option<Key>) -> Option<&Account> {
        self.accounts.get(tenant?).map(|account| &**account)
    }

    pub(super) fn name_of(&self, tenant: Key) -> Option<&Tenant> {
        Some(&self.accounts.get(tenant)?.tenant)
    }

    /// `None` for a tenant that has no task here and no run.
    pub(super) fn usage(&self, tenant: Option<Key>) -> Option<&Usage> {
        tenant.map_or(Some(&self.the_rest), |_| self.get(tenant).map(|account| &account.usage))
    }

    /// How many more tasks of a tenant may run.
    #[inline]
    pub(super) fn room(&self, tenant: Option<Key>) -> usize {
        let limit = self.running_limit.filter(|_| tenant.is_some());
        limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.get(tenant).map_or(0, |it| it.usage.running)))
    }

    /// `in_all` is how many tasks wait, with a tenant or without.
    #[inline]
    pub(super) fn queued_by(&self, tenant: Option<Key>, in_all: usize) -> usize {
        tenant.map_or(in_all - self.queued, |_| self.get(tenant).map_or(0, |account| account.queued))
    }

    #[inline(always)]
    pub(super) fn count_arrival(&mut self, tenant: Option<Key>) {
        if let Some(account) = tenant.and_then(|tenant| self.accounts.get_mut(tenant)) {
            (account.queued, self.queued) = (account.queued + 1, self.queued + 1);
            self.heaviest.count_arrival(&account.tenant, false);
        }
    }

    #[inline(always)]
    pub(super) fn count_departure(&mut self, tenant: Option<Key>) {
        if let Some(account) = tenant.and_then(|tenant| self.accounts.get_mut(tenant)) {
            (account.queued, self.queued) = (account.queued - 1, self.queued - 1);
        }
    }

    /// `renew_bids` must follow a change to it.
    #[inline]
    pub(super) fn line(&mut self, tenant: Key, name: NameId, lane: usize) -> &mut Line {
        let lines = &mut self.accounts.get_mut(tenant).expect("it has a task").lines;
        let place = lines.iter().position(|own| (own.name, own.lane) == (name, lane)).unwrap_or(lines.len());
        if place == lines.len() {
            lines.push(TenantLine { name, lane, line: Line::default(), bid: None, eligible: 0 });
        }
        &mut lines[place].line
    }

    #[inline(always)]
    pub(super) fn service_of_the_rest(&self, lane: usize) -> u64 {
        self.the_rest.shares[lane].service
    }

    /// Like any tenant, they start from the present, and keep no debt once they are idle.
    #[inline(always)]
    pub(super) fn line_up_one_of_the_rest(&mut self, lane: usize) {
        if self.the_rest_in_line[lane] == 0 {
            let share = &mut self.the_rest.shares[lane];
            share.service = self.present[lane].max(if share.running > 0 { share.service } else { 0 });
        }
        self.the_rest_in_line[lane] += 1;
    }

    /// Rule 2, for the tenant that goes next.
    pub(super) fn move_present(&mut self, lane: usize, tenant: Option<Key>) {
        let service = self.usage(tenant).map_or(0, |usage| usage.shares[lane].service);
        self.present[lane] = self.present[lane].max(service);
    }

    /// Rules 1 and 3, for a run that starts as one of `runs`. Gives the charge.
    pub(super) fn charge(&mut self, tenant: Option<Key>, lane: usize, name: &NameState, runs: usize) -> u64 {
        let (usage, has_more) = match tenant.and_then(|tenant| self.accounts.get_mut(tenant)) {
            Some(account) => {
                if self.running_limit.is_some_and(|limit| account.usage.running + 1 >= limit) {
                    account.passed_over.record(Some(lane), account.is_waiting(|_| true));
                } else {
                    // Only this priority's count starts again.
                    account.passed_over.serve(lane);
                }
                (&mut account.usage, account.queued > 0)
            }
            None => (&mut self.the_rest, self.the_rest_in_line[lane] > 0),
        };
        let charge = usage.usual_nanos.filter(|_| tenant.is_some()).unwrap_or(name.usual.mean_nanos()).max(1);
        let (share, present) = (&mut usage.shares[lane], &mut self.present[lane]);
        let service = share.service.saturating_add_signed(std::mem::take(&mut share.correction)).max(*present);
        (share.service, share.running) = (service.saturating_add(charge), share.running + 1);
        if usage.running == 0 && usage.usual_nanos.is_none() {
            *present = present.saturating_add(charge / (self.count as u64 + 1) + 1);
        }
        usage.running += 1;
        if !has_more {
            share.workers = None;
        } else if runs >= self.workers {
            // Where workers change hands, the count is at its highest just after a start, so half of one is taken off.
            let now = share.running as f32 - if (2..runs).contains(&(share.running as usize)) { 0.5 } else { 0.0 };
            let before = share.workers.unwrap_or(runs as f32);
            share.workers = Some(before + (now - before) / AVERAGED as f32);
        }
        charge
    }

    /// Rule 1. `ran_nanos` is `None` if there was no run after all. `renew_bids` must follow.
    pub(super) fn correct(&mut self, tenant: Option<Key>, lane: usize, charge: u64, ran_nanos: Option<u64>) {
        let usage = match tenant.and_then(|tenant| self.accounts.get_mut(tenant)) {
            Some(account) => {
                ran_nanos.inspect(|&ran| self.heaviest.count_time(&account.tenant, ran));
                &mut account.usage
            }
            None => &mut self.the_rest,
        };
        if let Some(ran) = ran_nanos {
            usage.usual_nanos = Some(usage.usual_nanos.map_or(ran, |usual| usual - usual / AVERAGED + ran / AVERAGED));
        }
        let share = &mut usage.shares[lane];
        (usage.running, share.running) = (usage.running - 1, share.running - 1);
        share.correction = share.correction.saturating_add(ran_nanos.unwrap_or(0) as i64 - charge as i64);
        if share.correction.unsigned_abs() > SMALL_CORRECTION_NANOS {
            share.service = share.service.saturating_add_signed(std::mem::take(&mut share.correction));
        }
    }

    /// Tells each name what the tenant's lines now bid, and forgets what has become empty. Gives a bit for each name
    /// that must be counted again.
    pub(super) fn renew_bids(&mut self, tenant: Key, names: &mut Names, slots: &Slots) -> u64 {
        let Some(account) = self.accounts.get_mut(tenant) else { return 0 };
        let room = self.running_limit.map_or(usize::MAX, |limit| limit.saturating_sub(account.usage.running));
        let can_start = |own: &TenantLine| names.get(own.name).is_some_and(|name| name.running_limit.is_none());
        let overdue = self.running_limit.and_then(|_| account.passed_over.overdue(account.is_waiting(can_start)));
        let (mut changed, mut has_empty_line) = (0, false);
        for own in &mut account.lines {
            // Its last place is kept for a priority that has been passed over for too long.
            let room = room.saturating_sub(overdue.is_some_and(|lane| lane > own.lane).into());
            let share = &mut account.usage.shares[own.lane];
            if own.bid.is_none() {
                share.service = share.service.max(self.present[own.lane]);
            }
            let known = |task| own.bid.filter(|bid| bid.task == task).map(|bid| bid.rank);
            let rank = |task| known(task).unwrap_or_else(|| slots.rank_in_line(task));
            let bid = |task| Bid { service: share.service, rank: rank(task), task };
            let (bid, eligible) = (own.line.tasks.first.filter(|_| room > 0).map(bid), own.line.len.min(room));
            let name = names.get_mut(own.name);
            name.eligible = name.eligible + eligible - std::mem::replace(&mut own.eligible, eligible);
            if bid != own.bid {
                let bids = &mut name.levels[own.lane].bids;
                std::mem::replace(&mut own.bid, bid).inspect(|old| _ = bids.remove(old));
                bid.inspect(|&new| _ = bids.insert(new));
            }
            changed |= 1 << own.name.index();
            has_empty_line |= own.line.len == 0;
        }
        if has_empty_line {
            account.lines.retain(|own| own.line.len > 0);
        }
        if account.queued + account.usage.running == 0 {
            self.accounts.remove(tenant);
            self.count -= 1;
        }
        changed
    }
}
