//! Taking the workers' stacks while they start, run and end.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use glasspool::Origin;
use parking_lot::RwLock;

use crate::pool::either;
use crate::round::Stage;

static IS_TAKING: AtomicBool = AtomicBool::new(false);
static TAKING: RwLock<()> = RwLock::new(());
static READ: AtomicUsize = AtomicUsize::new(0);

/// Naming stacks is slow beside a round, so this does nothing for four times as long as it last took.
pub fn take_if_due(Stage { pool, plan, .. }: &Stage) {
    static DUE: Mutex<Option<Instant>> = Mutex::new(None);
    let start = Instant::now();
    let Some(mut due) = DUE.try_lock().ok().filter(|due| due.is_none_or(|due| due <= start)) else { return };
    let taking = TAKING.write();
    IS_TAKING.store(true, Relaxed);
    std::thread::sleep(Duration::from_millis(1));
    let stacks = either!(pool, stacks());
    IS_TAKING.store(false, Relaxed);
    drop(taking);
    *due = Some(start + 5 * start.elapsed());

    assert!(stacks.iter().map(|stack| stack.count).sum::<usize>() <= plan.most_threads);
    for stack in stacks.iter().filter(|stack| stack.is_whole) {
        assert!(stack.frames.iter().any(|frame| frame.origin == Origin::Pool), "not a worker's: {stack:#?}");
    }
    // Only under AddressSanitizer, where none is whole, does a short one count.
    let is_sanitized = option_env!("RUSTFLAGS").is_some_and(|flags| flags.contains("sanitizer=address"));
    READ.fetch_add(stacks.iter().filter(|stack| stack.is_whole || is_sanitized).count(), Relaxed);
}

/// Tasks are too short to be read, so one that starts meanwhile waits or computes for a while, which may end midway.
/// Until one has been read they wait longer, since a slow build would miss them all.
pub fn linger() {
    if !have_been_seen() {
        drop(TAKING.try_read_for(Duration::from_secs(3)));
    } else if IS_TAKING.load(Relaxed) {
        let (start, time) = (Instant::now(), Duration::from_millis(fastrand::u64(..50)));
        if fastrand::bool() {
            std::thread::sleep(time);
        }
        while IS_TAKING.load(Relaxed) && start.elapsed() < time {
            std::hint::spin_loop();
        }
    }
}

/// Whether any has been read, where they can be.
pub fn have_been_seen() -> bool {
    let can_be_read = cfg!(all(feature = "stacks", target_os = "linux", target_arch = "x86_64", target_env = "gnu"));
    READ.load(Relaxed) > 0 || !can_be_read
}
