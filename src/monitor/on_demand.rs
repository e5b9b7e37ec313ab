//! Answering "what is wrong now?" for a caller.
//!
//! It is one more tick, taken on the caller's thread and played through a copy of the pool's past. The monitor's findings
//! stand for whatever takes time to show, and the tick adds what one moment does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cpu::CpuLimits;
use super::tracker::Tracker;
use super::{executor, sampler, stacks, thread};
use crate::diagnosis::executor::point_to_executors;
use crate::diagnosis::{self, Cause, Diagnosis, Evidence, Finding, Memory, Occupancy, Past, Size};
use crate::engine::{Engine, evidence, snapshot};
use crate::label::RunState;
use crate::snapshot::{Sample, WorkerSamples};
use crate::stacks::Stack;

/// How many queued tasks are looked at for their call sites.
const QUEUED_LISTED: usize = 1_000;
const SHORTEST_WATCH: Duration = Duration::from_millis(25);
/// Counted in rounds, since on a starved machine any length of time can pass in one. The most is for a mixed picture.
const FEWEST_ROUNDS: usize = 4;
const MOST_ROUNDS: usize = 64;
const LONGEST_WATCH: Duration = Duration::from_secs(1);
/// No round number, so that it does not keep step with tasks that sleep.
const ROUND_GAP: Duration = Duration::from_micros(1_300);

/// Blocks to watch the workers if the pool looks overloaded, and to read stacks if the monitor has not.
pub(crate) fn diagnose(engine: &Engine) -> Vec<Finding> {
    let mut inquiry = Inquiry::begin(engine);
    // They are judged afresh, so that they end with the overload.
    inquiry.remembered.iter_mut().for_each(|(causes, _)| causes.retain(|cause| !cause.code().is_saturation()));
    if inquiry.needs_watching() {
        inquiry.watch(engine);
    }
    inquiry.finish(engine)
}

/// The same without blocking. `None` if the monitor has no fresh findings, and the pool may have some.
#[cfg(feature = "http")]
pub(crate) fn current_findings(engine: &Engine) -> Option<Vec<Finding>> {
    let inquiry = Inquiry::begin(engine);
    let findings = inquiry.conclude().0;
    (inquiry.remembered.is_some() || findings.is_empty() && !inquiry.needs_watching()).then_some(findings)
}

/// Of the busy workers, like ones grouped.
pub(crate) fn worker_stacks(engine: &Engine) -> Vec<Stack> {
    diagnosis::stacks_of(&read_stacks(engine, usize::MAX).busy)
}

fn read_stacks(engine: &Engine, most: usize) -> WorkerSamples {
    // The monitor's reader, if it has one, knows the names already.
    let reader: Arc<_> = thread::find(engine.id).and_then(|watch| watch.stack_reader()).unwrap_or_default();
    stacks::read(engine, &mut reader.lock(), most).0
}

struct Inquiry {
    sample: Sample,
    past: Past,
    memory: Memory,
    watched_for: Duration,
    /// What the monitor found at its last tick. `None` unless that was a moment ago.
    remembered: Option<(Vec<Cause>, Size)>,
}

impl Inquiry {
    fn begin(engine: &Engine) -> Self {
        let copy = |tracker: &Tracker| {
            // One moment can show saturation, so a caller need not wait for the monitor to be sure of it.
            let has_saturation = tracker.active.begun().any(|cause| cause.code().is_saturation());
            let early = tracker.active.all().filter(|cause| cause.code().is_saturation() && !has_saturation);
            let causes = tracker.active.begun().chain(early).cloned().collect();
            (tracker.past.clone(), tracker.memory.clone(), Some((causes, tracker.size.clone())))
        };
        let watch = thread::find(engine.id).filter(|_| evidence::is_monitored(engine));
        let copied = watch.and_then(|watch| watch.read_fresh(copy));
        let sample = sampler::in_detail(engine);
        let (mut past, memory, remembered) =
            copied.unwrap_or_else(|| (Past::beginning_with(&sample.pool), Memory::default(), None));
        if remembered.is_some() {
            past.record(&sample.pool, &sample.since_last_tick);
        }
        Self { sample, past, memory, watched_for: Duration::ZERO, remembered }
    }

    fn needs_watching(&self) -> bool {
        let pool = &self.sample.pool;
        diagnosis::looks_overloaded(pool) || self.remembered.is_none() && diagnosis::needs_samples(pool, &self.past)
    }

    fn watch(&mut self, engine: &Engine) {
        let (start, mut rounds) = (Instant::now(), Vec::new());
        while rounds.len() < MOST_ROUNDS {
            rounds.push(sampler::workers(engine));
            let is_settled = rounds.len() >= FEWEST_ROUNDS && Occupancy::from_iter(&rounds).is_clear();
            if start.elapsed() >= if is_settled { SHORTEST_WATCH } else { LONGEST_WATCH } {
                break;
            }
            std::thread::sleep(ROUND_GAP);
        }
        rounds.into_iter().for_each(|round| self.past.add_samples(round));
        self.sample = sampler::in_detail(engine);
        self.sample.cpu = CpuLimits::default().of(&self.sample.pool);
        self.watched_for = self.past.record(&self.sample.pool, &self.sample.since_last_tick).length;
    }

    /// Reads what a healthy pool is spared: the queue, whose listing makes the workers take a lock, and stacks.
    fn finish(mut self, engine: &Engine) -> Vec<Finding> {
        let (findings, lacks_stacks) = self.conclude();
        if findings.is_empty() {
            return findings;
        }
        self.sample.pool.detail.queued = snapshot::queued_tasks(engine, QUEUED_LISTED);
        if lacks_stacks {
            self.past.add_samples(read_stacks(engine, sampler::WORKERS_AT_ONCE));
        }
        self.conclude().0
    }

    /// The findings, and whether reading stacks would add to them.
    fn conclude(&self) -> (Vec<Finding>, bool) {
        let (pool, evidence) =
            (&self.sample.pool, Evidence::new(&self.sample, &self.past, &self.memory, self.watched_for));
        let (mut causes, measured) = match &self.remembered {
            Some((_, size)) => (diagnosis::judge_the_moment(&evidence), size.clone()),
            None => {
                let Diagnosis { causes, size } = diagnosis::judge(&evidence);
                (causes, size)
            }
        };
        point_to_executors(&mut causes, &self.past, &executor::troubled(None));
        let has_read_none = self.past.stack_rounds().next().is_none();
        let lacks_stacks = has_read_none && causes.iter().any(|cause| cause.code().row().has_stacks);
        let still_holds = |cause: &&Cause| {
            let row = cause.code().row();
            // What one moment shows, and does not linger, has just been judged.
            let is_over = row.shows_at_once && row.ends_after.is_zero() || row.needs_work && pool.is_idle();
            !is_over && pool.state != RunState::Terminated
        };
        causes.extend(self.remembered.iter().flat_map(|(causes, _)| causes).filter(still_holds).cloned());
        diagnosis::resolve(&mut causes);
        let measured = match measured {
            Size::Unmeasured => Size::estimate(&evidence),
            given if given.threads().is_some_and(|threads| threads <= pool.threads) => Size::Enough,
            measured => measured,
        };
        let size = diagnosis::size_beside(causes.iter().map(Cause::code), measured);
        (diagnosis::publish(causes.iter().map(|cause| (cause, &size))), lacks_stacks)
    }
}
