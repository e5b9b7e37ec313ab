//! The lines of a record's file. `docs/record.md` describes the format, and every later release must read it.
//!
//! A file is a header and then batches of lines. A batch ends in a line of the file's subject, and counts only once that
//! is there, so whatever was cut off leaves a state that the writer once had. Each line ends in a checksum of the file so
//! far, so a line that was changed, lost or moved ends the part that is believed.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use serde::{Deserialize, Serialize};

use super::model::{Change, Episode, Point, Process, RecordedEpisode, Stack, Time};
use super::name::{FileName, Subject};

const FORMAT: &str = "glasspool-record";
/// It rises only for a change that a reader of this version would get wrong. Unknown keys and types are ignored.
const VERSION: u64 = 1;
/// The length of `,"crc":"0123abcd"}` and a newline.
const SEAL: usize = 19;
/// No file of ours is longer, and no more is read of any.
pub(super) const LONGEST_FILE: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    format: String,
    version: u64,
    process: Process,
    pool: String,
    kind: String,
}

impl Header {
    pub(super) fn new(process: &Process, pool: &str, kind: &str) -> Self {
        Self { format: FORMAT.into(), version: VERSION, process: process.clone(), pool: pool.into(), kind: kind.into() }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Line {
    /// These follow the points so far.
    History {
        points: Vec<Point>,
    },
    /// The stacks of the finding with this code. They are most of an episode's bytes, and seldom change.
    Stacks {
        code: String,
        stacks: Vec<Stack>,
    },
    /// The episode so far, without stacks.
    Episode {
        last_seen: Time,
        episode: Episode,
    },
    Change {
        change: Change,
    },
    #[serde(other)]
    Unknown,
}

/// The type of a line. It comes first, so that a file can be checked without being parsed.
fn type_of(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"{\"type\":\"")?.split(|&byte| byte == b'"').next()
}

/// Whether an episode had yet to end as of `line`. `None` if the line is about something else.
pub(super) fn is_open(line: &[u8]) -> Option<bool> {
    #[derive(Deserialize)]
    struct Outer {
        episode: Inner,
    }
    #[derive(Deserialize)]
    struct Inner {
        end: Option<Time>,
    }
    serde_json::from_slice(line).ok().map(|Outer { episode }| episode.end.is_none())
}

pub(super) fn is_of(subject: Subject, line: &[u8]) -> bool {
    type_of(line) == Some(subject.as_str().as_bytes())
}

/// Lines to write, after a file whose checksum so far is `crc`.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) crc: u32,
}

impl Batch {
    pub(super) fn push(&mut self, line: &impl Serialize) {
        let start = self.bytes.len();
        serde_json::to_writer(&mut self.bytes, line).expect("every key is a string");
        // The seal brings the closing brace.
        self.bytes.pop();
        let seal = seal(&mut self.crc, &self.bytes[start..]);
        self.bytes.extend(seal.bytes());
    }
}

fn seal(crc: &mut u32, body: &[u8]) -> String {
    let mut hasher = crc32fast::Hasher::new_with_initial(*crc);
    hasher.update(body);
    *crc = hasher.finalize();
    format!(",\"crc\":\"{crc:08x}\"}}\n")
}

/// Why a file is not wholly ours. It reads on from the file's name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("is not part of a record, and was passed over")]
    Foreign,
    #[error("has version {0} of the format, and was passed over: this release reads version {VERSION}")]
    Newer(u64),
    #[error("is torn or damaged, and was passed over")]
    Ruined,
    #[error("is torn or damaged after line {0}, and the rest was passed over")]
    Torn(usize),
    #[error("cannot be read, and was passed over: {0}")]
    Unreadable(String),
}

/// Calls `take` with each sound line, and gives the flaw that ended them, if any. It parses only the header.
pub(super) fn check(file: impl BufRead, subject: Subject, mut take: impl FnMut(&[u8])) -> io::Result<Option<Flaw>> {
    #[derive(Deserialize)]
    struct Mark {
        format: String,
        version: u64,
    }
    let (mut file, mut line, mut crc) = (file.take(LONGEST_FILE), Vec::new(), 0);
    let (mut read, mut believed) = (0, 0);
    while file.read_until(b'\n', &mut line)? > 0 {
        read += 1;
        // Before the checksum, which a later version may make in another way.
        if read == 1 {
            match serde_json::from_slice(&line) {
                Ok(Mark { format, .. }) if format != FORMAT => return Ok(Some(Flaw::Foreign)),
                Ok(Mark { version, .. }) if version > VERSION => return Ok(Some(Flaw::Newer(version))),
                _ => {}
            }
        }
        let (body, ending) = line.split_at(line.len().saturating_sub(SEAL));
        if seal(&mut crc, body).as_bytes() != ending {
            break;
        }
        // What a later release adds after a batch leaves the file whole. Only these begin a batch that must be finished.
        let follows_a_batch = believed > 0 && believed + 1 == read;
        if is_of(subject, &line) || follows_a_batch && !matches!(type_of(&line), Some(b"history" | b"stacks")) {
            believed = read;
        }
        take(&line);
        line.clear();
    }
    Ok(if believed == 0 { Some(Flaw::Ruined) } else { (believed < read).then_some(Flaw::Torn(believed)) })
}

pub(super) enum Entry {
    Episode(RecordedEpisode),
    Change(Change),
}

/// What the file said at the end of its last sound batch. `unread` gets the number of each line that is sound and yet makes
/// no sense to this release. Those are passed over.
pub(super) fn read(file: impl BufRead, name: &FileName, unread: &mut Vec<usize>) -> Option<Entry> {
    let mut lines = Vec::new();
    check(file, name.subject, |line| lines.push(line.to_vec())).ok()?;
    let Header { process, pool, kind, .. } =
        serde_json::from_slice(lines.first()?).inspect_err(|_| unread.push(1)).ok()?;
    let (mut history, mut stacks_by_code, mut latest) = (Vec::new(), BTreeMap::new(), None);
    let parse = |(line, number): (&Vec<u8>, _)| serde_json::from_slice(line).inspect_err(|_| unread.push(number)).ok();
    for line in lines[1..].iter().zip(2..).filter_map(parse) {
        match line {
            Line::History { points } => history.extend(points),
            Line::Stacks { code, stacks } => _ = stacks_by_code.insert(code, stacks),
            Line::Episode { last_seen, episode } => {
                latest = Some((last_seen, episode, history.len(), stacks_by_code.clone()))
            }
            Line::Change { change } => return Some(Entry::Change(change)),
            Line::Unknown => {}
        }
    }
    let (last_seen, mut episode, points, mut stacks_by_code) = latest?;
    history.truncate(points);
    for finding in &mut episode.findings {
        finding.stacks = stacks_by_code.remove(&finding.code).unwrap_or_default();
    }
    Some(Entry::Episode(RecordedEpisode { id: name.id(), process, pool, kind, last_seen, episode, history }))
}
