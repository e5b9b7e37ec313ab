//! Telling the rest of the program what the monitor finds, as it finds it.

use std::time::Duration;

use super::tracker::Tracker;
use super::{Episode, Point};
use crate::diagnosis::Finding;
use crate::label::FindingCode;

/// Hears of one source: whenever a finding begins or ends or an episode opens or closes, and about once a second while
/// either holds. It never hears of a source that is well.
///
/// It is called on the monitor's thread, or on the one that frees a pool, with no lock of the monitor held. It must not
/// block, or run user code.
pub(crate) trait Listener: Send + Sync {
    fn hear(&self, status: Status<'_>);
}

pub(crate) struct Status<'a> {
    /// Those that have begun and not ended.
    pub(crate) findings: Vec<Finding>,
    /// The one that is open or has just closed, with its number among those of its source.
    pub(crate) episode: Option<(u64, Episode)>,
    pub(crate) history: &'a dyn Fn() -> Vec<Point>,
}

/// What a listener last heard of a source.
#[derive(Debug, Default)]
pub(super) struct Heard {
    at: Duration,
    codes: Vec<FindingCode>,
    open_episode: Option<u64>,
}

/// A [`Status`] that waits for the tracker's lock to be let go.
pub(super) struct Notice {
    findings: Vec<Finding>,
    episode: Option<(u64, Episode)>,
}

impl Notice {
    /// `None` if the listener is up to date.
    pub(super) fn if_due(tracker: &mut Tracker) -> Option<Self> {
        let codes = tracker.active.begun().map(|cause| cause.code()).collect();
        let (now, last) =
            (Heard { at: tracker.past.at(), codes, open_episode: tracker.episodes.open_number() }, &tracker.heard);
        let has_changed = (&now.codes, now.open_episode) != (&last.codes, last.open_episode);
        let is_unwell = !now.codes.is_empty() || now.open_episode.is_some();
        // A finding's figures change all the time. A new second is the moment to repeat them, since it ends a point of history.
        if !(has_changed || is_unwell && now.at.as_secs() > last.at.as_secs()) {
            return None;
        }
        let episode = now.open_episode.or(last.open_episode).zip(tracker.episodes.latest());
        tracker.heard = now;
        Some(Self { findings: tracker.findings(), episode })
    }

    pub(super) fn send(self, listener: &dyn Listener, history: &dyn Fn() -> Vec<Point>) {
        listener.hear(Status { findings: self.findings, episode: self.episode, history });
    }
}
