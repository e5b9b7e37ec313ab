//! The findings that hold now. One begins only once it has been seen for a moment, and ends only once it has not, so
//! that neither a blip nor a recurring fault makes it flicker. The delays are in the table of findings.

use std::time::Duration;

use crate::diagnosis::Cause;
use crate::event::EventKind;
use crate::label::FindingCode;
use crate::sort::Sort;

/// In order of rank.
#[derive(Debug, Default)]
pub(super) struct ActiveFindings(Vec<ActiveFinding>);

#[derive(Debug)]
struct ActiveFinding {
    cause: Cause,
    first_seen: Duration,
    last_seen: Duration,
    has_begun: bool,
}

impl ActiveFinding {
    fn code(&self) -> FindingCode {
        self.cause.code()
    }

    /// Whether it has begun by `time`, or will have if it is still seen then.
    fn is_due(&self, time: Duration) -> bool {
        time - self.first_seen >= self.code().row().begins_after
    }
}

impl ActiveFindings {
    /// Takes in what the rules found at `now`, and returns the events of those that began or ended.
    pub(super) fn update(
        &mut self,
        seen: Vec<Cause>,
        now: Duration,
        may_begin: impl Fn(FindingCode) -> bool,
    ) -> Vec<EventKind> {
        for cause in seen {
            match self.0.iter_mut().find(|active| active.code() == cause.code()) {
                Some(active) => (active.cause, active.last_seen) = (cause, now),
                None => self.0.push(ActiveFinding { cause, first_seen: now, last_seen: now, has_begun: false }),
            }
        }
        self.0.order_by_key(|active| active.code().rank());
        let is_current = |active: &ActiveFinding| {
            active.last_seen == now && (active.has_begun || active.is_due(now) && may_begin(active.code()))
        };
        let current: Vec<_> = self.0.iter().filter(|active| is_current(active)).map(ActiveFinding::code).collect();
        let mut events = self.end(|active| {
            let (code, unseen) = (active.code(), now - active.last_seen);
            let has_a_successor = current.iter().any(|new| new.succeeds(code));
            !unseen.is_zero() && (!active.has_begun || has_a_successor || unseen >= code.row().ends_after)
        });
        for active in self.0.iter_mut().filter(|active| !active.has_begun && is_current(active)) {
            active.has_begun = true;
            let (task, summary) = (active.cause.task().map(Into::into), active.cause.summary().to_owned());
            events.push(EventKind::FindingBegan { code: active.code(), task, summary });
        }
        events
    }

    /// For a pool that has terminated, or is no longer to be watched.
    pub(super) fn end_all(&mut self) -> Vec<EventKind> {
        self.end(|_| true)
    }

    fn end(&mut self, is_over: impl Fn(&ActiveFinding) -> bool) -> Vec<EventKind> {
        let (over, going_on): (Vec<_>, _) = std::mem::take(&mut self.0).into_iter().partition(is_over);
        self.0 = going_on;
        let event = |over: ActiveFinding| EventKind::FindingEnded {
            code: over.code(),
            lasted: over.last_seen - over.first_seen,
        };
        over.into_iter().filter(|active| active.has_begun).map(event).collect()
    }

    /// Whether nothing holds, or is about to.
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that have begun, and those that have only been seen.
    pub(super) fn all(&self) -> impl Iterator<Item = &Cause> {
        self.0.iter().map(|active| &active.cause)
    }

    pub(super) fn begun(&self) -> impl Iterator<Item = &Cause> + Clone {
        self.0.iter().filter(|active| active.has_begun).map(|active| &active.cause)
    }

    /// Those that hold and do not merely linger.
    pub(super) fn seen_at(&self, now: Duration) -> impl Iterator<Item = &Cause> {
        self.0.iter().filter(move |active| active.has_begun && active.last_seen == now).map(|active| &active.cause)
    }

    /// The codes that show stacks, and that hold or will have begun by `next_tick`.
    pub(super) fn needing_stacks(&self, next_tick: Duration) -> Vec<FindingCode> {
        let due = self.0.iter().filter(|active| active.is_due(next_tick)).map(ActiveFinding::code);
        due.filter(|code| code.row().has_stacks).collect()
    }
}
