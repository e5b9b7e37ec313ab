//! Threads that take turns: at a lock, or at something else of which there are few.

use super::locks::{Lock, awaited_lock, holds, is_one_lock};
use super::places::{Place, main_place, thing};
use super::tally;
use crate::diagnosis::thresholds::contention::*;
use crate::diagnosis::thresholds::threads::{self, MAIN_SHARE};
use crate::raw::{Activity, Call, FutexKind, Target};
use crate::snapshot::{WorkerSample, WorkerSamples};

/// What the threads take turns at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::diagnosis) struct Resource<'a> {
    waiters: Waiters<'a>,
    /// How many can hold it at once, if it is not known to be a lock.
    holders: Option<usize>,
}

/// How its waiters are recognised.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Waiters<'a> {
    At(u64),
    FileLock(&'a Target),
    /// Each sleeps on a word of its own: of that kind, or of any.
    OwnWord(Option<FutexKind>),
}

impl<'a> Waiters<'a> {
    fn of(sample: &'a WorkerSample) -> Option<Self> {
        match sample.activity.as_ref().filter(|_| !sample.waits_for_a_pool)? {
            Activity::Futex { address, .. } => Some(Self::At(*address)),
            Activity::Io(io) if io.call == Call::Lock => Some(Self::FileLock(&io.target)),
            _ => None,
        }
    }

    fn include(self, sample: &WorkerSample) -> bool {
        match (self, Waiters::of(sample), &sample.activity) {
            (Self::At(own), Some(Waiters::At(other)), _) => is_one_lock(own, other),
            (Self::FileLock(own), Some(Waiters::FileLock(other)), _) => own == other,
            (Self::OwnWord(own), Some(_), Some(Activity::Futex { kind, .. })) => own.is_none_or(|own| own == *kind),
            _ => false,
        }
    }
}

impl<'a> Resource<'a> {
    /// `stacked` are samples with stacks. What has no address is looked for only if the runs `have_slowed`.
    pub(in crate::diagnosis) fn find(
        rounds: &[&'a WorkerSamples],
        stacked: impl Iterator<Item = &'a WorkerSample> + Clone,
        have_slowed: bool,
    ) -> Option<Self> {
        let samples = || rounds.iter().flat_map(|round| &round.busy);
        let all = Some(samples().count()).filter(|all| *all >= FEWEST_SAMPLES)?;
        let share = |waiters: Waiters| samples().filter(|sample| waiters.include(sample)).count() as f64 / all as f64;
        let counted = |waiters| Some(Self { waiters, holders: Some(steady_holders(rounds, waiters)?) });

        let at_one_address = tally(samples().filter_map(Waiters::of)).into_iter().take(FEWEST_WORKERS);
        let is_shared = |waiters: &Waiters| {
            let workers = tally(samples().filter(|sample| waiters.include(sample)).map(|sample| sample.worker));
            workers.len() > 1 && share(*waiters) >= LEAST_SHARE
        };
        let found = at_one_address.map(|(waiters, _)| waiters).filter(is_shared).find_map(|waiters| {
            let stack = stacked.clone().filter(|sample| waiters.include(sample)).find_map(|one| one.stack.as_deref());
            let own = || samples().filter(|sample| waiters.include(sample));
            let locking = own().filter(|sample| awaited_lock(sample, stack).is_some()).count();
            let is_lock = matches!(waiters, Waiters::FileLock(_)) || locking as f64 > MAIN_SHARE * own().count() as f64;
            // Threads also share a condition variable to wait for separate answers, and then nobody holds anything.
            if is_lock { Some(Self { waiters, holders: None }) } else { counted(waiters) }
        });
        if found.is_some() || !have_slowed {
            return found;
        }
        let kinds = [Some(FutexKind::Other), Some(FutexKind::Park), None].map(Waiters::OwnWord);
        kinds.into_iter().filter(|&waiters| share(waiters) >= LEAST_SHARE_TO_INFER).find_map(counted).or_else(|| {
            let is_at_a_lock = |one: &&WorkerSample| awaited_lock(one, one.stack.as_deref()) == Some(Lock::Unplaced);
            let (all, locking) = (stacked.clone().count(), stacked.filter(is_at_a_lock).count());
            let is_plain = all >= threads::FEWEST_SAMPLES && locking as f64 >= LEAST_SHARE_TO_INFER * all as f64;
            is_plain.then_some(Self { waiters: kinds[0], holders: None })
        })
    }

    pub(in crate::diagnosis) fn keeps_waiting(self, sample: &WorkerSample) -> bool {
        self.waiters.include(sample)
    }

    pub(in crate::diagnosis) fn words(self) -> String {
        match (self.waiters, self.holders) {
            (_, Some(count)) => format!("something that only {count} can hold at once"),
            (Waiters::At(_), None) => "one lock".to_owned(),
            (Waiters::FileLock(file), None) => format!("the lock on {}", thing(file)),
            (Waiters::OwnWord(_), None) => "a lock".to_owned(),
        }
    }

    /// The name of the tasks that hold it, and where they are meanwhile.
    ///
    /// Tasks that merely run beside the waiters are not named. A holder is there whenever somebody waits, and either it
    /// has the lock's guard or tasks of its name wait for it too.
    pub(in crate::diagnosis) fn holder(
        self,
        rounds: &[&'a WorkerSamples],
        stacked: impl Iterator<Item = &'a WorkerSample> + Clone,
    ) -> Option<(&'a str, Place<'a>)> {
        let crowded = || rounds.iter().filter(|round| round.busy.iter().any(|sample| self.keeps_waiting(sample)));
        let samples = || crowded().flat_map(|round| &round.busy);
        let is_free = |sample: &WorkerSample, name: &str| !self.keeps_waiting(sample) && *sample.task == *name;
        let has_guard = |sample: &&WorkerSample| matches!(self.waiters, Waiters::At(lock) if holds(sample, lock));
        let guarding = stacked.clone().filter(has_guard);
        let waiting = tally(samples().filter(|sample| self.keeps_waiting(sample)).map(|sample| &*sample.task));
        let mut names = tally(guarding.clone().map(|sample| &*sample.task)).into_iter().chain(waiting);
        let (name, _) = names.find(|(name, _)| {
            let present = crowded().filter(|round| round.busy.iter().any(|sample| is_free(sample, name))).count();
            present as f64 >= HOLDER_PRESENCE * crowded().count() as f64
        })?;
        // Its work outside the lock is not where it holds it. That has no round to itself, with everyone else waiting.
        let free = |round: &WorkerSamples| round.busy.iter().filter(|sample| is_free(sample, name)).count();
        let tightest = crowded().filter(|round| free(round) <= self.holders.unwrap_or(1));
        let holding = tightest.flat_map(|round| &round.busy).filter(|sample| is_free(sample, name));
        let shows_guards = guarding.clone().next().is_some();
        let stacked = stacked.filter(|sample| is_free(sample, name) && (!shows_guards || has_guard(sample)));
        Some((name, main_place(holding, stacked)))
    }
}

/// How many hold the thing, if the number of threads that do not wait for it is never zero and hardly varies. Threads
/// that wait for answers of their own do so independently, and then it does.
fn steady_holders(rounds: &[&WorkerSamples], waiters: Waiters) -> Option<usize> {
    let free = |busy: &[WorkerSample]| busy.iter().filter(|sample| !waiters.include(sample)).count() as f64;
    let crowded = rounds.iter().filter(|round| round.busy.len() >= FEWEST_WORKERS);
    let counts: Vec<_> = crowded.map(|round| (free(&round.busy), round.busy.len() as f64)).collect();
    let mean = |of: &dyn Fn(&(f64, f64)) -> f64| counts.iter().map(of).sum::<f64>() / counts.len() as f64;
    let (holders, workers) = (mean(&|(free, _)| *free), mean(&|(_, all)| *all));
    let (variance, by_chance) = (mean(&|(free, _)| (free - holders).powi(2)), holders * (1.0 - holders / workers));
    let is_always_held = mean(&|(free, _)| f64::from(*free == 0.0)) <= MOST_ROUNDS_UNHELD;
    (counts.len() >= FEWEST_ROUNDS && is_always_held && variance <= STEADY * by_chance)
        .then(|| holders.round() as usize)
}
