//! The open connections, and which of them is closed to make room.
//!
//! Each connection is a descriptor that the host cannot have, so few are open at once. Further clients wait in the
//! listener's backlog, which costs none. Busy connections end soon by themselves, so a crowd of scrapers is served in
//! turn. Only when half of the connections wait for their clients is one of those closed.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};
use tokio::time::{Instant, timeout_at};

use super::descriptors;
use crate::sort::Sort;

/// One more is open for as long as it takes to make room for it.
const MOST_CONNECTIONS: usize = 16;
/// Connections get one in this many of the descriptors that the host leaves free.
const SHARE_OF_FREE: usize = 4;
const RECOUNT_AFTER: Duration = Duration::from_millis(250);

/// How long a client may do nothing while its place is needed.
const GRACE: Duration = Duration::from_millis(500);
/// The grace while one idle client after another is being closed. Those behind them have had their time in the
/// backlog, and a scraper at its end must not wait for each to have it again.
const GRACE_IN_A_FLOOD: Duration = Duration::from_millis(5);
/// Added for a client that is reading its answer, whose progress shows only once in a round trip.
const GRACE_TO_READ: Duration = Duration::from_millis(100);

/// What a connection waits for.
#[derive(Clone, Copy)]
pub(super) enum Awaiting {
    /// The client's request, since the connection was accepted. Part of a request does not count.
    Request(Instant),
    /// The page, which is not the client's doing.
    Page,
    /// The client to read on, since it last did.
    Reader(Instant),
}

/// Kept up to date by the connection's task.
pub(super) type Progress = Arc<Mutex<Awaiting>>;

struct Connection {
    task: AbortHandle,
    progress: Progress,
}

pub(super) struct Connections {
    tasks: JoinSet<()>,
    /// Oldest first.
    open: Vec<Connection>,
    /// How many may stay open.
    allowance: usize,
    recount_at: Instant,
    /// When an idle client was last closed, unless another client has been answered since.
    last_eviction: Option<Instant>,
}

impl Connections {
    pub(super) fn new() -> Self {
        let (tasks, open) = (JoinSet::new(), Vec::new());
        Self { tasks, open, allowance: MOST_CONNECTIONS, recount_at: Instant::now(), last_eviction: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn add<F: Future<Output = ()> + Send + 'static>(&mut self, answer: impl FnOnce(Progress) -> F) {
        let progress = Arc::new(Mutex::new(Awaiting::Request(Instant::now())));
        self.open.push(Connection { task: self.tasks.spawn(answer(progress.clone())), progress });
    }

    /// Halves the allowance until the next count, because the OS had no descriptor for a new connection.
    pub(super) fn back_off(&mut self) {
        self.allowance = self.allowance.min(self.open.len() / 2);
        self.recount_at = Instant::now() + RECOUNT_AFTER;
    }

    /// Returns when no more connections are open than are allowed, and the sockets of the others have been closed.
    pub(super) async fn make_room(&mut self) {
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.forget(ended);
            }
            self.recount();
            if self.open.len() <= self.allowance {
                return;
            }
            // A request that has arrived must be read before its client is judged.
            let now = Instant::now();
            task::yield_now().await;
            match self.choose(now) {
                Ok(index) => self.evict(index).await,
                Err(ask_again) => self.wait_for_an_end(ask_again).await,
            }
        }
    }

    /// Returns when a connection has ended, or it is time to see whether the host has run short meanwhile.
    pub(super) async fn changed(&mut self) {
        self.wait_for_an_end(Instant::now() + RECOUNT_AFTER).await;
    }

    async fn wait_for_an_end(&mut self, deadline: Instant) {
        if let Ok(Some(ended)) = timeout_at(deadline, self.tasks.join_next_with_id()).await {
            self.forget(ended);
        }
    }

    fn forget(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
        if let Some(index) = self.open.iter().position(|connection| connection.task.id() == id) {
            if matches!(*self.open.remove(index).progress.lock(), Awaiting::Reader(_)) {
                self.last_eviction = None;
            }
        }
    }

    fn recount(&mut self) {
        let now = Instant::now();
        // Counting takes longer the more files the host has open, so an ordinary scrape goes without.
        let is_ordinary = match &self.open[..] {
            [] => true,
            [only] => {
                let is_prompt = match *only.progress.lock() {
                    Awaiting::Request(since) | Awaiting::Reader(since) => now < since + RECOUNT_AFTER,
                    Awaiting::Page => true,
                };
                is_prompt && self.allowance == MOST_CONNECTIONS
            }
            _ => false,
        };
        if now >= self.recount_at && !is_ordinary {
            let share = descriptors::spare().map(|spare| (spare + self.open.len()) / SHARE_OF_FREE);
            self.allowance = share.map_or(MOST_CONNECTIONS, |share| share.min(MOST_CONNECTIONS));
            self.recount_at = Instant::now() + RECOUNT_AFTER;
        }
    }

    /// The connection to close, or when to ask again. One that has sent no request goes before one that is reading.
    fn choose(&self, now: Instant) -> Result<usize, Instant> {
        let is_flood = self.last_eviction.is_some_and(|last| now < last + GRACE);
        let mut idle = Vec::new();
        for (index, connection) in self.open.iter().enumerate() {
            // The last to arrive may not have waited in the backlog at all.
            let is_newcomer = index > 0 && index + 1 == self.open.len();
            let grace = if is_flood && !is_newcomer { GRACE_IN_A_FLOOD } else { GRACE };
            match *connection.progress.lock() {
                Awaiting::Request(since) => idle.push((since + grace, false, index)),
                Awaiting::Reader(since) => idle.push((since + grace + GRACE_TO_READ, true, index)),
                Awaiting::Page => {}
            }
        }
        idle.order_by(Ord::cmp);
        let half_are_overdue_at = idle.get((self.open.len() - 1) / 2).map(|&(due, ..)| due);
        let overdue = idle.iter().filter(|&&(due, ..)| due <= now);
        match (half_are_overdue_at, overdue.min_by_key(|&&(due, is_reading, _)| (is_reading, due))) {
            (Some(due), Some(&(.., index))) if due <= now => Ok(index),
            (due, _) => Err(due.unwrap_or(now + GRACE_TO_READ).min(now + RECOUNT_AFTER)),
        }
    }

    async fn evict(&mut self, index: usize) {
        let task = self.open.remove(index).task;
        task.abort();
        // The socket is closed only when the runtime drops the task.
        while !task.is_finished() {
            if let Some(ended) = self.tasks.join_next_with_id().await {
                self.forget(ended);
            }
        }
        self.last_eviction = Some(Instant::now());
    }
}
