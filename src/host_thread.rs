//! A thread of a watched executor, as other threads may see it.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crate::raw::ThreadProbe;

/// Only a thread that has run a ping has one. It is freed when the thread ends.
#[derive(Debug)]
pub(crate) struct HostThread {
    pub(crate) name: Arc<str>,
    pub(crate) probe: Option<ThreadProbe>,
    /// A [`PoolCall`], or zero.
    call: AtomicU8,
}

/// A call in which one of our pools keeps its caller's thread. A stack may not show it, since these are mostly inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum PoolCall {
    /// Any wait for tasks: on a handle, a map, a scope or a batch.
    Join = 1,
    Block,
    CallerRuns,
}

/// Ends what [`PoolCall::enter`] began.
pub(crate) struct InPoolCall(Option<Arc<HostThread>>);

thread_local!(static THIS: OnceCell<Arc<HostThread>> = const { OnceCell::new() });

impl HostThread {
    /// `None` in a thread that is ending.
    pub(crate) fn this() -> Option<Weak<Self>> {
        let new = || {
            let (thread, probe) = (std::thread::current(), ThreadProbe::of_this_thread());
            let name = thread.name().map(str::to_owned).or_else(|| probe?.name()).unwrap_or_default();
            Arc::new(Self { name: name.into(), probe, call: AtomicU8::new(0) })
        };
        THIS.try_with(|this| Arc::downgrade(this.get_or_init(new))).ok()
    }

    pub(crate) fn call(&self) -> Option<PoolCall> {
        let call = self.call.load(Relaxed);
        [PoolCall::Join, PoolCall::Block, PoolCall::CallerRuns].into_iter().find(|each| *each as u8 == call)
    }
}

impl PoolCall {
    /// Shows this thread as being in the call, unless it is in another already.
    #[inline]
    pub(crate) fn enter(self) -> InPoolCall {
        let this = THIS.try_with(|this| this.get().filter(|this| this.call.load(Relaxed) == 0).cloned());
        InPoolCall(this.ok().flatten().inspect(|this| this.call.store(self as u8, Relaxed)))
    }
}

impl Drop for InPoolCall {
    #[inline]
    fn drop(&mut self) {
        self.0.iter().for_each(|this| this.call.store(0, Relaxed));
    }
}
