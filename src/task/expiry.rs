//! The deadlines of waiting tasks that have one of their own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::Tracked;
use crate::clock::Stamp;
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct Expiries(Mutex<Tasks>);

#[derive(Default)]
struct Tasks {
    by_deadline: BTreeMap<(Stamp, u64), Weak<dyn Tracked>>,
    last_id: u64,
}

/// One task's deadline. Dropping it takes it out of its [`Expiries`].
pub(crate) struct Expiry {
    expiries: Arc<Expiries>,
    key: (Stamp, u64),
}

impl Expiries {
    pub(crate) fn add(self: &Arc<Self>, at: Stamp, task: &Arc<dyn Tracked>) -> Expiry {
        let mut tasks = self.0.lock();
        tasks.last_id += 1;
        let key = (at, tasks.last_id);
        tasks.by_deadline.insert(key, Arc::downgrade(task));
        Expiry { expiries: self.clone(), key }
    }

    /// Takes out a task whose deadline has passed, or else says when the next one will.
    pub(crate) fn pop_due(&self, now: Stamp) -> Result<Weak<dyn Tracked>, Stamp> {
        match self.0.lock().by_deadline.first_entry() {
            Some(first) if first.key().0 <= now => Ok(first.remove()),
            first => Err(first.map_or(Stamp::NEVER, |first| first.key().0)),
        }
    }
}

impl Expiry {
    pub(crate) fn at(&self) -> Stamp {
        self.key.0
    }
}

impl Drop for Expiry {
    fn drop(&mut self) {
        self.expiries.0.lock().by_deadline.remove(&self.key);
    }
}
