//! Finding a pool by its id.
//!
//! A waiting task keeps only the id of its pool. A reference would have every submitter update one count twice for each
//! task, and few tasks are ever withdrawn and need it.

use std::sync::{Arc, Weak};

use super::Owner;
use crate::callback::PoolId;
use crate::raw::ProcessLock;
use crate::sync::CachePadded;

/// Enough that two busy pools seldom share a lock.
const SHARDS: usize = 64;

type Shard = ProcessLock<Vec<(PoolId, Weak<dyn Owner>)>>;

static POOLS: [CachePadded<Shard>; SHARDS] = [const { CachePadded::new(Shard::new(Vec::new())) }; SHARDS];

#[inline]
fn shard_of(id: PoolId) -> &'static Shard {
    &POOLS[id.bucket(SHARDS)]
}

/// Keeps a pool in the directory until it is dropped.
pub(crate) struct Listing(PoolId);

impl Listing {
    pub(crate) fn new(id: PoolId, pool: Weak<dyn Owner>) -> Self {
        shard_of(id).lock().push((id, pool));
        Self(id)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut shard = shard_of(self.0).lock();
        shard.retain(|(id, _)| *id != self.0);
        shard.shrink_to_fit();
    }
}

/// `None` once the pool has been freed.
#[inline]
pub(crate) fn find_pool(id: PoolId) -> Option<Arc<dyn Owner>> {
    shard_of(id).lock().iter().find(|(listed, _)| *listed == id)?.1.upgrade()
}
