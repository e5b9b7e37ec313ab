//! Where the monitor posts what it finds in one registry, so that a reader need not ask a pool or the monitor.

use std::collections::BTreeMap;
#[cfg(feature = "http")]
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard};
#[cfg(feature = "serde")]
use std::{io, path::Path, sync::OnceLock};

use super::post::Post;
use super::{Health, Troubled, exit};
use crate::monitor::{self, Listener};
use crate::raw::{Process, ProcessLock};
#[cfg(feature = "serde")]
use crate::record::Recorder;
#[cfg(feature = "http")]
use crate::record::{Update, model::Change};
use crate::sort::Sort;

#[cfg(feature = "http")]
const CHANGES_KEPT: usize = 32;

#[derive(Default)]
pub(crate) struct Board {
    /// Held only to move pointers.
    posted: ProcessLock<Posted>,
    last_serial: AtomicU64,
    #[cfg(feature = "serde")]
    recorder: OnceLock<Recorder>,
}

#[derive(Default)]
struct Posted {
    /// In a forked child, none of this is true.
    process: Option<Process>,
    troubled: BTreeMap<u64, Arc<Troubled>>,
    #[cfg(feature = "http")]
    changes: VecDeque<Arc<Change>>,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, Posted> {
        let (mut posted, process) = (self.posted.lock(), Some(Process::current()));
        if posted.process != process {
            *posted = Posted { process, ..Posted::default() };
        }
        posted
    }

    /// `kind` is `pool`, or the kind of a watched executor.
    pub(crate) fn listener(self: &Arc<Self>, name: &str, kind: &'static str) -> Arc<dyn Listener> {
        let post = Arc::new(Post::new(self.clone(), name, kind));
        exit::note(&post);
        post
    }

    /// For when the pools have been stopped. It blocks for a moment, while the log and the record catch up.
    pub(crate) fn wind_up(&self) {
        exit::wind_up(|post| post.is_of_a_pool_on(self));
    }

    /// A number for a listener, an episode or a change, which is higher than any before.
    pub(super) fn next_serial(&self) -> u64 {
        self.last_serial.fetch_add(1, Relaxed) + 1
    }

    /// Gives what `listener` had posted before.
    pub(super) fn post(&self, listener: u64, troubled: Option<Arc<Troubled>>) -> Option<Arc<Troubled>> {
        let posted = &mut self.lock().troubled;
        match troubled {
            Some(troubled) => posted.insert(listener, troubled),
            None => posted.remove(&listener),
        }
    }

    pub(crate) fn health(&self) -> Health {
        let mut troubled = Vec::from_iter(self.lock().troubled.values().cloned());
        troubled.order_by(|a, b| a.name.cmp(&b.name));
        #[cfg(feature = "serde")]
        let (record_fault, record_losses) =
            self.recorder().map_or((None, 0), |it| (it.fault().map(|fault| fault.message), it.losses()));
        #[cfg(not(feature = "serde"))]
        let (record_fault, record_losses) = (None, 0);
        Health { troubled, stale_for: monitor::overdue(), record_fault, record_losses }
    }
}

#[cfg(feature = "serde")]
impl Board {
    pub(crate) fn recorder(&self) -> Option<&Recorder> {
        self.recorder.get()
    }

    pub(crate) fn record_to(&self, folder: &Path, limit: u64) -> io::Result<()> {
        if self.recorder().is_none() {
            // Of two that race, one ends again at once.
            _ = self.recorder.set(Recorder::start(folder, limit)?);
        }
        self.recorder().map_or(Ok(()), |recorder| recorder.confirm(folder, limit))
    }
}

#[cfg(feature = "http")]
impl Board {
    pub(crate) fn add_change(&self, change: Change) {
        let settings = Vec::from_iter(change.settings.iter().map(ToString::to_string)).join(", ");
        crate::log::change(change.pool.clone(), change.peer.clone(), change.forwarded_for.clone(), settings);
        self.recorder().inspect(|recorder| recorder.hand_over(self.next_serial(), Update::Change(change.clone())));
        let changes = &mut self.lock().changes;
        changes.push_back(Arc::new(change));
        changes.drain(..changes.len().saturating_sub(CHANGES_KEPT));
    }

    /// Oldest first.
    pub(crate) fn changes(&self) -> Vec<Arc<Change>> {
        self.lock().changes.iter().cloned().collect()
    }
}
