//! Finding a pool by its id.
//!
//! A waiting task keeps only the id of its pool. A reference would have every submitter update one count twice for each
//! task, and few tasks are ever withdrawn and need it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::Owner;
use crate::callback::PoolId;
use crate::raw::ProcessLock;
use crate::sync::{CAN_BE_MANUAL, CachePadded, Driven};

/// Enough that two busy pools seldom share a lock.
const SHARDS: usize = 64;

type Shard = ProcessLock<Vec<(PoolId, Weak<dyn Owner>)>>;

static POOLS: [CachePadded<Shard>; SHARDS] = [const { CachePadded::new(Shard::new(Vec::new())) }; SHARDS];

/// While there are none, no wait need ask which pool it is for.
static MANUAL_POOLS: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn shard_of(id: PoolId) -> &'static Shard {
    &POOLS[id.bucket(SHARDS)]
}

/// Keeps a pool in the directory until it is dropped.
pub(crate) struct Listing {
    id: PoolId,
    is_manual: bool,
}

impl Listing {
    pub(crate) fn new(id: PoolId, pool: Weak<dyn Owner>, is_manual: bool) -> Self {
        shard_of(id).lock().push((id, pool));
        MANUAL_POOLS.fetch_add(is_manual.into(), Relaxed);
        Self { id, is_manual }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut shard = shard_of(self.id).lock();
        shard.retain(|(id, _)| *id != self.id);
        shard.shrink_to_fit();
        MANUAL_POOLS.fetch_sub(self.is_manual.into(), Relaxed);
    }
}

/// The pool that `which` names, if it is a manual one.
#[inline(always)]
pub(super) fn find_manual(which: impl FnOnce() -> Option<PoolId>) -> Option<Arc<dyn Driven>> {
    (CAN_BE_MANUAL && MANUAL_POOLS.load(Relaxed) > 0).then(|| find_pool(which()?)?.as_driven())?
}

/// `None` once the pool has been freed.
#[inline]
pub(crate) fn find_pool(id: PoolId) -> Option<Arc<dyn Owner>> {
    shard_of(id).lock().iter().find(|(listed, _)| *listed == id)?.1.upgrade()
}
