//! What watches a whole process, beside the rounds: `health`, the record, and a watched executor that hangs again and again.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use glasspool::watch::{self, Ping};
use glasspool::{FindingCode, Registry};

/// Half of the rounds put their pools here.
pub static SHARED: LazyLock<Registry> = LazyLock::new(Registry::new);
static IS_OVER: AtomicBool = AtomicBool::new(false);
static HANGS_FOUND: AtomicUsize = AtomicUsize::new(0);

pub struct Watchers {
    thread: JoinHandle<()>,
    #[cfg(feature = "serde")]
    record: Record,
}

impl Watchers {
    pub fn start() -> Self {
        Self {
            #[cfg(feature = "serde")]
            record: Record::start(),
            thread: thread::spawn(|| {
                while !IS_OVER.load(Relaxed) {
                    hang_until_found();
                }
            }),
        }
    }

    pub fn have_found_a_hang(&self) -> bool {
        assert!(!self.thread.is_finished(), "the watchers' thread has panicked");
        HANGS_FOUND.load(Relaxed) > 0
    }

    pub fn finish(self) {
        IS_OVER.store(true, Relaxed);
        self.thread.join().unwrap();
        println!("{} hangs were found", HANGS_FOUND.load(Relaxed));
        #[cfg(feature = "serde")]
        self.record.check();
    }
}

/// The executor answers one ping, so that its thread is known, and then no more.
fn hang_until_found() {
    let ((send, pings), gate) = (mpsc::channel::<Ping>(), Mutex::new(()));
    let has_finding = |wanted: fn(FindingCode) -> bool| {
        SHARED.health().findings().any(|(name, finding)| name == "hung" && wanted(finding.code))
    };
    let wait_until = |condition: &dyn Fn() -> bool| {
        while !condition() && !IS_OVER.load(Relaxed) {
            thread::sleep(Duration::from_millis(5));
        }
    };
    let watch = watch::builder("hung").registry(&SHARED).executor(move |ping| send.send(ping)).unwrap();
    thread::scope(|scope| {
        let (closed, gate) = (gate.lock(), &gate);
        scope.spawn(move || {
            for ping in pings {
                ping();
                drop(gate.lock());
            }
        });
        wait_until(&|| has_finding(|code| code == FindingCode::ExecutorStalled));
        HANGS_FOUND.fetch_add(usize::from(!IS_OVER.load(Relaxed)), Relaxed);
        drop(closed);
        // A watch may also end in the middle of its episode.
        if fastrand::bool() {
            wait_until(&|| !has_finding(|_| true));
        }
        watch.stop();
    });
    wait_until(&|| !has_finding(|_| true));
}

#[cfg(feature = "serde")]
struct Record(tempfile::TempDir);

#[cfg(feature = "serde")]
impl Record {
    /// The least that is allowed, so that a soak reaches it.
    const LIMIT: u64 = 1_000_000;

    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        SHARED.record_with_limit(&folder, Self::LIMIT).unwrap();
        Self(folder)
    }

    fn check(self) {
        // The record may delete a file between the listing and the reading.
        let read = |entry: std::io::Result<std::fs::DirEntry>| std::fs::read(entry.unwrap().path()).unwrap_or_default();
        let all = || Vec::from_iter(std::fs::read_dir(&self.0).unwrap().flat_map(read));
        let has_a_hang = || String::from_utf8_lossy(&all()).contains("executor_stalled");
        crate::support::eventually("a hang is on record", || HANGS_FOUND.load(Relaxed) == 0 || has_a_hang());
        crate::support::eventually("the record is within its limit", || all().len() as u64 <= Self::LIMIT);
        let health = SHARED.health();
        assert_eq!((health.record_fault(), health.record_losses()), (None, 0));
        println!("the record has {} bytes", all().len());
    }
}
