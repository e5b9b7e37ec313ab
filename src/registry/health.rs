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
    ///
    /// # What is kept, and when
    ///
    /// | Case | What happens |
    /// |---|---|
    /// | `kill -9` | Everything up to two seconds before is there. A power cut also loses what the OS had not yet written. |
    /// | `shutdown_gracefully`, `exit`, or a return from `main` | Open episodes are ended, and the record and the log get up to a second to catch up. A signal that the program does not handle is as `kill -9`. |
    /// | A healthy process | It keeps one empty file |
    /// | A long episode | It keeps the first 3 and the last 7 minutes of its history |
    /// | The limit: 16 MB, or as given to `record_with_limit` | The files that were written longest ago are deleted first, and only if that makes enough room. An open episode that was written in the last minute is never deleted, whichever process it is from. |
    /// | Replicas share the folder | They share the limit. If very many write at once they can pass it, until the next write. One shows another's episodes only once that process and its forked children have ended, which takes a file system with locks. |
    /// | The folder cannot be used | `record_to` fails |
    /// | The disk is full or hangs, at the start or later | `record_to` waits 5 s at most, and after that only the record's own thread waits. It catches up afterwards, on up to 512 ended episodes. `Health::record_fault` and `record_losses`, the log, the page and `/pools.txt` say so. On a full disk the oldest files make way, down to the latest 16. |
    /// | A file is torn, foreign or newer | It is passed over with a note, from its first damaged line on. It is never deleted, and comes on top of the limit. |
    /// | Other users | On Unix the files have mode 600, and a new folder 700 |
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
