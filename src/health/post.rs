//! The listener for one pool or watched executor. It runs on the monitor's thread, so it only ever hands things on.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::{Board, Troubled, exit};
use crate::diagnosis::Finding;
use crate::label::FindingCode;
use crate::log;
use crate::monitor::{Episode, Listener, Point, Status};
use crate::raw::{Process, ProcessLock};

pub(super) struct Post {
    board: Arc<Board>,
    serial: u64,
    name: Arc<str>,
    kind: &'static str,
    heard: ProcessLock<Heard>,
}

#[derive(Default)]
struct Heard {
    /// In a forked child, what is open is the parent's to end.
    process: Option<Process>,
    findings: Vec<Logged>,
    episode: Option<OpenEpisode>,
    /// The monitor's number for an episode that was ended here, and of which it may still speak.
    ended_early: Option<u64>,
}

/// A finding that holds.
struct Logged {
    code: FindingCode,
    began: Instant,
    has_stacks: bool,
}

struct OpenEpisode {
    /// The monitor's number for it, and the board's.
    number: u64,
    serial: u64,
    latest: Episode,
}

impl Post {
    pub(super) fn new(board: Arc<Board>, name: &str, kind: &'static str) -> Self {
        Self { serial: board.next_serial(), board, name: name.into(), kind, heard: ProcessLock::default() }
    }

    pub(super) fn is_of_a_pool_on(&self, board: &Board) -> bool {
        self.kind == "pool" && std::ptr::eq(&*self.board, board)
    }

    /// For a process that stops. The findings may well hold still, so they are not said to have ended.
    pub(super) fn end_early(&self) {
        let heard = &mut *self.heard.lock();
        if let Some(open) = heard.episode.take().filter(|_| heard.process == Some(Process::current())) {
            heard.ended_early = Some(open.number);
            self.end(open);
        }
    }

    fn take_findings(&self, logged: &mut Vec<Logged>, findings: Vec<Finding>) {
        logged.retain(|known| {
            let holds = findings.iter().any(|finding| finding.code == known.code);
            if !holds {
                log::finding_ended(self.name.clone(), self.kind, known.code, known.began.elapsed());
            }
            holds
        });
        for finding in &findings {
            let (code, has_stacks) = (finding.code, !finding.stacks.is_empty());
            let news = match logged.iter_mut().find(|known| known.code == code) {
                None => {
                    logged.push(Logged { code, began: Instant::now(), has_stacks });
                    "began"
                }
                // Reading the first stacks of a large program can take longer than the finding does to begin.
                Some(known) if has_stacks && !known.has_stacks => {
                    known.has_stacks = true;
                    "goes on"
                }
                Some(_) => continue,
            };
            log::finding(self.name.clone(), self.kind, news, finding.clone());
        }
        let troubled = (!findings.is_empty()).then(|| Arc::new(Troubled { name: self.name.clone(), findings }));
        self.board.post(self.serial, troubled);
    }

    /// Gives it back unless it has ended.
    fn take_episode(&self, episode: OpenEpisode, history: &dyn Fn() -> Vec<Point>) -> Option<OpenEpisode> {
        self.record(episode.serial, &episode.latest, history);
        let Some(end) = episode.latest.end else { return Some(episode) };
        let lasted = end.duration_since(episode.latest.start).unwrap_or(Duration::ZERO);
        log::episode(self.name.clone(), self.kind, episode.latest, lasted);
        None
    }

    /// For an episode of which the monitor will say no more.
    fn end(&self, mut episode: OpenEpisode) {
        episode.latest.end = Some(SystemTime::now());
        self.take_episode(episode, &Vec::new);
    }

    #[cfg(feature = "serde")]
    fn record(&self, serial: u64, episode: &Episode, history: &dyn Fn() -> Vec<Point>) {
        use crate::record::{EpisodeUpdate, Update};
        if let Some(recorder) = self.board.recorder() {
            let update = EpisodeUpdate::now(self.name.clone(), self.kind, episode.clone(), history());
            recorder.hand_over(serial, Update::Episode(update));
        }
    }

    #[cfg(not(feature = "serde"))]
    fn record(&self, _: u64, _: &Episode, _: &dyn Fn() -> Vec<Point>) {}
}

impl Listener for Post {
    fn hear(&self, Status { findings, episode, history }: Status<'_>) {
        let heard = &mut *self.heard.lock();
        heard.process = Some(Process::current());
        self.take_findings(&mut heard.findings, findings);
        let episode = episode.filter(|(number, _)| Some(*number) != heard.ended_early);
        let number = episode.as_ref().map(|(number, _)| *number);
        heard.episode.take_if(|open| Some(open.number) != number).into_iter().for_each(|open| self.end(open));
        if let Some((number, latest)) = episode {
            let serial = heard.episode.take().map_or_else(|| self.board.next_serial(), |open| open.serial);
            heard.episode = self.take_episode(OpenEpisode { number, serial, latest }, history);
        }
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        exit::forget(self);
        let mut heard = std::mem::take(&mut *self.heard.lock());
        if heard.process == Some(Process::current()) {
            self.take_findings(&mut heard.findings, Vec::new());
            heard.episode.into_iter().for_each(|open| self.end(open));
        }
    }
}
