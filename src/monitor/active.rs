//! The findings that hold now. One begins only once it has been seen for a moment, and ends only once it has not, so
//! that neither a blip nor a recurring fault makes it flicker.

use std::time::Duration;

use crate::diagnosis::{Cause, Finding};
use crate::event::EventKind;
use crate::label::FindingCode::{self, *};

#[derive(Debug, Default)]
pub(super) struct ActiveFindings(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    cause: Cause,
    first_seen: Duration,
    last_seen: Duration,
    has_begun: bool,
}

/// For how long a finding must be seen before it begins, and not seen before it ends.
fn delays(code: FindingCode) -> (Duration, Duration) {
    let (begin, end) = match code {
        StuckTask | ScheduleFailing | SpawnFailing => (900, 0),
        NeverGrows | Saturated | SaturatedBlocked | SaturatedCpu => (900, 2_000),
        SelfDeadlock | PoolDeadlock | HeldBack => (900, 3_000),
        ShutdownHeld => (200, 0),
        // Their rules have waited already.
        _ => (200, 3_000),
    };
    (Duration::from_millis(begin), Duration::from_millis(end))
}

/// Whether `new` explains what `old` did, so that `old` should not linger beside it.
pub(super) fn replaces(new: FindingCode, old: FindingCode) -> bool {
    let is_slowness = |code| matches!(code, Stalled | Contended | CpuStarved | TasksSlowed);
    match new {
        SelfDeadlock | PoolDeadlock => {
            is_slowness(old)
                || is_saturation(old)
                || matches!(old, LoadSurged | CallersHeld | SelfDeadlock | PoolDeadlock)
        }
        ShutdownHeld | ThreadChurn => is_slowness(old),
        Bursts => old == LoadSurged,
        StuckTask | SpawnFailing => is_saturation(old),
        ScheduleFailing => old == TasksFailing,
        _ => is_slowness(new) && is_slowness(old) || is_saturation(new) && is_saturation(old),
    }
}

pub(super) fn is_saturation(code: FindingCode) -> bool {
    matches!(code, NeverGrows | Saturated | SaturatedBlocked | SaturatedCpu)
}

impl Entry {
    fn code(&self) -> FindingCode {
        self.cause.finding.code
    }
}

impl ActiveFindings {
    /// Takes in what the rules found at `now`, and returns the events of those that began or ended.
    pub(super) fn update(&mut self, seen: Vec<Cause>, now: Duration) -> Vec<EventKind> {
        for cause in seen {
            match self.0.iter_mut().find(|entry| entry.code() == cause.finding.code) {
                Some(entry) => (entry.cause, entry.last_seen) = (cause, now),
                None => self.0.push(Entry { cause, first_seen: now, last_seen: now, has_begun: false }),
            }
        }
        self.0.sort_by_key(|entry| entry.code().rank());
        let is_due = |entry: &Entry| entry.last_seen == now && now - entry.first_seen >= delays(entry.code()).0;
        let current: Vec<_> = self.0.iter().filter(|entry| is_due(entry)).map(Entry::code).collect();
        let mut events = self.end(|entry| {
            let is_replaced = current.iter().any(|&new| replaces(new, entry.code()));
            entry.last_seen < now
                && (!entry.has_begun || is_replaced || now - entry.last_seen >= delays(entry.code()).1)
        });
        for entry in self.0.iter_mut().filter(|entry| !entry.has_begun && is_due(entry)) {
            entry.has_begun = true;
            let Finding { code, summary, culprits, .. } = &entry.cause.finding;
            let task = culprits.first().map(|culprit| culprit.name.as_str().into());
            events.push(EventKind::FindingBegan { code: *code, task, summary: summary.clone() });
        }
        events
    }

    /// For a pool that has terminated, or is no longer to be watched.
    pub(super) fn end_all(&mut self) -> Vec<EventKind> {
        self.end(|_| true)
    }

    fn end(&mut self, is_over: impl Fn(&Entry) -> bool) -> Vec<EventKind> {
        let (over, going_on): (Vec<_>, _) = std::mem::take(&mut self.0).into_iter().partition(is_over);
        self.0 = going_on;
        let event =
            |entry: Entry| EventKind::FindingEnded { code: entry.code(), lasted: entry.last_seen - entry.first_seen };
        over.into_iter().filter(|entry| entry.has_begun).map(event).collect()
    }

    /// Withdraws the size from findings that linger, unless `is_right` still holds of it.
    pub(super) fn withdraw_sizes(&mut self, is_right: impl Fn(usize) -> bool) {
        for entry in &mut self.0 {
            entry.cause.finding.suggested_threads.take_if(|size| !is_right(*size));
        }
    }

    /// Whether nothing holds, or is about to.
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Causes first.
    pub(super) fn findings(&self) -> impl Iterator<Item = &Finding> + Clone {
        self.0.iter().filter(|entry| entry.has_begun).map(|entry| &entry.cause.finding)
    }

    /// Those that have been seen, and have not yet begun.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().filter(|entry| !entry.has_begun).map(|entry| &entry.cause.finding)
    }

    /// Those that hold and do not merely linger.
    pub(super) fn seen_at(&self, now: Duration) -> impl Iterator<Item = &Cause> {
        self.0.iter().filter(move |entry| entry.has_begun && entry.last_seen == now).map(|entry| &entry.cause)
    }
}
