//! The submitters' threads that a pool has held up, by running their tasks on them or making them wait for room.

use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Stamp;
use crate::task::{NameId, Site};

const CALLERS_KEPT: usize = 32;
const THREAD_NAME_CHARS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HeldBy {
    CallerRuns,
    Block,
}

/// The threads of one name, held in one way for tasks of one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HeldCaller {
    /// `None` for threads with no name, and for those that found the table full.
    pub(crate) thread: Option<String>,
    pub(crate) by: HeldBy,
    pub(crate) task: NameId,
    pub(crate) site: Site,
    /// How many times, and for how long in all, including the holds in progress.
    pub(crate) count: u64,
    pub(crate) total: Duration,
    /// How many are held now.
    pub(crate) now: usize,
}

struct Row {
    caller: HeldCaller,
    /// `caller.total` covers the time until then.
    updated: Stamp,
}

impl Row {
    fn update(&mut self, now: Stamp) -> &mut HeldCaller {
        self.caller.total += now.since(self.updated).saturating_mul(self.caller.now as u32);
        self.updated = self.updated.max(now);
        &mut self.caller
    }
}

/// Past 32 rows, the one that has been quiet for longest is reused.
#[derive(Default)]
pub(crate) struct Callers(Mutex<Vec<Row>>);

/// Counts this thread as held until it is dropped.
pub(crate) struct Held<'a> {
    callers: &'a Callers,
    row: usize,
}

impl Callers {
    pub(crate) fn hold_this_thread(&self, by: HeldBy, task: NameId, site: Site) -> Held<'_> {
        let (thread, now) = (std::thread::current(), Stamp::now());
        let name =
            thread.name().map(|name| name.char_indices().nth(THREAD_NAME_CHARS).map_or(name, |(end, _)| &name[..end]));
        let mut rows = self.0.lock();
        let find = |rows: &[Row], name| {
            rows.iter().position(|Row { caller, .. }| {
                (caller.by, caller.task) == (by, task) && caller.thread.as_deref() == name
            })
        };
        let row = find(&rows, name).unwrap_or_else(|| {
            let quietest =
                (0..rows.len()).filter(|&row| rows[row].caller.now == 0).min_by_key(|&row| rows[row].updated);
            let reused = quietest.filter(|_| rows.len() >= CALLERS_KEPT);
            let name = name.filter(|_| rows.len() < CALLERS_KEPT || reused.is_some());
            find(&rows, name).unwrap_or_else(|| {
                let caller = HeldCaller {
                    thread: name.map(str::to_owned),
                    by,
                    task,
                    site,
                    count: 0,
                    total: Duration::ZERO,
                    now: 0,
                };
                match reused {
                    Some(row) => rows[row] = Row { caller, updated: now },
                    None => rows.push(Row { caller, updated: now }),
                }
                reused.unwrap_or(rows.len() - 1)
            })
        });
        let caller = rows[row].update(now);
        (caller.site, caller.count, caller.now) = (site, caller.count + 1, caller.now + 1);
        Held { callers: self, row }
    }

    pub(crate) fn read(&self) -> Vec<HeldCaller> {
        let now = Stamp::now();
        let read = |row: &mut Row| if row.caller.now > 0 { row.update(now).clone() } else { row.caller.clone() };
        self.0.lock().iter_mut().map(read).collect()
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.callers.0.lock()[self.row].update(Stamp::now()).now -= 1;
    }
}
