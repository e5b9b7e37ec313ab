//! What the diagnosis reads from the engine.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::workers::Worker;
use super::{Engine, snapshot};
use crate::config::Config;
use crate::diagnosis::{self, Awaited, Evidence, Finding, PoolKind, Sample};
use crate::raw::ThreadProbe;
use crate::task::{Tracked, Wait, Whereabouts};

/// How many queued tasks are looked at for their call sites.
const QUEUED_LISTED: usize = 1_000;
const SHORTEST_SAMPLE: Duration = Duration::from_millis(25);
/// Counted in rounds, since on a starved machine any length of time can pass in one. The most is for a mixed picture.
const FEWEST_ROUNDS: u32 = 4;
const MOST_ROUNDS: u32 = 64;
const LONGEST_SAMPLE: Duration = Duration::from_secs(1);
/// No round number, so that it does not keep step with tasks that sleep.
const LOOK_GAP: Duration = Duration::from_micros(1_300);
/// Each look at a worker reads a file, so a large pool is sampled a part at a time.
const WORKERS_PER_ROUND: usize = 32;

/// Blocks to take a sample if the pool looks overloaded or deadlocked.
pub(crate) fn diagnose(engine: &Engine) -> Vec<Finding> {
    let mut pool = evidence(engine);
    let sample = diagnosis::needs_sample(&pool).then(|| {
        let mut sample = sample_workers(engine);
        let before = std::mem::replace(&mut pool, evidence(engine));
        sample.count_gains(&before.stats, &pool.stats);
        sample.length = pool.ago(before.time).max(sample.length);
        if sample.running.len() > pool.running.len() {
            pool.running = std::mem::take(&mut sample.running);
        }
        sample
    });
    // Listing the queue makes the workers take a lock, which a healthy pool is spared.
    if diagnosis::judge(&pool, sample.as_ref()).is_empty() {
        return Vec::new();
    }
    pool.queued = snapshot::queued_tasks(engine, QUEUED_LISTED);
    diagnosis::judge(&pool, sample.as_ref())
}

pub(crate) fn evidence(engine: &Engine) -> Evidence {
    let (stats, workers) = (snapshot::stats(engine), engine.workers.list());
    let run_times: Vec<_> = workers.iter().filter_map(|worker| worker.counters.recent_run_time()).collect();
    let troubled = engine.holding.timers().map_or_else(Vec::new, |timers| timers.troubled_jobs(64));
    Evidence {
        kind: match (engine.holding.timers(), engine.limits.is_single()) {
            (Some(_), _) => PoolKind::Scheduled,
            (None, true) => PoolKind::Single,
            (None, false) => PoolKind::General,
        },
        config: engine.limits.read(Config::for_the_record),
        stats,
        running: snapshot::running_tasks(engine),
        queued: Vec::new(),
        events: engine.events.recent(),
        time: SystemTime::now(),
        recent_run_time: run_times.iter().sum::<Duration>().checked_div(run_times.len() as u32),
        waits: waits_of(engine, &workers),
        spawn_failures: engine.spawner.failures(),
        troubled_jobs: troubled.into_iter().map(|job| (engine.names().label(job.name).to_string(), job)).collect(),
    }
}

fn waits_of(engine: &Engine, workers: &[Arc<Worker>]) -> Vec<Vec<Awaited>> {
    let tasks = |wait: Wait| match wait {
        Wait::Tasks(tasks) => tasks.to_vec(),
        Wait::Polled(task) => vec![task],
        Wait::Room(_) => Vec::new(),
    };
    let of_worker = |worker: &Arc<Worker>| {
        worker.context.waits(64).into_iter().flat_map(tasks).map(|task| locate(engine, &task)).collect()
    };
    let mut waits: Vec<_> = workers.iter().map(of_worker).collect();
    // A worker that is still starting waits for nothing.
    waits.resize(engine.state.word.load().workers().max(workers.len()), Vec::new());
    waits
}

fn locate(engine: &Engine, task: &Weak<dyn Tracked>) -> Awaited {
    match task.upgrade().map(|task| task.control().whereabouts()) {
        Some(Whereabouts::OnWorker(worker)) if worker.pool == engine.id => Awaited::Running,
        Some(Whereabouts::Waiting { pool, name, .. }) if pool == engine.id => {
            Awaited::Queued(engine.names().label(name).to_string())
        }
        _ => Awaited::Elsewhere,
    }
}

fn sample_workers(engine: &Engine) -> Sample {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (mut sample, start, workers) = (Sample { cores, ..Sample::default() }, Instant::now(), engine.workers.list());
    let mut turns = workers.iter().cycle();
    for round in 1..=MOST_ROUNDS {
        turns.by_ref().take(workers.len().min(WORKERS_PER_ROUND)).for_each(|worker| look_at(worker, &mut sample));
        if workers.iter().filter(|worker| worker.counters.running().is_some()).count() > sample.running.len() {
            sample.running = std::cmp::max_by_key(sample.running, snapshot::running_tasks(engine), Vec::len);
        }
        sample.length = start.elapsed();
        let is_settled = round >= FEWEST_ROUNDS && (sample.is_clear() || !ThreadProbe::SUPPORTED);
        if sample.length >= if is_settled { SHORTEST_SAMPLE } else { LONGEST_SAMPLE } {
            break;
        }
        std::thread::sleep(LOOK_GAP);
    }
    sample
}

fn look_at(worker: &Worker, sample: &mut Sample) {
    sample.looks += 1;
    if worker.counters.running().is_none() {
        return;
    }
    sample.busy += 1;
    match worker.probe.get().and_then(|probe| probe.wants_cpu()) {
        Some(true) => sample.computing += 1,
        // Otherwise its task has ended meanwhile, and it sleeps for want of another.
        Some(false) if worker.counters.running().is_some() => sample.asleep += 1,
        _ => {}
    }
}
