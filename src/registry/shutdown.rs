//! Stopping all of a registry's pools together.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use parking_lot::Mutex;

use super::Registry;
use crate::engine::{Engine, WaitError, snapshot, waits};

/// The pools that [`Registry::shutdown_gracefully`] could not stop cleanly.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShutdownError {
    /// Each one's name and what held it up, in the order of the names.
    pub pools: Vec<(String, WaitError)>,
}

impl fmt::Display for ShutdownError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pools = self.pools.iter().map(|(name, error)| format!("pool {name:?}: {error}"));
        f.write_str(&Vec::from_iter(pools).join("\n"))
    }
}

impl std::error::Error for ShutdownError {}

impl Registry {
    /// Shuts every pool down and waits for them all, on any runtime. It blocks only if the OS refuses it a thread.
    ///
    /// One pool's tasks may give work to another. So at first the pools stay open, until all are idle at once or half of
    /// `grace` has passed. Then each is stopped as by [`ThreadPool::shutdown_gracefully`](crate::ThreadPool::shutdown_gracefully),
    /// all at the same time, with what is left of `grace`. Last, their open episodes are ended, and the log and the record get
    /// up to a second more to catch up.
    ///
    /// It begins when it is first polled. Like any future it stops if it is dropped, but pools that have been shut down
    /// by then go on to their end.
    ///
    /// ```
    /// use glasspool::{Registry, ThreadPool};
    /// # futures_lite::future::block_on(async {
    ///
    /// let (orders, mail) = (ThreadPool::single("orders").build()?, ThreadPool::single("mail").build()?);
    /// let receipt = orders.submit(move || mail.submit(|| "sent"))?;
    /// Registry::global().shutdown_gracefully(std::time::Duration::from_secs(20)).await?;
    /// assert_eq!(receipt.await??.await?, "sent");
    /// # anyhow::Ok(()) })?;
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// It names each pool that dropped tasks or still runs some. If it is called from a task or hook of one of the pools,
    /// it names that pool with [`WaitError::WouldDeadlock`], and stops none.
    pub fn shutdown_gracefully(
        &self,
        grace: Duration,
    ) -> impl Future<Output = Result<(), ShutdownError>> + Send + 'static + use<> {
        let registry = self.clone();
        async move {
            let start = Instant::now();
            let is_callers =
                |pool: &Arc<Engine>| waits::wait_idle(pool, Duration::ZERO) == Err(WaitError::WouldDeadlock);
            if let Some(own) = registry.pools().into_iter().find(is_callers) {
                return Err(ShutdownError { pools: vec![(own.name.to_string(), WaitError::WouldDeadlock)] });
            }
            let waiting = registry.clone();
            on_a_thread(move || waiting.await_quiet(start, grace / 2)).await;
            let result = stop_all(registry.pools(), grace.saturating_sub(start.elapsed())).await;
            on_a_thread(move || registry.board().wind_up()).await;
            result
        }
    }

    fn pools(&self) -> Vec<Arc<Engine>> {
        self.groups().into_iter().flat_map(|group| group.pools).collect()
    }

    /// If each pool was idle at some moment and none accepted a task meanwhile, then all are idle.
    fn await_quiet(&self, start: Instant, limit: Duration) {
        let accepted = || Vec::from_iter(self.pools().iter().map(|pool| (pool.id, snapshot::stats(pool).accepted)));
        while start.elapsed() < limit {
            let before = accepted();
            let becomes_idle =
                |pool: &Arc<Engine>| waits::wait_idle(pool, limit.saturating_sub(start.elapsed())).is_ok();
            if !self.pools().iter().all(becomes_idle) || accepted() == before {
                return;
            }
        }
    }
}

/// With no thread to be had, it does not call `wait`, which would block the caller's.
async fn on_a_thread(wait: impl FnOnce() + Send + 'static) {
    // `None` once it is done.
    let waker = Arc::new(Mutex::new(Some(Waker::noop().clone())));
    let shared = waker.clone();
    let run = move || {
        wait();
        let waker = shared.lock().take();
        waker.into_iter().for_each(Waker::wake);
    };
    if thread::Builder::new().name("glasspool-stop".into()).spawn(run).is_ok() {
        poll_fn(|context| match &mut *waker.lock() {
            Some(waker) => {
                waker.clone_from(context.waker());
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await;
    }
}

async fn stop_all(pools: Vec<Arc<Engine>>, grace: Duration) -> Result<(), ShutdownError> {
    let mut stops = Vec::new();
    // Each begins when it is first polled, and then goes on by itself.
    for pool in pools {
        let (name, mut stop) = (pool.name.to_string(), Box::pin(waits::shutdown_gracefully(pool, grace)));
        let first = poll_fn(|context| Poll::Ready(stop.as_mut().poll(context))).await;
        stops.push((name, first, stop));
    }
    let mut pools = Vec::new();
    for (name, first, stop) in stops {
        let result = if let Poll::Ready(result) = first { result } else { stop.await };
        pools.extend(result.err().map(|error| (name, error)));
    }
    if pools.is_empty() { Ok(()) } else { Err(ShutdownError { pools }) }
}
