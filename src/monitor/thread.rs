//! The monitor's thread, and the table of the pools that it knows.
//!
//! The thread starts with the first task in the process, and parks while no pool needs watching. It must not end the
//! process's work if it cannot start: the pools then go unwatched, and it is tried again when the next one wakes.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::observe::CpuLimits;
use super::watch::Watch;
use crate::engine::{Engine, evidence};
use crate::raw::ThreadProbe;
use crate::snapshot::PoolId;
use crate::stats::FindingStats;

const SHORTEST_ROUND: Duration = Duration::from_millis(250);
pub(super) const LONGEST_ROUND: Duration = Duration::from_millis(1_500);
/// With many pools the rounds grow longer, so that the thread works for no more than one part in this many.
const DUTY: u32 = 150;
/// Where in a round the workers of pools in trouble are looked at again. The gaps are uneven, so as not to keep step with
/// tasks that sleep.
const GLANCES_AT: [f64; 3] = [0.229, 0.511, 0.763];
/// The most workers that are looked at on each of those occasions, over all pools.
const LOOKS_AT_ONCE: usize = 48;
/// It runs no user code.
const STACK: usize = 256 << 10;

struct Table {
    /// Every pool that has had work and has not been freed.
    pools: BTreeMap<PoolId, Arc<Watch>>,
    /// Those that the thread is yet to take up.
    woken: Vec<Arc<Watch>>,
    thread: Option<Thread>,
}

static TABLE: Mutex<Table> = Mutex::new(Table { pools: BTreeMap::new(), woken: Vec::new(), thread: None });

pub(super) fn find(pool: PoolId) -> Option<Arc<Watch>> {
    TABLE.lock().pools.get(&pool).cloned()
}

/// The engine's hook, for a pool that nobody watches and that has got work or new settings.
pub(crate) fn on_activity(engine: &Arc<Engine>) {
    let is_wanted = evidence::is_monitored(engine);
    let mut table = TABLE.lock();
    // A pool that is not to be watched is listed too, since it may be part of another's deadlock.
    let watch = table.pools.entry(engine.id).or_insert_with(|| Arc::new(Watch::new(engine))).clone();
    if is_wanted && watch.wake() {
        table.woken.push(watch);
    }
    match &table.thread {
        _ if table.woken.is_empty() => {}
        Some(thread) => thread.unpark(),
        None => {
            let started = thread::Builder::new().name("glasspool-watch".into()).stack_size(STACK).spawn(run);
            table.thread = started.ok().map(|handle| handle.thread().clone());
        }
    }
}

/// For a pool that is being freed. It returns the counters that outlive it.
pub(crate) fn forget(pool: PoolId) -> FindingStats {
    let mut table = TABLE.lock();
    let watch = table.pools.remove(&pool);
    if table.thread.is_none() {
        table.woken.retain(|woken| watch.as_ref().is_none_or(|watch| !Arc::ptr_eq(woken, watch)));
    }
    drop(table);
    watch.map(|watch| watch.free()).unwrap_or_default()
}

fn run() {
    let (mut watched, mut limits, mut round) = (Vec::<Arc<Watch>>::new(), CpuLimits::default(), SHORTEST_ROUND);
    let probe = ThreadProbe::of_this_thread();
    loop {
        while watched.is_empty() && TABLE.lock().woken.is_empty() {
            (watched, round) = (Vec::new(), SHORTEST_ROUND);
            thread::park();
        }
        let start = Instant::now();
        let sleep_until = |time: Duration| thread::sleep(time.saturating_sub(start.elapsed()));
        let troubled = watched.iter().filter(|watch| watch.wants_more_looks());
        if round == SHORTEST_ROUND && troubled.clone().next().is_some() {
            for share in GLANCES_AT {
                sleep_until(round.mul_f64(share));
                let mut left = LOOKS_AT_ONCE;
                troubled.clone().all(|watch| left.checked_sub(watch.glance()).inspect(|rest| left = *rest).is_some());
            }
        }
        sleep_until(round);

        watched.extend(std::mem::take(&mut TABLE.lock().woken));
        let used = || probe.and_then(ThreadProbe::cpu_time).unwrap_or_else(|| start.elapsed());
        let before = used();
        // A fault in judging one pool must not end the watch over the others.
        watched.retain(|watch| catch_unwind(AssertUnwindSafe(|| watch.tick(&mut limits))).unwrap_or(false));
        // One dear round is no reason to slow down, and many are.
        round = ((3 * round + DUTY * used().saturating_sub(before)) / 4).clamp(SHORTEST_ROUND, LONGEST_ROUND);
    }
}
