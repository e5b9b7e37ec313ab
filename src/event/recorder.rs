//! The flight recorder: a pool's recent lifecycle events, with repeats folded.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, SystemTime};

use super::{Event, EventKind};
use crate::clock::Stamp;

const CAPACITY: usize = 64;
/// A storm interleaves a few kinds of event, so a repeat is looked for this far back.
const LOOKBACK: usize = 12;
/// After a pause this long, the same event is news again.
const FOLD_GAP: Duration = Duration::from_secs(5);
const MESSAGE_LIMIT: usize = 1024;

/// An event in the flight recorder, standing for those like it that came close behind.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RecordedEvent {
    /// The first of them. A long message is cut to 1,024 characters.
    pub event: Event,
    /// How many there were, the first included.
    pub count: u64,
    /// When the last of them happened.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::timestamp"))]
    pub last_time: SystemTime,
    /// When the first and the last happened, by a clock that cannot be set.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) stamps: (Stamp, Stamp),
}

impl fmt::Display for RecordedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => write!(f, "{}", self.event),
            count => write!(f, "{} ({count} times)", self.event),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Recorder(VecDeque<RecordedEvent>);

impl Recorder {
    pub(super) fn wants(kind: &EventKind) -> bool {
        match kind {
            EventKind::TaskAccepted { .. } | EventKind::TaskStarted { .. } => false,
            EventKind::TaskFinished { outcome, .. } => outcome.is_notable(),
            _ => true,
        }
    }

    /// False if it was folded into an earlier one.
    pub(super) fn record(&mut self, event: &Event, now: Stamp) -> bool {
        // Folding across a change of state or settings would hide which side of it an event fell on.
        let is_landmark = |kind: &_| matches!(kind, EventKind::StateChanged { .. } | EventKind::Reconfigured { .. });
        let mut recent = self.0.iter_mut().rev().take(LOOKBACK).take_while(|known| !is_landmark(&known.event.kind));
        let alike = recent.find(|known| is_repeat(&known.event.kind, &event.kind));
        if let Some(known) = alike.filter(|known| now.since(known.stamps.1) < FOLD_GAP) {
            known.count += 1;
            (known.last_time, known.stamps.1) = (event.time, now);
            return false;
        }
        if self.0.len() == CAPACITY {
            self.0.pop_front();
        }
        self.0.push_back(RecordedEvent {
            event: for_the_record(event),
            count: 1,
            last_time: event.time,
            stamps: (now, now),
        });
        true
    }

    pub(super) fn events(&self) -> Vec<RecordedEvent> {
        self.0.iter().cloned().collect()
    }
}

fn is_repeat(earlier: &EventKind, later: &EventKind) -> bool {
    use EventKind::*;
    match (earlier, later) {
        (WorkerStarted { reason: a, .. }, WorkerStarted { reason: b, .. }) => a == b,
        (WorkerStartFailed { reason: a, .. }, WorkerStartFailed { reason: b, .. }) => a == b,
        (WorkerIdleTimeout { action: a, .. }, WorkerIdleTimeout { action: b, .. }) => a == b,
        (WorkerExited { reason: a, .. }, WorkerExited { reason: b, .. }) => a == b,
        (TaskFinished { task: a, outcome: x, .. }, TaskFinished { task: b, outcome: y, .. }) => (x, a) == (y, b),
        (CallerRunFailed { task: a, outcome: x, .. }, CallerRunFailed { task: b, outcome: y, .. }) => (x, a) == (y, b),
        (TaskRejected { .. }, TaskRejected { .. }) | (RunTimedOut { .. }, RunTimedOut { .. }) => earlier == later,
        _ => false,
    }
}

/// A copy of bounded size that owns nothing of the user's.
fn for_the_record(event: &Event) -> Event {
    let mut copy = event.clone();
    match &mut copy.kind {
        EventKind::TaskFinished { message: Some(text), .. }
        | EventKind::CallerRunFailed { message: Some(text), .. }
        | EventKind::WorkerStartFailed { error: Some(text), .. } => {
            *text = text.chars().take(MESSAGE_LIMIT).collect();
        }
        EventKind::Reconfigured { old, new } => {
            let same_policy = old.rejection == new.rejection;
            (**old, **new) = (old.for_the_record(), new.for_the_record());
            if same_policy {
                new.rejection = old.rejection.clone();
            }
        }
        _ => {}
    }
    copy
}
