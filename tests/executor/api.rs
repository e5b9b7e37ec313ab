//! The traits that the public types promise.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;

use glasspool::*;

use crate::support::GUARD;

macro_rules! assert_bounds {
    ([$($bounds:tt)+]: $($type:ty),+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

assert_bounds!([Clone + Debug + Send + Sync + 'static]:
    ThreadPool, WeakPool, Registry, Config, Queue, Growth, Rejection, Stats, TaskInfo, Event, EventKind, RunState);
assert_bounds!([Error + Send + Sync + 'static]:
    ConfigError, Rejected, JoinError, Panic, WaitError, Interrupted, InvokeError, InvokeAnyError<std::io::Error>);
assert_bounds!([Debug + Send + 'static]: Builder, WorkerThread, Task, Events, TaskBuilder<'static>);
assert_bounds!([Future<Output = Result<Cell<u8>, JoinError>> + Debug + Send + Sync + Unpin]: TaskHandle<Cell<u8>>);

#[test]
fn every_error_goes_into_anyhow_even_with_a_task_that_is_not_sync() {
    fn serve(threads: usize, shut_down: bool) -> anyhow::Result<u8> {
        let (pool, not_sync) = (ThreadPool::fixed("p", threads).build()?, Cell::new(7));
        shut_down.then(|| pool.shutdown());
        let value = pool.submit(move || not_sync.get())?.join()?;
        pool.wait_idle(GUARD)?;
        Ok(value)
    }
    assert_eq!(serve(1, false).unwrap(), 7);
    assert!(serve(0, false).unwrap_err().is::<ConfigError>());
    assert_eq!(serve(1, true).unwrap_err().downcast::<Rejected>().unwrap().reason(), RejectReason::Shutdown);
}
