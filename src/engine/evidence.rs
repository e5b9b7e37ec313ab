//! What the diagnosis reads from the engine.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::Core;
use super::crew::Worker;
use crate::diagnosis::{Awaited, Evidence, PoolKind, Sample};
use crate::raw::ThreadProbe;
use crate::task::Tracked;

const SHORTEST_SAMPLE: Duration = Duration::from_millis(25);
/// Counted in rounds, since on a starved machine any length of time can pass in one. The most is for a mixed picture.
const FEWEST_ROUNDS: u32 = 4;
const MOST_ROUNDS: u32 = 64;
const LONGEST_SAMPLE: Duration = Duration::from_secs(1);
/// No round number, so that it does not keep step with tasks that sleep.
const LOOK_GAP: Duration = Duration::from_micros(1_300);
/// Each look at a worker reads a file, so a large pool is sampled a part at a time.
const WORKERS_PER_ROUND: usize = 32;

impl Core {
    pub(crate) fn evidence(&self) -> Evidence {
        let (stats, workers) = (self.stats(), self.workers());
        let run_times: Vec<_> = workers.iter().filter_map(|worker| worker.block.recent_run_time()).collect();
        let config = self.config.lock().for_the_record();
        Evidence {
            kind: match (&self.timer, self.is_single) {
                (Some(_), _) => PoolKind::Scheduled,
                (None, true) => PoolKind::Single,
                (None, false) => PoolKind::General,
            },
            config,
            stats,
            running: self.running_tasks(),
            queued: Vec::new(),
            events: self.hub.recent(),
            time: SystemTime::now(),
            recent_run_time: run_times.iter().sum::<Duration>().checked_div(run_times.len() as u32),
            waits: self.waits_of(&workers),
            spawn_failures: self.launcher.failing(),
            troubled_jobs: self.troubled_jobs(),
        }
    }

    fn workers(&self) -> Vec<Arc<Worker>> {
        self.crew.lock().workers().cloned().collect()
    }

    fn waits_of(&self, workers: &[Arc<Worker>]) -> Vec<Vec<Awaited>> {
        let of_worker = |worker: &Arc<Worker>| worker.seat.awaited().iter().map(|t| self.locate(t, workers)).collect();
        let mut waits: Vec<_> = workers.iter().map(of_worker).collect();
        // A worker that is still starting waits for nothing.
        waits.resize(self.ctl.load().workers().max(workers.len()), Vec::new());
        waits
    }

    fn locate(&self, task: &Weak<dyn Tracked>, workers: &[Arc<Worker>]) -> Awaited {
        let Some(task) = task.upgrade() else { return Awaited::Elsewhere };
        let place = match (task.control().claim(), task.control().interrupter()) {
            (_, Some(run)) if workers.iter().any(|worker| run.is_on(&worker.seat)) => Awaited::Running,
            (Some(claim), None) if claim.pool == self.id => Awaited::Queued(self.names().label(claim.name).to_string()),
            _ => Awaited::Elsewhere,
        };
        // By now this may be the last reference to its result.
        self.shield.discard(task);
        place
    }

    pub(crate) fn sample_workers(&self) -> Sample {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (mut sample, start, workers) = (Sample { cores, ..Sample::default() }, Instant::now(), self.workers());
        let mut turns = workers.iter().cycle();
        for round in 1..=MOST_ROUNDS {
            turns.by_ref().take(workers.len().min(WORKERS_PER_ROUND)).for_each(|worker| look_at(worker, &mut sample));
            if workers.iter().filter(|worker| worker.block.running().is_some()).count() > sample.running.len() {
                sample.running = std::cmp::max_by_key(sample.running, self.running_tasks(), Vec::len);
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
}

fn look_at(worker: &Worker, sample: &mut Sample) {
    sample.looks += 1;
    if worker.block.running().is_none() {
        return;
    }
    sample.busy += 1;
    match worker.probe.get().and_then(|probe| probe.wants_cpu()) {
        Some(true) => sample.computing += 1,
        // Otherwise its task has ended meanwhile, and it sleeps for want of another.
        Some(false) if worker.block.running().is_some() => sample.asleep += 1,
        _ => {}
    }
}
