//! The messages of recent failures and panics, which the flight recorder would fold into one.

use parking_lot::Mutex;

use crate::clock::Stamp;
use crate::task::NameId;

const MESSAGES_KEPT: usize = 16;
const MESSAGE_CHARS: usize = 300;

/// The runs of one name that failed or panicked with one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) name: NameId,
    /// Cut short if it is long.
    pub(crate) message: String,
    pub(crate) count: u64,
    pub(crate) first: Stamp,
}

/// Keeps the first few different messages until it is emptied, since the first failure often causes the rest.
#[derive(Default)]
pub(crate) struct FailureLog(Mutex<Vec<Failure>>);

impl FailureLog {
    pub(crate) fn record(&self, name: NameId, message: &str, at: Stamp) {
        let message = &message[..message.char_indices().nth(MESSAGE_CHARS).map_or(message.len(), |(end, _)| end)];
        let mut kept = self.0.lock();
        if let Some(known) = kept.iter_mut().find(|known| known.name == name && known.message == message) {
            known.count += 1;
        } else if kept.len() < MESSAGES_KEPT {
            kept.push(Failure { name, message: message.to_owned(), count: 1, first: at });
        }
    }

    /// Those since the last call, in the order that each was first seen.
    pub(crate) fn take(&self) -> Vec<Failure> {
        std::mem::take(&mut self.0.lock())
    }
}
