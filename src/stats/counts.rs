//! A counter for each value of a label.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Acquire};

use crate::label::Label;

/// Counts broken down by a label, such as the reason that a worker exited.
///
/// ```
/// use glasspool::{StartReason, ThreadPool};
///
/// let pool = ThreadPool::fixed("warm", 3).build()?;
/// pool.prestart_all_core_threads();
/// assert_eq!(pool.stats().worker_starts.get(StartReason::Prestart), 3);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Counts<L>(Vec<(L, u64)>);

impl<L: Copy + PartialEq> Counts<L> {
    pub(crate) fn from_fn(labels: impl IntoIterator<Item = L>, count: impl Fn(L) -> u64) -> Self {
        Self(labels.into_iter().map(|label| (label, count(label))).collect())
    }

    /// The count for one value of the label.
    pub fn get(&self, label: L) -> u64 {
        self.iter().find(|&(known, _)| known == label).map_or(0, |(_, count)| count)
    }

    /// The sum of them all.
    pub fn total(&self) -> u64 {
        self.iter().map(|(_, count)| count).sum()
    }

    /// Every value that the label can take, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (L, u64)> {
        self.0.iter().copied()
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.0.iter_mut().for_each(|(label, count)| *count += other.get(*label));
    }
}

impl<L: std::fmt::Debug> std::fmt::Debug for Counts<L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.0.iter().map(|(label, count)| (label, count))).finish()
    }
}

/// A map from label to count. A pair of labels is joined by a slash.
#[cfg(feature = "serde")]
impl<L: crate::label::LabelSet> serde::Serialize for Counts<L> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(labels, count)| (labels.values().join("/"), count)))
    }
}

/// The live form of [`Counts`].
#[derive(Debug)]
pub(crate) struct Counters<L>(Box<[AtomicU64]>, PhantomData<L>);

impl<L: Label> Default for Counters<L> {
    fn default() -> Self {
        Self(L::ALL.iter().map(|_| AtomicU64::new(0)).collect(), PhantomData)
    }
}

impl<L: Label + PartialEq> Counters<L> {
    pub(crate) fn count(&self, label: L) {
        self.0[label.index()].fetch_add(1, AcqRel);
    }

    pub(crate) fn get(&self, label: L) -> u64 {
        self.0[label.index()].load(Acquire)
    }

    pub(super) fn read(&self) -> Counts<L> {
        Counts::from_fn(L::ALL.iter().copied(), |label| self.get(label))
    }
}
