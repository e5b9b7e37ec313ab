//! The names of a record's files. A file with any other name is somebody else's.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use super::model::Time;

const PREFIX: &str = "glasspool-";
/// The last second that has a year of four digits.
const LATEST: Time = 253_402_300_799.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Episode,
    Change,
}

impl Subject {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Episode => "episode",
            Self::Change => "change",
        }
    }
}

/// As in `glasspool-20261230T072011Z-episode-9f3c2a71d04be658-7.jsonl`. They sort by time, as they do in a listing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileName {
    began: String,
    pub(super) writer: String,
    serial: u64,
    pub(super) subject: Subject,
}

impl FileName {
    pub(super) fn new(subject: Subject, began: Time, writer: &str, serial: u64) -> Self {
        Self { began: utc(began).replace(['-', ':'], ""), writer: writer.to_owned(), serial, subject }
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        let parts = Vec::from_iter(name.strip_prefix(PREFIX)?.strip_suffix(".jsonl")?.split('-'));
        let [began, subject, writer, serial] = parts[..] else { return None };
        let subject = [Subject::Episode, Subject::Change].into_iter().find(|known| known.as_str() == subject)?;
        let parsed = Self { began: began.to_owned(), writer: writer.to_owned(), serial: serial.parse().ok()?, subject };
        (is_writer(writer) && parsed.to_string() == name).then_some(parsed)
    }

    pub(super) fn id(&self) -> String {
        format!("{}-{}", self.writer, self.serial)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}-{}-{}.jsonl", self.began, self.subject.as_str(), self.id())
    }
}

/// An empty file, which a writer keeps locked for as long as it runs.
pub(super) fn lock(writer: &str) -> String {
    format!("{PREFIX}{writer}.lock")
}

/// Where a writer prepares a file, before it gives it its name.
pub(super) fn draft(writer: &str) -> String {
    format!("{PREFIX}{writer}.tmp")
}

/// The writer whose lock or draft `name` is.
pub(super) fn owner_of_scratch(name: &str) -> Option<&str> {
    let (writer, extension) = name.strip_prefix(PREFIX)?.split_once('.')?;
    (is_writer(writer) && matches!(extension, "lock" | "tmp")).then_some(writer)
}

fn is_writer(id: &str) -> bool {
    id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// As in `2026-12-30T07:20:11Z`.
pub(crate) fn utc(time: Time) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(time.min(LATEST) as u64)).to_string()
}
