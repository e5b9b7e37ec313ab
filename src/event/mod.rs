//! Transitions as events, and everyone who hears of them.

mod bus;
mod kind;
#[cfg(feature = "tracing")]
mod log;
mod recorder;
mod routine;
mod sequence;
mod subscription;

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use bus::{EventBus, Observer, PendingEvent};
pub use kind::EventKind;
pub use recorder::RecordedEvent;
pub(crate) use routine::Routine;
use sequence::Sequence;
pub use subscription::Events;

/// One transition in a pool. It prints as one line.
///
/// ```
/// use glasspool::{EventKind, ThreadPool};
///
/// let (log, lines) = std::sync::mpsc::channel();
/// let pool = ThreadPool::builder("images")
///     .observer(move |event| {
///         if let EventKind::TaskRejected { task, reason, .. } = event.kind() {
///             _ = log.send(format!("{} rejected {task}: {reason}", event.pool()));
///         }
///     })
///     .build()?;
/// pool.shutdown();
/// assert!(pool.task("resize").execute(|| ()).is_err());
/// assert_eq!(lines.try_recv()?, "images rejected resize: shutdown");
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Event {
    pool: Arc<str>,
    sequence: Sequence,
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::timestamp"))]
    time: SystemTime,
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    label: Option<Arc<str>>,
    #[cfg_attr(feature = "serde", serde(flatten))]
    kind: EventKind,
}

impl Event {
    /// The name of the pool.
    pub fn pool(&self) -> &str {
        &self.pool
    }

    /// A number that is unique in the pool. It rises along the life of one task, of one worker, and of the pool's
    /// state, even where the events reach an observer out of order on different threads.
    pub fn sequence(&self) -> u64 {
        self.sequence.get()
    }

    /// When it happened.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// The [label](crate::TaskBuilder::label) of the task that it happened to, if that has one.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} #{}] {}", self.pool, self.sequence(), self.kind)?;
        self.label.iter().try_for_each(|label| write!(f, ", label {label:?}"))
    }
}
