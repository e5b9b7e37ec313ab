//! What samples of threads show: where they wait, at which locks, and whether they take turns.
//!
//! Nothing here knows of a queue or of settings, so it holds for any set of threads.

mod locks;
mod pace;
mod places;
mod turns;
mod whereabouts;

pub(crate) use locks::awaited_locks;
pub(super) use pace::{even_pace, share_their_delays};
pub(super) use places::{main_place, main_stack, may_wait_for_ever};
pub(super) use turns::Resource;
pub(super) use whereabouts::{Whereabouts, whereabouts};

use super::thresholds::threads::{CLEARLY_ASLEEP, CLEARLY_COMPUTING, FEWEST_SAMPLES};
use crate::raw::Activity;
use crate::snapshot::{WorkerSample, WorkerSamples};
use crate::sort::Sort;
use crate::stacks::{self, Stack};

/// Like ones grouped, the commonest first.
pub(crate) fn stacks_of<'a>(samples: impl IntoIterator<Item = &'a WorkerSample>) -> Vec<Stack> {
    let named = |sample: &'a WorkerSample| Some((&*sample.thread, sample.stack.as_deref()?));
    stacks::group(samples.into_iter().filter_map(named))
}

/// How often workers were found in a task, and in what state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Occupancy {
    samples: usize,
    busy: usize,
    /// Of those, the ones where the OS had the thread on a core or waiting for one, and those where it was asleep.
    computing: usize,
    pub(super) asleep: usize,
}

impl<'a> FromIterator<&'a WorkerSamples> for Occupancy {
    fn from_iter<I: IntoIterator<Item = &'a WorkerSamples>>(rounds: I) -> Self {
        let mut all = Self::default();
        for round in rounds {
            all.samples += round.workers;
            all.busy += round.busy.len();
            for activity in round.busy.iter().filter_map(|sample| sample.activity.as_ref()) {
                *if *activity == Activity::Runnable { &mut all.computing } else { &mut all.asleep } += 1;
            }
        }
        all
    }
}

impl Occupancy {
    pub(super) fn busy_share(&self) -> f64 {
        self.busy as f64 / self.samples.max(1) as f64
    }

    /// `None` if the OS told nothing.
    pub(super) fn computing_share(&self) -> Option<f64> {
        let told = self.computing + self.asleep;
        (told > 0).then(|| self.computing as f64 / told as f64)
    }

    /// Whether more samples are unlikely to change the picture.
    pub(crate) fn is_clear(&self) -> bool {
        self.computing_share().map_or(self.busy >= FEWEST_SAMPLES, |share| {
            self.asleep >= FEWEST_SAMPLES && share < CLEARLY_ASLEEP
                || share > CLEARLY_COMPUTING.0 && self.computing >= CLEARLY_COMPUTING.1
        })
    }
}

/// Each different item with how often it occurs, the commonest first. Equals keep their order.
fn tally<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts: Vec<(T, usize)> = Vec::new();
    for item in items {
        match counts.iter_mut().find(|(known, _)| *known == item) {
            Some((_, count)) => *count += 1,
            None => counts.push((item, 1)),
        }
    }
    counts.order_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}
