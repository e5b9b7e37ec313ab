//! One writer's use of a folder that others may share: private files, within one limit for all of them.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use fs4::FileExt;

use super::format::LONGEST_FILE;
use super::identity::random_id;
use super::name::{self, FileName};
use super::survey::{Found, Survey};

/// A file takes whole blocks, so many small ones would otherwise take far more than the limit.
const BLOCK: u64 = 4096;
/// A writer looks at the folder again before it has added this part of the limit,
const UNSEEN_PART: u64 = 128;
/// and leaves room for that much from each of this many others.
const OTHER_WRITERS: u64 = 16;

/// So many files are never given up for a full disk, whose room whatever filled it may take again at once.
const KEPT_ON_A_FULL_DISK: usize = 16;

/// The kind of error for an entry that will never fit. No call to the OS gives it.
pub(super) const TOO_LARGE: io::ErrorKind = io::ErrorKind::InvalidData;

pub(super) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

pub(super) struct Folder {
    pub(super) path: PathBuf,
    pub(super) writer: String,
    /// What was there at the last look, and what this writer has done since.
    pub(super) survey: Survey,
    limit: u64,
    added_since_survey: u64,
    lock: Option<File>,
}

impl Folder {
    pub(super) fn new(path: &Path, limit: u64) -> Self {
        let (path, writer) = (path.to_owned(), random_id());
        Self { path, writer, survey: Survey::default(), limit, added_since_survey: 0, lock: None }
    }

    /// Fails unless a file can be written.
    pub(super) fn probe(&mut self) -> io::Result<()> {
        self.look()?;
        fs::remove_file(self.write_draft(b"\n")?)
    }

    /// Takes a survey, and clears up after writers that have ended. If the folder has been deleted, it makes it again.
    pub(super) fn look(&mut self) -> io::Result<()> {
        // A disk with no room for the lock can still be read.
        let locked = self.hold_lock();
        locked.and(self.take_survey())
    }

    fn hold_lock(&mut self) -> io::Result<()> {
        let lock = self.path.join(name::lock(&self.writer));
        if self.lock.is_none() || !lock.exists() {
            let mut folder = DirBuilder::new();
            #[cfg(unix)]
            folder.mode(0o700);
            folder.recursive(true).create(&self.path)?;
            // Where the file system has no locks, replicas take each other for earlier processes, and no worse.
            _ = FileExt::lock(self.lock.insert(create_private(&lock)?));
        }
        Ok(())
    }

    fn take_survey(&mut self) -> io::Result<()> {
        (self.survey, self.added_since_survey) = (Survey::take(&self.path, &self.survey)?, 0);
        self.survey.running.insert(self.writer.clone());
        for litter in self.survey.litter.iter().filter(|it| name::owner_of_scratch(it) != Some(&self.writer)) {
            _ = fs::remove_file(self.path.join(litter));
        }
        Ok(())
    }

    /// Deletes the oldest files until `bytes` more fit. A file with a flaw is neither counted nor deleted.
    pub(super) fn make_room(&mut self, bytes: usize, is_in_use: impl Fn(&FileName) -> bool) -> io::Result<()> {
        let (needed, unseen) = ((bytes as u64).next_multiple_of(BLOCK), self.limit / UNSEEN_PART);
        let room = self.limit - OTHER_WRITERS * unseen;
        if needed > (room / 2).min(LONGEST_FILE / 4) {
            return Err(io::Error::new(TOO_LARGE, format!("an entry of {bytes} bytes is too large for the record")));
        }
        if self.added_since_survey + needed > unseen {
            self.look()?;
        }
        self.added_since_survey += bytes as u64;
        let used: u64 = self.survey.files.values().filter(|found| found.flaw.is_none()).map(size).sum();
        match self.free((used + needed).saturating_sub(room), 0, is_in_use)? {
            true => Ok(()),
            false => Err(io::Error::other("the episodes that are going on fill the record's limit")),
        }
    }

    /// For a disk that is full before the limit is reached. True if old files have made way for `bytes`.
    pub(super) fn make_way(&mut self, bytes: usize, is_in_use: impl Fn(&FileName) -> bool) -> io::Result<bool> {
        self.free((bytes as u64).next_multiple_of(BLOCK), KEPT_ON_A_FULL_DISK, is_in_use)
    }

    /// Deletes the oldest files that take `bytes`, but never the latest `kept`. False, with none deleted, if there are too few.
    fn free(&mut self, mut bytes: u64, kept: usize, is_in_use: impl Fn(&FileName) -> bool) -> io::Result<bool> {
        if bytes == 0 {
            return Ok(true);
        }
        let mut spare = self.survey.readable();
        spare.retain(|(name, found)| found.flaw.is_none() && !found.is_live() && !is_in_use(name));
        spare.truncate(spare.len().saturating_sub(kept));
        let mut oldest = Vec::new();
        for (name, found) in spare {
            if bytes > 0 {
                bytes = bytes.saturating_sub(size(found));
                oldest.push(name.clone());
            }
        }
        if bytes > 0 {
            return Ok(false);
        }
        for name in oldest {
            match fs::remove_file(self.path.join(name.to_string())) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => self.survey.files.remove(&name),
            };
        }
        Ok(true)
    }

    /// Whenever the process dies, the file has either its old bytes or the new.
    pub(super) fn replace(&mut self, name: &FileName, bytes: &[u8]) -> io::Result<()> {
        let path = self.path.join(name.to_string());
        fs::rename(self.write_draft(bytes)?, &path)?;
        self.added_since_survey += BLOCK;
        self.survey.files.insert(name.clone(), Found::sound(&fs::metadata(path)?));
        Ok(())
    }

    /// False, with nothing written, unless the file is as long as it was left: somebody has deleted or changed it.
    pub(super) fn append(&mut self, name: &FileName, len: u64, bytes: &[u8]) -> io::Result<bool> {
        let mut file = match OpenOptions::new().append(true).open(self.path.join(name.to_string())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            opened => opened?,
        };
        if file.metadata()?.len() != len {
            return Ok(false);
        }
        // A full disk takes half a line.
        file.write_all(bytes).inspect_err(|_| _ = file.set_len(len))?;
        self.survey.files.insert(name.clone(), Found::sound(&file.metadata()?));
        Ok(true)
    }

    fn write_draft(&self, bytes: &[u8]) -> io::Result<PathBuf> {
        let draft = self.path.join(name::draft(&self.writer));
        _ = fs::remove_file(&draft);
        let mut file = create_private(&draft)?;
        // A network disk may say that it is full only now, and the draft must not replace a good file then.
        file.write_all(bytes).and_then(|()| file.sync_data()).inspect_err(|_| _ = fs::remove_file(&draft))?;
        Ok(draft)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.lock.take().is_some() {
            _ = fs::remove_file(self.path.join(name::lock(&self.writer)));
        }
    }
}

fn size(found: &Found) -> u64 {
    found.len.next_multiple_of(BLOCK)
}

/// It follows no link that somebody has left in its place.
fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}
