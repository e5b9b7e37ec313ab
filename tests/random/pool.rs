//! Either kind of pool.

use glasspool::{ScheduledPool, Stats, ThreadPool, WeakPool, WeakScheduledPool};

pub enum Pool<T = ThreadPool, S = ScheduledPool> {
    Threads(T),
    Scheduled(S),
}

pub type Weak = Pool<WeakPool, WeakScheduledPool>;

/// Calls a method that both kinds have.
macro_rules! either {
    ($pool:expr, $($call:tt)+) => {
        match &$pool {
            $crate::pool::Pool::Threads(pool) => pool.$($call)+,
            $crate::pool::Pool::Scheduled(pool) => pool.$($call)+,
        }
    };
}
pub(crate) use either;

impl Pool {
    pub fn stats(&self) -> Stats {
        either!(self, stats())
    }

    pub fn downgrade(&self) -> Weak {
        match self {
            Self::Threads(pool) => Pool::Threads(pool.downgrade()),
            Self::Scheduled(pool) => Pool::Scheduled(pool.downgrade()),
        }
    }
}

impl Weak {
    pub fn upgrade(&self) -> Option<Pool> {
        match self {
            Self::Threads(pool) => pool.upgrade().map(Pool::Threads),
            Self::Scheduled(pool) => pool.upgrade().map(Pool::Scheduled),
        }
    }
}
