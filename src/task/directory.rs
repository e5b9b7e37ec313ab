//! Finding a pool by its id.
//!
//! A waiting task keeps only the id of its pool. A reference would have every submitter update one count twice for each
//! task, and few tasks are ever withdrawn and need it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::Owner;
use crate::callback::PoolId;

static POOLS: RwLock<BTreeMap<PoolId, Weak<dyn Owner>>> = RwLock::new(BTreeMap::new());

std::thread_local! {
    /// The pool that this thread found last, which spares it the lock. Ids are not reused, so it is never wrong.
    static LAST_FOUND: RefCell<Option<(PoolId, Weak<dyn Owner>)>> = const { RefCell::new(None) };
}

/// Keeps a pool in the directory until it is dropped.
pub(crate) struct Listing(PoolId);

impl Listing {
    pub(crate) fn new(id: PoolId, pool: Weak<dyn Owner>) -> Self {
        POOLS.write().insert(id, pool);
        Self(id)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        POOLS.write().remove(&self.0);
    }
}

/// `None` once the pool has been freed. Also works in a thread-local's destructor.
#[inline]
pub(super) fn find_pool(id: PoolId) -> Option<Arc<dyn Owner>> {
    let found_again = LAST_FOUND.try_with(|last| last.borrow().as_ref().filter(|last| last.0 == id)?.1.upgrade());
    found_again.ok().flatten().or_else(|| look_up(id))
}

#[cold]
fn look_up(id: PoolId) -> Option<Arc<dyn Owner>> {
    let pool = POOLS.read().get(&id)?.clone();
    _ = LAST_FOUND.try_with(|last| last.replace(Some((id, pool.clone()))));
    pool.upgrade()
}
