//! What the rules know of a pool's past: the last few seconds in detail, and what is usual for each task name.
//!
//! It is built from snapshots alone and reads no clock, so a test can play any history through it.

mod baseline;
mod bursts;
mod failures;
mod span;
mod tick;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use baseline::Baseline;
pub(crate) use baseline::Usual;
pub(crate) use bursts::Burst;
use bursts::BurstLog;
use failures::FailureLog;
pub(crate) use failures::Message;
pub(crate) use span::{Load, Span};
use tick::gain;
pub(crate) use tick::{Flow, Tick};

use crate::config::Queue;
use crate::label::RunState;
use crate::snapshot::{Glance, HeldCaller, NameTotals, News, PoolTotals, Snapshot};

/// Eight seconds, at the monitor's usual pace.
const TICKS_KEPT: usize = 32;
/// How far back the rules look for what is going on now.
pub(crate) const RECENT: Duration = Duration::from_secs(4);
const LOOKS_KEPT: usize = 512;
/// Trouble begins before it shows. A tick is learned from only once the pool has stayed well this long after it.
const PROBATION: Duration = Duration::from_millis(1_500);
/// With the probation, a baseline is usable after three seconds.
const LEAST_LEARNED: f64 = 1.4;
/// Runs that are slow for this long, with nobody waiting, are the new usual.
const LONGEST_HARMLESS: Duration = Duration::from_secs(300);
/// A run this many times its usual length is a cost in itself.
pub(crate) const MANY_TIMES: f64 = 10.0;

#[derive(Debug)]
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
    glances: VecDeque<Glance>,
    caller_totals: Vec<HeldCaller>,
    /// What each tick added to those, by when it ended.
    callers: VecDeque<(Duration, HeldCaller)>,
    bursts: BurstLog,
    failures: FailureLog,
}

#[derive(Debug)]
pub(crate) struct NamePast {
    pub(crate) name: Arc<str>,
    totals: NameTotals,
    held: usize,
    /// One for each of the pool's ticks since the name was first used.
    flows: VecDeque<Flow>,
    baseline: Baseline,
    /// Failures since the last tick in which a run succeeded.
    pub(crate) failures_in_a_row: u32,
}

impl NamePast {
    /// Newest first.
    pub(crate) fn flows(&self) -> impl Iterator<Item = &Flow> + Clone {
        self.flows.iter().rev()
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
            glances: VecDeque::new(),
            caller_totals: Vec::new(),
            callers: VecDeque::new(),
            bursts: BurstLog::default(),
            failures: FailureLog::default(),
        }
    }

    /// For a pool of which nothing is known before `pool`.
    pub(crate) fn beginning_with(pool: &Snapshot) -> Self {
        let mut past = Self { totals: pool.totals, caller_totals: pool.callers.clone(), ..Self::new(pool.at) };
        for now in &pool.names {
            let name = past.name_mut(&now.name);
            (name.totals, name.held) = (now.totals, now.held);
        }
        past
    }

    /// Notes that the pool has done nothing from the last tick until `at`.
    pub(crate) fn rest_until(&mut self, at: Duration) {
        if at > self.at {
            self.names.iter_mut().for_each(|name| push(&mut name.flows, Flow::default()));
            self.close(Tick { at, length: at - self.at, ..Tick::default() }, Vec::new());
        }
    }

    /// Adds the tick that ends with `pool`.
    pub(crate) fn record(&mut self, pool: &Snapshot, news: News) -> Tick {
        let (before, now) = (std::mem::replace(&mut self.totals, pool.totals), &pool.totals);
        let mut tick = Tick {
            at: pool.at.max(self.at),
            length: pool.at.saturating_sub(self.at),
            waiting: pool.waiting(),
            cpu: now.cpu.map(|cpu| cpu.saturating_sub(before.cpu.unwrap_or_default())),
            submit_blocked: now.submit_blocked.saturating_sub(before.submit_blocked),
            retired: gain(before.retired, now.retired),
            first_runs: gain(before.first_runs, now.first_runs),
            first_run_time: now.first_run_time.saturating_sub(before.first_run_time),
            ..Tick::default()
        };
        let (mut holds_tasks, since_well) = (false, tick.at - self.learned_until);
        for now in &pool.names {
            let (learned, name) = (self.learned, self.name_mut(&now.name));
            let flow = Flow::since(&name.totals, name.held, now);
            let usual = (learned >= LEAST_LEARNED).then(|| name.baseline.usual(learned));
            tick.diverted_at_a_limit += gain(name.totals.limited_and_diverted, now.totals.limited_and_diverted);
            holds_tasks |= name.held + now.held > 0 || flow.runnable < flow.arrived;
            (name.totals, name.held) = (now.totals, now.held);
            name.failures_in_a_row =
                if flow.failed < flow.finished { 0 } else { name.failures_in_a_row.saturating_add(flow.failed) };
            push(&mut name.flows, flow);
            tick.flow += flow;
            // A task that was already running while the pool was well is part of what is usual.
            let oldest_new_run = Some(now.oldest_running).filter(|age| *age <= since_well).unwrap_or_default();
            tick.is_slow |= usual.is_some_and(|usual| is_slow(&flow, oldest_new_run, &usual, pool.config.wait_target));
            tick.is_failing |= is_failing(&flow, name.failures_in_a_row, usual);
        }
        // Behind a limit or a key, tasks wait, expire and fill the queue with workers free.
        let lacks_workers = !holds_tasks || tick.waiting > 0 && !pool.has_a_free_worker();
        // And their waits count from when they were accepted.
        tick.wait = match holds_tasks {
            false => pool.oldest_wait.max(news.longest_wait),
            true if lacks_workers => pool.oldest_wait,
            true => Duration::ZERO,
        };
        let is_refusing = lacks_workers && (tick.flow.rejected > 0 || tick.flow.expired > 0);
        let is_holding = lacks_workers && (tick.flow.overflow() > 0 || tick.submit_blocked > tick.length / 4);
        tick.is_behind = is_refusing || is_holding || !tick.wait.is_zero() && tick.wait >= pool.config.wait_target;
        tick.is_harmed = if pool.config.expect_backlog { is_refusing } else { tick.is_behind };

        self.note_progress(pool, &tick);
        tick.holds_callers = self.note_callers(pool, &tick);
        let room = if let Queue::Bounded(capacity) = pool.config.queue { capacity } else { 0 };
        let (names, ticks) = (&self.names, &self.ticks);
        self.bursts.record(&tick, tick.waiting <= room / 5, || flood(names, ticks, &tick));
        self.close(tick, news.failures);
        tick
    }

    pub(crate) fn add_glance(&mut self, glance: Glance) {
        self.glances.push_back(glance);
        while self.glances.iter().map(|glance| glance.looks.len().max(1)).sum::<usize>() > LOOKS_KEPT {
            self.glances.pop_front();
        }
    }

    fn name_mut(&mut self, name: &Arc<str>) -> &mut NamePast {
        let place = self.names.iter().position(|known| Arc::ptr_eq(&known.name, name));
        let place = place.or_else(|| self.names.iter().position(|known| known.name == *name)).unwrap_or_else(|| {
            self.names.reserve_exact(1);
            self.names.push(NamePast {
                name: name.clone(),
                totals: NameTotals::default(),
                held: 0,
                flows: VecDeque::with_capacity(TICKS_KEPT),
                baseline: Baseline::default(),
                failures_in_a_row: 0,
            });
            self.names.len() - 1
        });
        &mut self.names[place]
    }

    fn note_progress(&mut self, pool: &Snapshot, tick: &Tick) {
        if tick.flow.finished > 0 {
            self.last_finish = tick.at;
        }
        let left = pool.running() + pool.queued() + pool.timers;
        if pool.state != RunState::Running && self.fewest_left.is_none_or(|(fewest, _)| left < fewest) {
            self.fewest_left = Some((left, tick.at));
        }
    }

    /// True if any was held in `tick`.
    fn note_callers(&mut self, pool: &Snapshot, tick: &Tick) -> bool {
        let (before, count) = (std::mem::replace(&mut self.caller_totals, pool.callers.clone()), self.callers.len());
        for now in &pool.callers {
            let is_same =
                |then: &&HeldCaller| (&then.thread, &then.task, then.ran_it) == (&now.thread, &now.task, now.ran_it);
            let time = now.time.saturating_sub(before.iter().find(is_same).map_or(Duration::ZERO, |then| then.time));
            self.callers.extend((!time.is_zero()).then(|| (tick.at, HeldCaller { time, ..now.clone() })));
        }
        self.callers.len() > count
    }

    fn close(&mut self, tick: Tick, failures: Vec<crate::snapshot::Failure>) {
        self.at = tick.at;
        push(&mut self.ticks, tick);
        self.failures.record(&tick, failures);
        forget_until(&mut self.glances, |glance| glance.at + RECENT >= tick.at);
        forget_until(&mut self.callers, |(at, _)| *at + RECENT >= tick.at);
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
            self.names.iter_mut().for_each(|name| name.baseline = Baseline::default());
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
        self.ticks_within(2 * RECENT).filter(|tick| holds(tick)).map(|tick| tick.length).sum()
    }

    pub(crate) fn names(&self) -> &[NamePast] {
        &self.names
    }

    /// `None` until the pool has been well for three seconds.
    pub(crate) fn usual(&self, name: &str) -> Option<Usual> {
        let name = self.names.iter().find(|known| *known.name == *name)?;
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
    pub(crate) fn glances_since(&self, start: Duration) -> impl DoubleEndedIterator<Item = &Glance> + Clone {
        self.glances.iter().filter(move |glance| glance.at >= start)
    }

    pub(crate) fn callers_since(&self, start: Duration) -> impl Iterator<Item = &HeldCaller> {
        self.callers.iter().filter(move |(at, _)| *at > start).map(|(_, caller)| caller)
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

/// Whether the runs are many times their usual length, and longer than it by more than a task should even wait.
fn is_slow(flow: &Flow, oldest_run: Duration, usual: &Usual, wait_target: Duration) -> bool {
    // A few runs do not show how long the long ones are.
    let Some(usual) = usual.run.filter(|_| usual.runs >= 10.0) else { return false };
    let run = flow.mean_run().unwrap_or(oldest_run.as_secs_f64());
    run >= MANY_TIMES * usual && run - usual >= wait_target.as_secs_f64()
}

fn is_failing(flow: &Flow, in_a_row: u32, usual: Option<Usual>) -> bool {
    flow.failed > 0 && (in_a_row >= 5 || usual.is_some_and(|usual| fails_far_more(flow, &usual)))
}

/// Whether chance cannot explain how many more failed than usually do.
pub(crate) fn fails_far_more(flow: &Flow, usual: &Usual) -> bool {
    let (failed, runs) = (f64::from(flow.failed), f64::from(flow.finished));
    // A short baseline without a failure does not show that there are none.
    let share = usual.failure_share + 1.0 / (usual.runs + 10.0);
    let far_more = (3.0 * share).min(share + 0.3).max(share + 0.04);
    failed >= runs * far_more && failed >= runs * share + 3.0 * (runs * share).sqrt()
}

/// The name that arrived in `tick` most above its median rate, and by how many. `earlier` does not yet have `tick`.
fn flood(names: &[NamePast], earlier: &VecDeque<Tick>, tick: &Tick) -> Option<(Arc<str>, u32)> {
    let extra = |name: &NamePast| {
        let flows = name.flows().skip(1).map(|flow| f64::from(flow.arrived)).chain(std::iter::repeat(0.0));
        let calm = flows.zip(earlier.iter().rev()).filter(|(_, tick)| tick.flow.overflow() == 0);
        let mut rates: Vec<_> = calm.map(|(count, tick)| count / tick.length.as_secs_f64().max(1e-3)).collect();
        rates.sort_by(f64::total_cmp);
        let expected = rates.get(rates.len() / 2).unwrap_or(&0.0) * tick.length.as_secs_f64();
        let arrived = name.flows().next().map_or(0.0, |flow| f64::from(flow.arrived));
        (arrived - expected - 2.0 * expected.sqrt()) as u32
    };
    names.iter().map(|name| (name.name.clone(), extra(name))).max_by_key(|(_, extra)| *extra)
}
