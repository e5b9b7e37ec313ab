//! Turning updates into files: one for each episode, and one for each change of settings.
//!
//! While an episode goes on, what is new is appended. Its file is written afresh when it has doubled and when the episode
//! ends, so an episode of any length takes a bounded space.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::folder::{Folder, is_full};
use super::format::{Batch, Header, Line};
use super::model::{Change, Episode, Point, Process, Stack, Time};
use super::name::{FileName, Subject};

/// A long episode keeps the points of its onset, and its latest.
const FIRST_POINTS: usize = 180;
const LAST_POINTS: usize = 420;
/// Points are a second apart, and each reading converts their times to the wall clock anew.
const SAME_SECOND: Time = 0.5;
const SMALLEST_REWRITE: u64 = 64 << 10;
/// An episode that has had no update for this long has lost its last one to a disk that was failing.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) enum Update {
    Episode(EpisodeUpdate),
    #[cfg_attr(not(feature = "http"), allow(dead_code, reason = "only the routes change settings"))]
    Change(Change),
}

/// All that is known of an episode, so that it stands for any update before it.
#[derive(Clone)]
pub(crate) struct EpisodeUpdate {
    pub(crate) pool: Arc<str>,
    pub(crate) kind: &'static str,
    pub(crate) last_seen: Time,
    pub(crate) episode: Episode,
    pub(crate) history: Vec<Point>,
}

impl Update {
    /// Whether no other will follow it.
    pub(super) fn is_last(&self) -> bool {
        !matches!(self, Self::Episode(update) if update.episode.end.is_none())
    }
}

pub(super) struct Writer {
    pub(super) folder: Folder,
    process: Process,
    open: BTreeMap<u64, OpenEpisode>,
}

struct OpenEpisode {
    name: FileName,
    start: Time,
    history: Vec<Point>,
    updated: Instant,
    /// `None` until a write has worked, and after one has failed.
    written: Option<Written>,
}

/// What an episode's file holds.
#[derive(Default)]
struct Written {
    len: u64,
    rewrite_at: u64,
    crc: u32,
    stacks: BTreeMap<String, Vec<Stack>>,
}

impl Writer {
    pub(super) fn new(folder: Folder, process: Process) -> Self {
        Self { folder, process, open: BTreeMap::new() }
    }

    /// `serial` tells the process's episodes and changes apart. After an error, the same or a later update may follow.
    pub(super) fn write(&mut self, serial: u64, update: &Update) -> io::Result<()> {
        self.open.retain(|&other, open| other == serial || open.updated.elapsed() < FORGOTTEN_AFTER);
        match update {
            Update::Change(change) => {
                let mut batch = self.begin_file(&change.pool, "pool");
                batch.push(&Line::Change { change: change.clone() });
                self.replace(&FileName::new(Subject::Change, change.time, &self.folder.writer, serial), &batch)
            }
            Update::Episode(update) => {
                let start = update.episode.start;
                let mut open = self.open.remove(&serial).unwrap_or_else(|| {
                    let name = FileName::new(Subject::Episode, start, &self.folder.writer, serial);
                    OpenEpisode { name, start, history: Vec::new(), updated: Instant::now(), written: None }
                });
                let result = self.write_episode(&mut open, update);
                if result.is_err() || update.episode.end.is_none() {
                    self.open.insert(serial, open);
                }
                result
            }
        }
    }

    fn write_episode(&mut self, open: &mut OpenEpisode, update: &EpisodeUpdate) -> io::Result<()> {
        let new_points = open.take_in(update);
        if let Some(mut written) =
            open.written.take().filter(|it| it.len < it.rewrite_at && update.episode.end.is_none())
        {
            let batch = written.add(Batch { bytes: Vec::new(), crc: written.crc }, new_points, update);
            let len = written.len - batch.bytes.len() as u64;
            if self.with_room(&open.name, &batch, |folder| folder.append(&open.name, len, &batch.bytes))? {
                open.written = Some(written);
                return Ok(());
            }
        }
        let mut written = Written::default();
        let batch = written.add(self.begin_file(&update.pool, update.kind), open.history.clone(), update);
        self.replace(&open.name, &batch)?;
        open.written = Some(Written { rewrite_at: SMALLEST_REWRITE.max(2 * written.len), ..written });
        Ok(())
    }

    fn begin_file(&self, pool: &str, kind: &str) -> Batch {
        let mut batch = Batch::default();
        batch.push(&Header::new(&self.process, pool, kind));
        batch
    }

    fn replace(&mut self, name: &FileName, batch: &Batch) -> io::Result<()> {
        self.with_room(name, batch, |folder| folder.replace(name, &batch.bytes))
    }

    fn with_room<T>(
        &mut self,
        own: &FileName,
        batch: &Batch,
        write: impl Fn(&mut Folder) -> io::Result<T>,
    ) -> io::Result<T> {
        let is_in_use = |name: &FileName| name == own || self.open.values().any(|open| open.name == *name);
        self.folder.make_room(batch.bytes.len(), is_in_use)?;
        match write(&mut self.folder) {
            Err(error) if is_full(&error) && self.folder.make_way(batch.bytes.len(), is_in_use)? => {
                write(&mut self.folder)
            }
            result => result,
        }
    }
}

impl OpenEpisode {
    /// Adds the points that are new to its history, and gives them.
    fn take_in(&mut self, update: &EpisodeUpdate) -> Vec<Point> {
        // The start moves only when the wall clock is set, and then every time so far moves with it.
        let step = update.episode.start - self.start;
        if step.abs() > SAME_SECOND {
            self.history.iter_mut().for_each(|point| point.time += step);
            (self.start, self.written) = (update.episode.start, None);
        }
        let known_until = self.history.last().map_or(Time::MIN, |last| last.time + SAME_SECOND);
        let new = Vec::from_iter(update.history.iter().copied().filter(|point| point.time > known_until));
        self.history.extend(&new);
        if self.history.len() > FIRST_POINTS + LAST_POINTS {
            self.history.drain(FIRST_POINTS..self.history.len() - LAST_POINTS);
        }
        self.updated = Instant::now();
        new
    }
}

impl Written {
    /// Completes `batch` with what the file lacks, and counts it as written.
    fn add(&mut self, mut batch: Batch, points: Vec<Point>, update: &EpisodeUpdate) -> Batch {
        if !points.is_empty() {
            batch.push(&Line::History { points });
        }
        let mut episode = update.episode.clone();
        for finding in &mut episode.findings {
            let (known, stacks) =
                (self.stacks.entry(finding.code.clone()).or_default(), std::mem::take(&mut finding.stacks));
            if *known != stacks {
                known.clone_from(&stacks);
                batch.push(&Line::Stacks { code: finding.code.clone(), stacks });
            }
        }
        batch.push(&Line::Episode { last_seen: update.last_seen, episode });
        (self.len, self.crc) = (self.len + batch.bytes.len() as u64, batch.crc);
        batch
    }
}
