//! Asking a registry how its pools are, and keeping the answer on disk.

#[cfg(feature = "serde")]
use std::{io, path::Path};

use super::Registry;
use crate::health::Health;

impl Registry {
    /// The findings that hold now, as the monitor last saw them, which is about a second ago unless
    /// [`Health::stale_for`] says otherwise.
    ///
    /// It never blocks: it asks no pool, thread or disk. So an async handler or a readiness probe can call it. A pool with
    /// [`monitor`](crate::Config::monitor) off has no findings here, and neither have earlier processes.
    ///
    /// ```
    /// use axum::{Router, http::StatusCode, routing::get};
    /// use glasspool::Registry;
    ///
    /// async fn ready() -> StatusCode {
    ///     if Registry::global().health().is_stalled() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
    /// }
    /// let app: Router = Router::new().route("/ready", get(ready));
    /// ```
    pub fn health(&self) -> Health {
        self.board.health()
    }

    /// From now on keeps each episode in `folder`, with its findings, stacks and history, so that it outlives the process.
    ///
    /// After a `kill -9`, everything up to two seconds before is there. The next process that records to the folder shows
    /// it on its live page, and `glasspool report FOLDER` prints it. The folder is made if it is missing, and replicas can
    /// share it. Its sound files take up to 16 MB, and the oldest goes first. Only the owner can read the files, on Unix.
    ///
    /// A thread of its own does the writing. If the disk is full or hangs, only this call waits, for up to 5 s, and
    /// [`Health::record_fault`], the log and the live page say so.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// glasspool::Registry::global().record_to(&folder)?;
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If no file can be written in the folder for another reason than a full disk, if the thread does not start, or if the
    /// registry already records elsewhere.
    #[cfg(feature = "serde")]
    pub fn record_to(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        self.record_with_limit(folder, 16_000_000)
    }

    /// [`record_to`](Self::record_to), with a limit of `bytes`, which must be 1,000,000 or more.
    ///
    /// The limit is for the whole folder, so replicas that share one should agree on it.
    #[cfg(feature = "serde")]
    pub fn record_with_limit(&self, folder: impl AsRef<Path>, bytes: u64) -> io::Result<()> {
        self.board.record_to(folder.as_ref(), bytes)
    }
}
