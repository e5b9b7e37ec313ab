//! What the rules know of a pool's past: the last few seconds in detail, and what is usual for each task name.
//!
//! It is built from snapshots alone and reads no clock, so a test can play any history through it.

mod baseline;
mod bursts;
mod failures;
mod name;
mod span;
mod tenants;
mod tick;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use baseline::Usual;
pub(crate) use bursts::Burst;
use bursts::BurstLog;
use failures::FailureLog;
pub(crate) use failures::Message;
pub(crate) use name::{NamePast, fails_far_more};
pub(crate) use span::{Load, Span};
pub use tenants::HeavyTenant;
pub(crate) use tenants::TenantTotals;
use tick::gain;
pub(crate) use tick::{Flow, Tick};

use super::thresholds::baseline::{BLOCKED_SHARE, FEWEST_RUNS, LEAST_LEARNED, LONGEST_HARMLESS, PROBATION};
use super::thresholds::bursts::NEAR_EMPTY;
use super::thresholds::change::SURGE_ERRORS;
use super::thresholds::size::{FIRST_FULL, FULL};
use super::thresholds::{LATELY, RECENT};
use crate::label::RunState;
use crate::snapshot::{
    Failure, HeldCaller, Pause, PoolTotals, SinceLastTick, Snapshot, TenantFlow, WorkerSample, WorkerSamples,
};
use crate::sort::Sort;

/// Eight seconds, at the monitor's usual pace.
const TICKS_KEPT: usize = 32;
const SAMPLES_KEPT: usize = 512;
const STACK_ROUNDS_KEPT: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Past {
    at: Duration,
    totals: PoolTotals,
    /// Oldest first.
    ticks: VecDeque<Tick>,
    names: Vec<NamePast>,
    /// The last ticks, which have been well and are not yet learned from.
    on_probation: usize,
    /// How many seconds the baselines rest on.
    learned: f64,
    /// The end of the last tick that was learned from.
    learned_until: Duration,
    harmless_slowness: Duration,
    last_finish: Duration,
    /// After shutdown: the fewest tasks that have been left, and since when.
    fewest_left: Option<(usize, Duration)>,
    first_full: FirstFull,
    /// The last pause of the process, and how many runs may yet end with it in their time.
    pause: Option<(Pause, u32)>,
    rounds: VecDeque<WorkerSamples>,
    /// The last few that have stacks. They are far rarer, so they are kept for as long as a finding needs them.
    stack_rounds: VecDeque<WorkerSamples>,
    caller_totals: Vec<HeldCaller>,
    /// What each tick added to those, by when it ended.
    callers: VecDeque<(Duration, HeldCaller)>,
    /// The heaviest of each recent tick, by when it ended.
    tenants: VecDeque<(Duration, TenantFlow)>,
    bursts: BurstLog,
    failures: FailureLog,
}

/// What a pool did in the first moments of its trouble in which every worker was busy.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FirstFull {
    pub(crate) seconds: f64,
    pub(crate) flow: Flow,
}

impl FirstFull {
    /// How many workers that was.
    pub(crate) fn busy(&self) -> f64 {
        f64::from(self.flow.busy) / self.seconds
    }
}

impl Past {
    /// For a pool that had done nothing until `at`.
    pub(crate) fn new(at: Duration) -> Self {
        Self {
            at,
            totals: PoolTotals::default(),
            ticks: VecDeque::with_capacity(TICKS_KEPT),
            names: Vec::new(),
            on_probation: 0,
            learned: 0.0,
            learned_until: at,
            harmless_slowness: Duration::ZERO,
            last_finish: at,
            fewest_left: None,
            first_full: FirstFull::default(),
            pause: None,
            rounds: VecDeque::new(),
            stack_rounds: VecDeque::new(),
            caller_totals: Vec::new(),
            callers: VecDeque::new(),
            tenants: VecDeque::new(),
            bursts: BurstLog::default(),
            failures: FailureLog::default(),
        }
    }

    /// For a pool of which nothing is known before `pool`.
    pub(crate) fn beginning_with(pool: &Snapshot) -> Self {
        let mut past = Self { totals: pool.totals, caller_totals: pool.callers.clone(), ..Self::new(pool.at) };
        for now in &pool.names {
            past.name_mut(&now.name).begin_at(now);
        }
        past
    }

    /// Notes that the pool has done nothing from the last tick until `at`.
    pub(crate) fn rest_until(&mut self, at: Duration) {
        if at > self.at {
            self.names.iter_mut().for_each(|name| push(&mut name.flows, Flow::default()));
            self.close(Tick { at, length: at - self.at, ..Tick::default() }, &[]);
        }
    }

    /// Adds the tick that ends with `pool`.
    pub(crate) fn record(&mut self, pool: &Snapshot, news: &SinceLastTick) -> Tick {
        let paused = self.skip_pause(pool);
        let (before, now) = (std::mem::replace(&mut self.totals, pool.totals), &pool.totals);
        let mut tick = Tick {
            at: pool.at.max(self.at),
            length: pool.at.saturating_sub(self.at),
            waiting: pool.waiting(),
            cpu: now.cpu.map(|cpu| cpu.saturating_sub(before.cpu.unwrap_or_default())),
            is_full: pool.waiting() > 0 && !pool.has_a_free_worker(),
            submit_blocked: now.submit_blocked.saturating_sub(before.submit_blocked),
            retired: gain(before.retired, now.retired),
            first_runs: gain(before.first_runs, now.first_runs),
            first_run_time: now.first_run_time.saturating_sub(before.first_run_time),
            ..Tick::default()
        };
        let (mut holds_tasks, since_well) = (false, tick.at - self.learned_until);
        for now in &pool.names {
            let (learned, mut pause, name) = (self.learned, self.pause, self.name_mut(&now.name));
            let usual = (learned >= LEAST_LEARNED).then(|| name.baseline.usual(learned));
            tick.diverted_at_a_limit += gain(name.totals.limited_and_diverted, now.totals.limited_and_diverted);
            holds_tasks |= name.held + now.held > 0;
            let flow = name.record(now, &tick, &mut pause, &news.failures);
            holds_tasks |= flow.runnable < flow.arrived;
            tick.flow += flow;
            // A task that was already running while the pool was well is part of what is usual.
            let oldest_new_run = Some(now.oldest_running).filter(|age| *age <= since_well).unwrap_or_default();
            let target = pool.config.wait_target;
            tick.is_slow |= usual.is_some_and(|usual| name::is_slow(&flow, oldest_new_run, &usual, target));
            tick.is_failing |= name.is_failing(&flow, usual);
            self.pause = pause;
        }
        // A wait that ended in this tick may have the pause in it.
        let longest_wait = pool.pause.map_or(news.longest_wait, |pause| pause.discount(news.longest_wait, tick.at));
        // Behind a limit or a key, tasks wait, expire and fill the queue with workers free.
        let lacks_workers = !holds_tasks || tick.waiting > 0 && !pool.has_a_free_worker();
        // And their waits count from when they were accepted.
        tick.wait = match holds_tasks {
            false => pool.oldest_wait.max(longest_wait),
            true if lacks_workers => pool.oldest_wait,
            true => Duration::ZERO,
        };
        // A deadline that is shorter than the run is refused however many workers are free.
        let is_busy =
            tick.is_full || f64::from(tick.flow.busy) >= FULL * pool.threads as f64 * tick.length.as_secs_f64();
        let hopeless = if is_busy { 0 } else { tick.flow.shed };
        let is_refusing = lacks_workers && (tick.flow.rejected > hopeless || tick.flow.expired > 0);
        let is_holding = lacks_workers
            && (tick.flow.turned_away() > hopeless || tick.submit_blocked > tick.length.mul_f64(BLOCKED_SHARE));
        tick.is_behind = is_refusing || is_holding || !tick.wait.is_zero() && tick.wait >= pool.config.wait_target;
        tick.is_harmed = if pool.config.expect_backlog { is_refusing } else { tick.is_behind };
        if paused {
            // What fell due in the pause has all come at once, so this tick says nothing of the pool.
            (tick.is_behind, tick.is_harmed, tick.is_slow) = (false, false, false);
        }

        self.note_progress(pool, &tick);
        tick.holds_callers = self.note_callers(pool, &tick, paused);
        let (names, ticks) = (&self.names, &self.ticks);
        self.bursts.record(&tick, is_near_empty(pool, &tick), || flood(names, ticks, &tick));
        self.tenants.extend(news.tenants.iter().map(|tenant| (tick.at, tenant.clone())));
        self.close(tick, &news.failures);
        self.on_probation *= usize::from(!paused);
        tick
    }

    /// For a source that has no tasks of its own.
    pub(crate) fn add_tick(&mut self, tick: Tick) {
        self.close(tick, &[]);
    }

    /// Moves the past's clock over a pause that is new. True if there was one.
    fn skip_pause(&mut self, pool: &Snapshot) -> bool {
        let Some(pause) = pool.pause.filter(|pause| pause.end > self.at && pause.end <= pool.at) else { return false };
        let length = pause.length.min(pool.at - self.at);
        for time in [&mut self.at, &mut self.last_finish, &mut self.learned_until] {
            *time += length;
        }
        self.fewest_left.iter_mut().for_each(|(_, since)| *since += length);
        self.pause = Some((pause, pool.threads.try_into().unwrap_or(u32::MAX)));
        true
    }

    pub(crate) fn add_samples(&mut self, round: WorkerSamples) {
        if round.has_stacks {
            self.stack_rounds.drain(..(self.stack_rounds.len() + 1).saturating_sub(STACK_ROUNDS_KEPT));
            return self.stack_rounds.push_back(round);
        }
        self.rounds.push_back(round);
        while self.rounds.iter().map(|round| round.busy.len().max(1)).sum::<usize>() > SAMPLES_KEPT {
            self.rounds.pop_front();
        }
    }

    pub(crate) fn forget_stacks(&mut self) {
        self.stack_rounds = VecDeque::new();
    }

    fn name_mut(&mut self, name: &Arc<str>) -> &mut NamePast {
        let place = self.names.iter().position(|known| Arc::ptr_eq(&known.name, name));
        let place = place.or_else(|| self.names.iter().position(|known| known.name == *name)).unwrap_or_else(|| {
            self.names.reserve_exact(1);
            self.names.push(NamePast::new(name.clone()));
            self.names.len() - 1
        });
        &mut self.names[place]
    }

    fn note_progress(&mut self, pool: &Snapshot, tick: &Tick) {
        if tick.flow.finished > 0 {
            self.last_finish = tick.at;
        }
        let was_full = self.ticks.back().is_some_and(|last| last.is_full);
        if !self.ticks_within(RECENT).any(|tick| tick.is_full) {
            self.first_full = FirstFull::default();
        } else if was_full && tick.is_full && self.first_full().is_none() {
            self.first_full.seconds += tick.length.as_secs_f64();
            self.first_full.flow += tick.flow;
        }
        let left = pool.running() + pool.queued() + pool.timers;
        if pool.state != RunState::Running && self.fewest_left.is_none_or(|(fewest, _)| left < fewest) {
            self.fewest_left = Some((left, tick.at));
        }
    }

    /// True if any was held in `tick`.
    fn note_callers(&mut self, pool: &Snapshot, tick: &Tick, paused: bool) -> bool {
        let (before, count) = (std::mem::replace(&mut self.caller_totals, pool.callers.clone()), self.callers.len());
        for now in pool.callers.iter().filter(|_| !paused) {
            let is_same =
                |then: &&HeldCaller| (&then.thread, &then.task, then.ran_it) == (&now.thread, &now.task, now.ran_it);
            let time = now.time.saturating_sub(before.iter().find(is_same).map_or(Duration::ZERO, |then| then.time));
            self.callers.extend((!time.is_zero()).then(|| (tick.at, HeldCaller { time, ..now.clone() })));
        }
        self.callers.len() > count
    }

    fn close(&mut self, tick: Tick, failures: &[Failure]) {
        self.at = tick.at;
        push(&mut self.ticks, tick);
        self.failures.record(&tick, failures);
        forget_until(&mut self.rounds, |round| round.at + RECENT >= tick.at);
        forget_until(&mut self.callers, |(at, _)| *at + RECENT >= tick.at);
        forget_until(&mut self.tenants, |(at, _)| *at + LATELY >= tick.at);
        self.learn(&tick);
    }

    fn learn(&mut self, last: &Tick) {
        self.on_probation = if last.is_well() { self.on_probation + 1 } else { 0 };
        while let Some(back) = self.on_probation.checked_sub(1) {
            let tick = self.ticks[self.ticks.len() - 1 - back];
            if last.at - tick.at < PROBATION && self.on_probation < TICKS_KEPT {
                break;
            }
            let kept = baseline::fading(&tick);
            self.learned = self.learned * kept + tick.length.as_secs_f64();
            for name in &mut self.names {
                let flow = name.flows().nth(back).copied().unwrap_or_default();
                name.baseline.learn(&flow, &tick, kept);
            }
            (self.on_probation, self.learned_until) = (back, tick.at);
        }
        if last.is_harmed || self.on_probation > 0 && self.lasted(Tick::is_costly).is_zero() {
            self.harmless_slowness = Duration::ZERO;
        } else if last.is_slow {
            self.harmless_slowness += last.length;
        }
        if self.harmless_slowness > LONGEST_HARMLESS {
            self.names.iter_mut().for_each(|name| name.baseline = Default::default());
            (self.learned, self.harmless_slowness) = (0.0, Duration::ZERO);
        }
    }
}

/// # Reading it
impl Past {
    /// The end of the last tick.
    pub(crate) fn at(&self) -> Duration {
        self.at
    }

    /// Newest first.
    pub(crate) fn ticks(&self) -> impl Iterator<Item = &Tick> + Clone {
        self.ticks.iter().rev()
    }

    /// Those that ended within `time`, newest first.
    pub(crate) fn ticks_within(&self, time: Duration) -> impl Iterator<Item = &Tick> + Clone {
        self.ticks().take_while(move |tick| self.at - tick.at < time)
    }

    /// For how much of the last eight seconds `holds` was true.
    pub(crate) fn lasted(&self, holds: fn(&Tick) -> bool) -> Duration {
        self.ticks_within(LATELY).filter(|tick| holds(tick)).map(|tick| tick.length).sum()
    }

    pub(crate) fn names(&self) -> &[NamePast] {
        &self.names
    }

    pub(crate) fn named(&self, name: &str) -> Option<&NamePast> {
        self.names.iter().find(|known| *known.name == *name)
    }

    /// The longest mean run of `name` in any tick that is kept, in seconds.
    pub(crate) fn longest_lately(&self, name: &str) -> f64 {
        self.named(name).into_iter().flat_map(NamePast::flows).filter_map(Flow::mean_run).fold(0.0, f64::max)
    }

    pub(crate) fn first_full(&self) -> Option<FirstFull> {
        Some(self.first_full)
            .filter(|first| first.seconds >= FIRST_FULL && f64::from(first.flow.finished) >= FEWEST_RUNS)
    }

    /// `None` until the pool has been well for three seconds.
    pub(crate) fn usual(&self, name: &str) -> Option<Usual> {
        let name = self.named(name)?;
        (self.learned >= LEAST_LEARNED).then(|| name.baseline.usual(self.learned))
    }

    /// For at least how long no task has finished.
    pub(crate) fn silence(&self) -> Duration {
        self.at - self.last_finish
    }

    /// For how long a pool that was shut down has come no nearer its end.
    pub(crate) fn without_progress(&self) -> Duration {
        self.fewest_left.map_or(Duration::ZERO, |(_, since)| self.at - since)
    }

    /// Those taken since `start`, oldest first.
    pub(crate) fn rounds_since(&self, start: Duration) -> impl DoubleEndedIterator<Item = &WorkerSamples> + Clone {
        self.rounds.iter().filter(move |round| round.at >= start)
    }

    /// Oldest first.
    pub(crate) fn stack_rounds(&self) -> impl DoubleEndedIterator<Item = &WorkerSamples> + Clone {
        self.stack_rounds.iter()
    }

    /// The samples in those.
    pub(crate) fn stacked(&self) -> impl Iterator<Item = &WorkerSample> + Clone {
        self.stack_rounds.iter().flat_map(|round| &round.busy)
    }

    pub(crate) fn callers_since(&self, start: Duration) -> impl Iterator<Item = &HeldCaller> {
        self.callers.iter().filter(move |(at, _)| *at > start).map(|(_, caller)| caller)
    }

    pub(crate) fn tenants_since(&self, start: Duration) -> TenantTotals {
        let mut totals = TenantTotals::default();
        totals.extend(self.tenants.iter().filter(|(at, _)| *at > start).map(|(_, tenant)| tenant));
        totals
    }

    /// Oldest first. Empty while the queue overflows without a break.
    pub(crate) fn bursts(&self) -> impl DoubleEndedIterator<Item = &Burst> + Clone {
        self.bursts.ended.iter().filter(|_| !self.bursts.is_overloaded())
    }

    /// In the order in which each first occurred.
    pub(crate) fn messages(&self) -> &[Message] {
        &self.failures.messages
    }
}

fn push<T>(ring: &mut VecDeque<T>, item: T) {
    if ring.len() == TICKS_KEPT {
        ring.pop_front();
    }
    ring.push_back(item);
}

fn forget_until<T>(list: &mut VecDeque<T>, is_wanted: impl Fn(&T) -> bool) {
    list.drain(..list.iter().position(is_wanted).unwrap_or(list.len()));
    if list.is_empty() {
        list.shrink_to_fit();
    }
}

pub(crate) fn is_near_empty(pool: &Snapshot, tick: &Tick) -> bool {
    tick.waiting as f64 <= NEAR_EMPTY * pool.capacity() as f64
}

/// The name that arrived in `tick` most above its median rate, and by how many. `earlier` does not yet have `tick`.
fn flood(names: &[NamePast], earlier: &VecDeque<Tick>, tick: &Tick) -> Option<(Arc<str>, u32)> {
    let extra = |name: &NamePast| {
        let flows = name.flows().skip(1).map(|flow| f64::from(flow.arrived)).chain(std::iter::repeat(0.0));
        let calm = flows.zip(earlier.iter().rev()).filter(|(_, tick)| tick.flow.overflow() == 0);
        let mut rates: Vec<_> = calm.map(|(count, tick)| count / tick.length.as_secs_f64().max(1e-3)).collect();
        rates.order_by(f64::total_cmp);
        let expected = rates.get(rates.len() / 2).unwrap_or(&0.0) * tick.length.as_secs_f64();
        let arrived = name.flows().next().map_or(0.0, |flow| f64::from(flow.arrived));
        (arrived - expected - SURGE_ERRORS * expected.sqrt()) as u32
    };
    names.iter().map(|name| (name.name.clone(), extra(name))).max_by_key(|(_, extra)| *extra)
}
