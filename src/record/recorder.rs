//! The record's thread, and the hand-over to it. No other thread touches the disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard, Weak, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use super::folder::{Folder, TOO_LARGE, is_full};
use super::identity::this_process;
use super::model::{self, Contents, Fault};
use super::name::{FileName, Subject};
use super::survey::{self, Found};
use super::writer::{Update, Writer};
use crate::log;
use crate::raw::{Process, ProcessLock};

/// Smaller, and one episode with its stacks and history might not fit.
const SMALLEST_LIMIT: u64 = 1_000_000;
/// How many ended episodes and changes may wait for the disk. Those that go on need no limit: a pool has one at most.
const MOST_WAITING: usize = 512;
const EARLIER_EPISODES: usize = 16;
const EARLIER_CHANGES: usize = 32;
/// One step on the disk that takes this long is a fault.
const HUNG_AFTER: Duration = Duration::from_secs(2);
/// How long the host waits for the first look at the folder. A disk that hangs must not keep a service from starting.
const START_WITHIN: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// How long a look at the folder serves, while anything is written or anyone reads.
const LOOK_SERVES: Duration = Duration::from_secs(2);

/// The records whose threads may have something left to write.
static ALL: ProcessLock<Vec<Weak<Shared>>> = ProcessLock::new(Vec::new());

/// Whether any record of this process has updates waiting, and a disk that takes them.
pub(crate) fn is_behind() -> bool {
    ALL.lock().iter().filter_map(Weak::upgrade).any(|shared| {
        let state = shared.lock();
        !state.waiting.is_empty() && state.fault.is_none()
    })
}

/// The thread ends when this is dropped.
pub(crate) struct Recorder(Arc<Shared>);

struct Shared {
    path: PathBuf,
    limit: u64,
    /// Never held while the disk is used.
    state: ProcessLock<State>,
}

#[derive(Default)]
struct State {
    /// A forked child has its parent's state, and not its thread.
    process: Option<Process>,
    thread: Option<Thread>,
    is_closed: bool,
    /// The latest update for each serial number.
    waiting: BTreeMap<u64, Arc<Update>>,
    lost: u64,
    busy_since: Option<Instant>,
    fault: Option<Fault>,
    /// When the folder was last looked at. `None` after a failure.
    looked: Option<Instant>,
    /// Whether a reader has asked for another look.
    is_wanted: bool,
    notes: Vec<String>,
    earlier: Arc<Contents>,
}

impl State {
    /// The thread that hangs cannot say so, so whoever comes by looks.
    fn hang(&self) -> Option<String> {
        let is_hung = self.busy_since.is_some_and(|since| since.elapsed() > HUNG_AFTER);
        is_hung.then(|| format!("the disk has not answered for over {HUNG_AFTER:?}"))
    }

    fn lose_one(&mut self) {
        self.lost += 1;
        log::record_loss(self.lost);
    }

    fn needs_a_look(&self) -> bool {
        self.looked.is_none_or(|looked| looked.elapsed() > LOOK_SERVES)
    }
}

impl Recorder {
    /// It returns once the folder has been tried, and what earlier processes left has been read. A disk that is full or
    /// hangs is a fault and no error, since a service that could not start for it would hide the evidence.
    pub(crate) fn start(path: &Path, limit: u64) -> io::Result<Self> {
        let start = || {
            if limit < SMALLEST_LIMIT {
                let why = format!("the limit is {limit} bytes: raise it to {SMALLEST_LIMIT} or more");
                return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
            }
            // The process may change its directory later.
            let shared = Arc::new(Shared { path: std::path::absolute(path)?, limit, state: ProcessLock::default() });
            let (starter, tried) = mpsc::sync_channel(0);
            let thread = Worker::new(&shared).spawn(|worker| worker.begin(starter))?;
            shared.lock().thread = Some(thread);
            tried.recv_timeout(START_WITHIN).unwrap_or(Ok(()))?;
            let mut all = ALL.lock();
            all.retain(|other| other.strong_count() > 0);
            all.push(Arc::downgrade(&shared));
            Ok(Self(shared))
        };
        start().map_err(|error| io::Error::new(error.kind(), format!("cannot record to {path:?}: {error}")))
    }

    /// To ask again for what is being done is no error.
    pub(crate) fn confirm(&self, path: &Path, limit: u64) -> io::Result<()> {
        let Shared { path: own, limit: own_limit, .. } = &*self.0;
        if (&std::path::absolute(path)?, limit) == (own, *own_limit) {
            return Ok(());
        }
        let why =
            format!("cannot record to {path:?}: the registry already records to {own:?}, up to {own_limit} bytes");
        Err(io::Error::new(io::ErrorKind::AlreadyExists, why))
    }

    /// `serial` is the same for every update of one episode, and higher for later episodes and changes.
    pub(crate) fn hand_over(&self, serial: u64, mut update: Update) {
        let mut state = self.0.lock();
        // The last update of a pool that has been freed has no history of its own.
        if let (Update::Episode(new), Some(Update::Episode(old))) =
            (&mut update, state.waiting.get(&serial).map(|it| &**it))
        {
            if new.history.is_empty() {
                new.history.clone_from(&old.history);
            }
        }
        let is_last = update.is_last();
        state.waiting.insert(serial, Arc::new(update));
        let ended = || state.waiting.iter().filter(|(_, update)| update.is_last()).map(|(&serial, _)| serial);
        if let Some(oldest) = (is_last && ended().count() > MOST_WAITING).then(|| ended().next()).flatten() {
            state.waiting.remove(&oldest);
            state.lose_one();
        }
        if let Some(why) = state.hang() {
            self.0.set_fault(&mut state, Some(why));
        }
        self.wake(&mut state);
    }

    pub(crate) fn fault(&self) -> Option<Fault> {
        let state = self.0.lock();
        state.hang().map(|why| self.0.fault(&state, why)).or_else(|| state.fault.clone())
    }

    pub(crate) fn losses(&self) -> u64 {
        self.0.lock().lost
    }

    /// A replica may have ended since the last look at the folder, so this gives the thread a moment for another.
    #[cfg(feature = "http")]
    pub(crate) fn read(&self) -> (model::RecordStatus, Arc<Contents>) {
        const PATIENCE: Duration = Duration::from_millis(50);
        let (asked, fault, mut state) = (Instant::now(), self.fault(), self.0.lock());
        while state.needs_a_look() && fault.is_none() && asked.elapsed() < PATIENCE {
            state.is_wanted = true;
            self.wake(&mut state);
            drop(state);
            thread::sleep(Duration::from_millis(1));
            state = self.0.lock();
        }
        let lost = (state.lost > 0).then(|| format!("{} episodes or changes could not be written", state.lost));
        let (folder, notes) =
            (self.0.path.display().to_string(), lost.into_iter().chain(state.notes.clone()).collect());
        (model::RecordStatus { folder, limit_bytes: self.0.limit, fault, notes }, state.earlier.clone())
    }

    fn wake(&self, state: &mut State) {
        match &state.thread {
            Some(thread) => thread.unpark(),
            None => match Worker::new(&self.0).spawn(Worker::run) {
                Ok(thread) => state.thread = Some(thread),
                Err(error) => self.0.set_fault(state, Some(format!("cannot start its thread: {error}"))),
            },
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.thread.iter().for_each(Thread::unpark);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        let (mut state, process) = (self.state.lock(), Some(Process::current()));
        if state.process != process {
            *state = State { process, earlier: mem::take(&mut state.earlier), ..State::default() };
        }
        state
    }

    fn fault(&self, state: &State, why: String) -> Fault {
        let began =
            || model::time(SystemTime::now()) - state.busy_since.map_or(0.0, |since| since.elapsed().as_secs_f64());
        let since = state.fault.as_ref().map_or_else(began, |fault| fault.since);
        Fault { since, message: format!("cannot write the record in {:?}: {why}", self.path) }
    }

    /// The log hears when a fault begins and when it ends, and not of each try between.
    fn set_fault(&self, state: &mut State, why: Option<String>) {
        let fault = why.map(|why| self.fault(state, why));
        match (&state.fault, &fault) {
            (None, Some(fault)) => log::record_fault(fault.message.clone()),
            (Some(_), None) => log::record_recovered(),
            _ => {}
        }
        state.fault = fault;
    }
}

/// What the thread owns.
struct Worker {
    shared: Arc<Shared>,
    writer: Writer,
    /// The files that `State::earlier` was read from.
    shown: Vec<(FileName, Found)>,
    /// What could not be understood in them.
    shown_notes: Vec<String>,
}

impl Worker {
    fn new(shared: &Arc<Shared>) -> Self {
        let writer = Writer::new(Folder::new(&shared.path, shared.limit), this_process().process);
        Self { shared: shared.clone(), writer, shown: Vec::new(), shown_notes: Vec::new() }
    }

    fn spawn(self, run: impl FnOnce(Self) + Send + 'static) -> io::Result<Thread> {
        Ok(thread::Builder::new().name("glasspool-record".into()).spawn(|| run(self))?.thread().clone())
    }

    /// An error ends the thread only if `starter` is still there to hear of it.
    fn begin(mut self, starter: mpsc::SyncSender<io::Result<()>>) {
        let tried = self.look(Folder::probe);
        let why = tried.as_ref().err().map(io::Error::to_string);
        if tried.as_ref().is_err_and(|error| !is_full(error)) && starter.send(tried).is_ok() {
            return;
        }
        let mut state = self.shared.lock();
        self.shared.set_fault(&mut state, why);
        state.notes.iter().cloned().for_each(log::record_note);
        drop(state);
        _ = starter.send(Ok(()));
        self.run();
    }

    fn run(mut self) {
        loop {
            let mut state = self.shared.lock();
            let (is_closed, is_wanted) = (state.is_closed, mem::take(&mut state.is_wanted));
            let (serials, has_fault) = (Vec::from_iter(state.waiting.keys().copied()), state.fault.is_some());
            drop(state);
            let is_needed = is_wanted || has_fault || !serials.is_empty();
            let failure = is_needed.then(|| self.round(serials).err()).flatten();
            self.shared.set_fault(&mut self.shared.lock(), failure.as_ref().map(io::Error::to_string));
            match failure {
                _ if is_closed => return,
                None => thread::park(),
                Some(_) => {
                    self.shared.lock().looked = None;
                    thread::sleep(RETRY_AFTER);
                }
            }
        }
    }

    /// An update that cannot be written keeps waiting, and does not keep the others from being tried.
    fn round(&mut self, serials: Vec<u64>) -> io::Result<()> {
        if serials.is_empty() && self.shared.lock().fault.is_some() {
            // Only a write shows that the fault is over.
            return self.look(Folder::probe);
        }
        if self.shared.lock().needs_a_look() {
            self.look(Folder::look)?;
        }
        let mut result = Ok(());
        for serial in serials {
            let Some(update) = self.shared.lock().waiting.get(&serial).cloned() else { continue };
            let written = self.on_disk(|worker| worker.writer.write(serial, &update));
            let mut state = self.shared.lock();
            let is_hopeless = update.is_last() && written.as_ref().is_err_and(|error| error.kind() == TOO_LARGE);
            if is_hopeless {
                state.lose_one();
            }
            if (written.is_ok() || is_hopeless)
                && state.waiting.get(&serial).is_some_and(|latest| Arc::ptr_eq(latest, &update))
            {
                state.waiting.remove(&serial);
            }
            result = result.and(written);
        }
        result
    }

    /// A folder that takes nothing more can still be read.
    fn look(&mut self, how: fn(&mut Folder) -> io::Result<()>) -> io::Result<()> {
        self.on_disk(|worker| {
            let result = how(&mut worker.writer.folder);
            worker.publish();
            result
        })
    }

    fn on_disk<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        self.shared.lock().busy_since = Some(Instant::now());
        let result = step(self);
        self.shared.lock().busy_since = None;
        result
    }

    /// Shows what the latest survey found.
    fn publish(&mut self) {
        let Folder { survey, path, .. } = &self.writer.folder;
        let mut left = survey.readable();
        left.retain(|(name, _)| !survey.running.contains(&name.writer));
        let latest = |subject, count| left.iter().rev().filter(move |(name, _)| name.subject == subject).take(count);
        let latest = latest(Subject::Episode, EARLIER_EPISODES).chain(latest(Subject::Change, EARLIER_CHANGES));
        let latest = Vec::from_iter(latest.map(|&(name, found)| (name.clone(), found.clone())));
        if latest != self.shown {
            let (earlier, notes) = survey::load(path, latest.iter().map(|(name, _)| name));
            (self.shared.lock().earlier, self.shown, self.shown_notes) = (Arc::new(earlier), latest, notes);
        }
        let (notes, mut state) = ([survey.notes(), self.shown_notes.clone()].concat(), self.shared.lock());
        (state.notes, state.looked) = (notes, Some(Instant::now()));
    }
}
