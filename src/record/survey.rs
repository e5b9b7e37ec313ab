//! Finding out what is in a folder. Nothing here changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader};
use std::path::Path;
use std::time::{Duration, SystemTime};

use fs4::{FileExt, TryLockError};

use super::format::{self, Entry, Flaw};
use super::model::Contents;
use super::name::{self, FileName, Subject};
use crate::sort::Sort;

const NOTES_LISTED: usize = 20;
/// A writer touches an open episode's file each second, and is done with a draft sooner.
const IN_USE_FOR: Duration = Duration::from_secs(60);

/// A file that has a name of ours.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Found {
    pub(super) len: u64,
    pub(super) modified: SystemTime,
    pub(super) flaw: Option<Flaw>,
    /// Whether it was read, and had an episode with no end.
    is_open: bool,
}

impl Found {
    pub(super) fn sound(metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        Self { len: metadata.len(), modified, flaw: None, is_open: false }
    }

    /// Whether its episode goes on, or did until its process was killed a moment ago. That needs no locks to tell.
    pub(super) fn is_live(&self) -> bool {
        self.is_open && self.is_fresh()
    }

    /// A file server's clock may be ahead of ours.
    fn is_fresh(&self) -> bool {
        self.modified.elapsed().unwrap_or_else(|ahead| ahead.duration()) < IN_USE_FOR
    }
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) files: BTreeMap<FileName, Found>,
    /// The writers that hold their locks.
    pub(super) running: BTreeSet<String>,
    /// The locks and drafts of those that do not. A fresh one is left out, since a file system may have no locks.
    pub(super) litter: Vec<String>,
    /// The first few names that are not ours, and how many there are in all.
    foreign: BTreeSet<String>,
    foreign_count: usize,
}

impl Survey {
    /// Reads only the files that have changed since `earlier`.
    pub(super) fn take(folder: &Path, earlier: &Self) -> io::Result<Self> {
        let (mut survey, mut names, mut scratch) = (Self::default(), Vec::new(), Vec::new());
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // Opening a pipe would block, and a link may lead anywhere. What has gone meanwhile has no type.
            match (entry.file_type().map(|kind| kind.is_file()), FileName::parse(&name)) {
                (Err(_), _) => {}
                (Ok(true), Some(name)) => names.push(name),
                (Ok(true), None) if name::owner_of_scratch(&name).is_some() => scratch.push(name),
                // Every ext4 volume has one.
                _ if name == "lost+found" => {}
                _ => survey.add_foreign(name),
            }
        }
        // By name, since a listing may miss a lock that was made meanwhile. And before the files are read, so that
        // those of a writer that has ended are read in their final state.
        let writers = names.iter().map(|name| &*name.writer);
        let writers = BTreeSet::from_iter(writers.chain(scratch.iter().filter_map(|it| name::owner_of_scratch(it))));
        survey.running = writers.into_iter().filter(|writer| is_running(folder, writer)).map(Into::into).collect();
        scratch.retain(|it| name::owner_of_scratch(it).is_some_and(|writer| !survey.running.contains(writer)));
        scratch.retain(|it| fs::symlink_metadata(folder.join(it)).is_ok_and(|it| !Found::sound(&it).is_fresh()));
        survey.litter = scratch;
        let examined = |name: FileName| Some((examine(folder, &name, earlier.files.get(&name))?, name));
        survey.files = names.into_iter().filter_map(examined).map(|(found, name)| (name, found)).collect();
        Ok(survey)
    }

    fn add_foreign(&mut self, name: String) {
        self.foreign_count += 1;
        self.foreign.insert(name);
        if self.foreign.len() > NOTES_LISTED {
            self.foreign.pop_last();
        }
    }

    /// The files with no flaw, and those whose beginning can be believed, the last written last.
    pub(super) fn readable(&self) -> Vec<(&FileName, &Found)> {
        let mut files = Vec::from_iter(&self.files);
        files.retain(|(_, found)| matches!(found.flaw, None | Some(Flaw::Torn(_))));
        files.order_by_key(|(_, found)| found.modified);
        files
    }

    /// A sentence for each file that was passed over, in whole or in part.
    pub(super) fn notes(&self) -> Vec<String> {
        let flawed = self.files.iter().filter_map(|(name, found)| match found.flaw.as_ref()? {
            // It was caught in the middle of a write.
            Flaw::Torn(_) if self.running.contains(&name.writer) => None,
            flaw => Some(format!("{name} {flaw}")),
        });
        let mut all = flawed.chain(self.foreign.iter().map(|name| format!("{name} {}", Flaw::Foreign)));
        let mut notes = Vec::from_iter(all.by_ref().take(NOTES_LISTED));
        let more = all.count() + self.foreign_count - self.foreign.len();
        notes.extend((more > 0).then(|| format!("{more} more were passed over")));
        notes
    }
}

/// The OS releases a lock however its process ends, which a pid or a time could not tell across containers.
fn is_running(folder: &Path, writer: &str) -> bool {
    let path = folder.join(name::lock(writer));
    match path.is_file().then(|| File::open(path)) {
        None => false,
        Some(Ok(lock)) => matches!(FileExt::try_lock_shared(&lock), Err(TryLockError::WouldBlock)),
        // Perhaps this process is out of descriptors, which is no reason to declare another dead.
        Some(Err(error)) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// `None` if it has gone.
fn examine(folder: &Path, name: &FileName, earlier: Option<&Found>) -> Option<Found> {
    let path = folder.join(name.to_string());
    let found = Found::sound(&fs::symlink_metadata(&path).ok()?);
    let is_unchanged = |earlier: &&Found| (earlier.len, earlier.modified) == (found.len, found.modified);
    if let Some(known) = earlier.filter(is_unchanged).filter(|it| !matches!(it.flaw, Some(Flaw::Unreadable(_)))) {
        return Some(known.clone());
    }
    let mut latest = Vec::new();
    let keep = |line: &[u8]| {
        if format::is_of(Subject::Episode, line) {
            line.clone_into(&mut latest);
        }
    };
    match File::open(path).and_then(|file| format::check(BufReader::new(file), name.subject, keep)) {
        Ok(flaw) => Some(Found { flaw, is_open: format::is_open(&latest) == Some(true), ..found }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => Some(Found { flaw: Some(Flaw::Unreadable(error.to_string())), ..found }),
    }
}

/// With a note for each file that has lines which this release cannot understand.
pub(super) fn load<'a>(folder: &Path, names: impl IntoIterator<Item = &'a FileName>) -> (Contents, Vec<String>) {
    let mut notes = Vec::new();
    let read = |name: &FileName| {
        let (file, mut unread) = (File::open(folder.join(name.to_string())).ok()?, Vec::new());
        let entry = format::read(BufReader::new(file), name, &mut unread);
        if let Some(first) = unread.first().filter(|_| notes.len() < NOTES_LISTED) {
            notes.push(format!("{name} has lines that this release cannot understand, first line {first}"));
        }
        entry
    };
    let mut contents = Contents::default();
    for entry in names.into_iter().filter_map(read) {
        match entry {
            Entry::Episode(episode) => contents.episodes.push(episode),
            Entry::Change(change) => contents.changes.push(change),
        }
    }
    contents.episodes.order_by(|a, b| a.episode.start.total_cmp(&b.episode.start));
    contents.changes.order_by(|a, b| a.time.total_cmp(&b.time));
    (contents, notes)
}

/// Everything that can be read, whether or not its writer has ended, and the notes on the rest.
#[cfg(any(test, feature = "cli"))]
pub(crate) fn read_all(folder: &Path) -> io::Result<(Contents, Vec<String>)> {
    let survey = Survey::take(folder, &Survey::default())?;
    let (contents, notes) = load(folder, survey.readable().into_iter().map(|(name, _)| name));
    Ok((contents, [survey.notes(), notes].concat()))
}
