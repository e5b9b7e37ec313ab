//! The tokio runtime in whose context a pool's tasks run. Without that feature there is none.

use crate::engine::PoolSpec;

#[derive(Clone, Default)]
pub(crate) struct Runtime {
    #[cfg(feature = "tokio")]
    pub(crate) handle: Option<tokio::runtime::Handle>,
}

#[cfg(feature = "tokio")]
impl Runtime {
    /// Has each worker enter the runtime before its hooks, so that a task pays nothing.
    pub(crate) fn install(&self, spec: &mut PoolSpec) {
        let Some(handle) = self.handle.clone() else { return };
        let enter_for_good = move || {
            // The destructors of thread-locals need the context too. tokio frees it as the thread exits.
            std::mem::forget(handle.enter());
        };
        spec.threads.prepare = Some(Box::new(enter_for_good));
    }

    /// Calls `f` in the runtime's context, on a thread that may be no worker.
    pub(crate) fn within<T>(&self, f: impl FnOnce() -> T) -> T {
        // Entering panics while the thread's locals are being destroyed.
        let can_enter = || !tokio::runtime::Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed());
        let _entered = self.handle.as_ref().filter(|_| can_enter()).map(tokio::runtime::Handle::enter);
        f()
    }
}

#[cfg(not(feature = "tokio"))]
impl Runtime {
    pub(crate) fn install(&self, _: &mut PoolSpec) {}

    pub(crate) fn within<T>(&self, f: impl FnOnce() -> T) -> T {
        f()
    }
}
