//! Reading the stacks of a pool in trouble: when, whose, and who may hold the locks that they wait for.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::{now, sampler};
use crate::diagnosis::awaited_locks;
use crate::diagnosis::thresholds::{LISTED, stall, threads::ONE_LOCK};
use crate::engine::{Engine, evidence};
use crate::label::FindingCode;
use crate::raw::{self, Activity, FutexKind, ThreadProbe};
use crate::snapshot::{WorkerSample, WorkerSamples};
use crate::stacks::{Primitive, Stack, StackReader, Trace};

/// A new finding gets this many readings a second apart. The gaps then double, up to the longest.
const FIRST_READINGS: u32 = 3;
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(16);
/// After those, reading takes no more than one part in this many of the monitor's time, over all pools.
const DUTY: u32 = 1_000;
/// The most threads of the process that are searched for a lock's holder.
const THREADS_SEARCHED: usize = 1_024;

/// The monitor has one for a pool only while a finding needs stacks.
pub(super) struct StackSampler {
    /// Shared by the pools in trouble. The last to recover frees all that it has learned.
    reader: Arc<Mutex<StackReader>>,
    codes: Vec<FindingCode>,
    readings: u32,
    due: Duration,
}

impl StackSampler {
    pub(super) fn new() -> Self {
        thread_local!(static SHARED: RefCell<Weak<Mutex<StackReader>>> = const { RefCell::new(Weak::new()) });
        let reader = SHARED.with_borrow(Weak::upgrade).unwrap_or_default();
        SHARED.set(Arc::downgrade(&reader));
        Self { reader, codes: Vec::new(), readings: 0, due: Duration::ZERO }
    }

    pub(super) fn reader(&self) -> Arc<Mutex<StackReader>> {
        self.reader.clone()
    }

    /// `codes` are the findings that need stacks.
    pub(super) fn is_due(&mut self, codes: Vec<FindingCode>) -> bool {
        let now = now();
        if codes.iter().any(|code| !self.codes.contains(code)) {
            (self.readings, self.due) = (0, now);
        }
        self.codes = codes;
        now >= self.due
    }

    /// The findings whose stacks have been read since they began to need them.
    pub(super) fn read_for(&self) -> Vec<FindingCode> {
        if self.readings > 0 { self.codes.clone() } else { Vec::new() }
    }

    /// Sets the time of the next reading, after one that began at `start` and has just ended.
    pub(super) fn count_reading(&mut self, start: Duration) {
        self.readings += 1;
        let gap = self.readings.checked_sub(FIRST_READINGS).map_or(SHORTEST_GAP, |later| {
            let pools = Arc::strong_count(&self.reader) as u32;
            SHORTEST_GAP
                .saturating_mul(2_u32.saturating_pow(later))
                .min(LONGEST_GAP)
                .max(DUTY * pools * (now() - start))
        });
        self.due = start + gap;
    }
}

/// `threads` are those of `round.busy`. The rest of the process is searched only for a lock that has long been waited for.
pub(super) fn look_for_holders(reader: &mut StackReader, round: &mut WorkerSamples, threads: &[Option<ThreadProbe>]) {
    // A writer waits at the second word of a `RwLock`, whose state is in the first.
    let locks = Vec::from_iter(awaited_locks(&round.busy).into_iter().take(LISTED).map(|lock| lock - ONE_LOCK..=lock));
    if locks.is_empty() {
        return;
    }
    for (sample, thread) in round.busy.iter_mut().zip(threads) {
        sample.points_to = thread.map(|thread| locks_held(reader, thread, sample, &locks)).unwrap_or_default();
    }
    if !awaited_locks(round.busy.iter().filter(|sample| sample.age >= stall::SUSPECTED)).is_empty() {
        let is_outside = |other: &ThreadProbe| threads.iter().flatten().all(|own| own.id() != other.id());
        let outside = raw::threads().into_iter().filter(is_outside).take(THREADS_SEARCHED);
        round.outsiders = outside.filter_map(|thread| outsider(reader, thread, &locks)).take(LISTED).collect();
    }
}

/// `sample` is of `thread`, with its stack.
fn locks_held(
    reader: &mut StackReader,
    thread: ThreadProbe,
    sample: &WorkerSample,
    locks: &[RangeInclusive<u64>],
) -> Vec<u64> {
    // With inlining, a stack may not show a condition variable, so any wait that could be one is taken for one.
    let may_be_at_a_condvar = match sample.activity {
        Some(Activity::Futex { kind: FutexKind::Park, .. }) => false,
        Some(Activity::Futex { .. }) => {
            !sample.stack.as_deref().and_then(Stack::primitive).is_some_and(Primitive::is_lock)
        }
        Some(Activity::Runnable | Activity::Blocked) | None => true,
        Some(_) => false,
    };
    reader.guards(thread, locks, may_be_at_a_condvar).iter().map(|lock| *lock.end()).collect()
}

/// `None` unless `thread` waits for something while it holds one of `locks`.
fn outsider(reader: &mut StackReader, thread: ThreadProbe, locks: &[RangeInclusive<u64>]) -> Option<WorkerSample> {
    // Naming a stack costs far more, so it comes second.
    let locks = Some(reader.guards(thread, locks, false)).filter(|locks| !locks.is_empty())?;
    let (activity, trace) = (raw::activity(thread), reader.read(thread)?);
    let stack = reader.name(&[trace]).pop().map(Arc::new);
    let sample = WorkerSample { thread: thread.name()?.into(), activity, stack, ..WorkerSample::default() };
    let points_to = locks_held(reader, thread, &sample, &locks);
    (!points_to.is_empty()).then_some(WorkerSample { points_to, ..sample })
}

/// Samples up to `most` workers with their stacks, and gives the thread of each that is busy.
pub(super) fn read(
    engine: &Engine,
    reader: &mut StackReader,
    most: usize,
) -> (WorkerSamples, Vec<Option<ThreadProbe>>) {
    let (mut round, workers) = sampler::workers_with_snapshots(engine, most, true);
    let threads: Vec<_> = workers.iter().map(|worker| worker.thread).collect();
    let mut traces: Vec<_> = threads.iter().map(|thread| reader.read((*thread)?)).collect();
    if evidence::samples_computing(engine) {
        let own = ThreadProbe::of_this_thread().map(ThreadProbe::id);
        let computing = |(place, thread): (usize, &Option<ThreadProbe>)| {
            let is_computing = round.busy[place].activity == Some(Activity::Runnable) && traces[place].is_none();
            thread.filter(|thread| is_computing && Some(thread.id()) != own).map(|thread| (place, thread))
        };
        let (places, computing): (Vec<_>, Vec<_>) = threads.iter().enumerate().filter_map(computing).unzip();
        places.into_iter().zip(reader.sample(&computing)).for_each(|(place, trace)| traces[place] = trace);
    }
    // A worker whose task has ended meanwhile was somewhere else.
    let after: HashMap<_, _> = sampler::all_workers(engine).into_iter().map(|now| (now.number, now)).collect();
    for (trace, then) in traces.iter_mut().zip(&workers) {
        let now = after.get(&then.number);
        trace.take_if(|_| now.is_none_or(|now| now.finished != then.finished || now.busy_for() < then.busy_for()));
    }

    let distinct: Vec<Trace> = Vec::from_iter(HashSet::<_>::from_iter(traces.iter().flatten()).into_iter().cloned());
    let stacks: HashMap<_, _> = distinct.iter().zip(reader.name(&distinct).into_iter().map(Arc::new)).collect();
    for (sample, trace) in round.busy.iter_mut().zip(&traces) {
        sample.stack = trace.as_ref().map(|trace| stacks[trace].clone());
    }
    round.has_stacks = true;
    (round, threads)
}
