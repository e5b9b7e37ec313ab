//! The health of a pool's periodic jobs. Reading it takes no longer with many jobs than with few.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::ScheduleStats;
use crate::clock::{Clock, Stamp};
use crate::task::{NameId, Site};

/// Half of the time that a job may go without a success.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Period {
    /// It is also the time between runs.
    Fixed(Duration),
    /// For a calendar job. It is set so that the job is overdue when the second run after its last success is due.
    Uneven(Duration),
}

impl Period {
    fn length(self) -> Duration {
        let (Self::Fixed(length) | Self::Uneven(length)) = self;
        length
    }
}

/// The time between runs, if that is always the same.
impl From<Period> for Option<Duration> {
    fn from(period: Period) -> Self {
        matches!(period, Period::Fixed(_)).then(|| period.length())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct JobHealth {
    pub(crate) name: NameId,
    pub(crate) site: Site,
    pub(crate) period: Period,
    pub(crate) first_due: Stamp,
    pub(crate) last_success: Option<Stamp>,
    pub(crate) failures_in_a_row: u64,
    pub(crate) stopped_by_panic: bool,
}

impl JobHealth {
    /// `period` is `None` for a calendar job, until [`JobHealthTable::expect_runs`].
    pub(crate) fn new(name: NameId, site: Site, period: Option<Duration>, first_due: Stamp) -> Self {
        let period = period.map_or(Period::Uneven(Duration::ZERO), Period::Fixed);
        Self { name, site, period, first_due, last_success: None, failures_in_a_row: 0, stopped_by_panic: false }
    }

    /// When it will have gone two periods without a success.
    fn overdue_at(&self) -> Stamp {
        self.last_success.unwrap_or(self.first_due).plus(self.period.length().saturating_mul(2))
    }

    /// `waits` are the times until the next runs, as far as they are known. The first is always known.
    fn expect_runs(&mut self, now: Stamp, waits: &[Duration]) {
        // How many runs after the last success, or after the first run, the next one is.
        let next = self.failures_in_a_row + u64::from(self.last_success.is_some());
        if next == 0 {
            self.first_due = now.plus(waits[0]);
        }
        let Some(second) = 2_u64.checked_sub(next) else { return };
        let since_success = |wait: &Duration| now.plus(*wait).since(self.last_success.unwrap_or(self.first_due));
        let period = match (waits.get(second as usize), waits.last()) {
            (Some(wait), _) => since_success(wait) / 2,
            // The gaps that are not known yet are taken to be like the last that is.
            (None, _) if next == 0 && waits.len() == 1 => waits[0],
            (None, last) => last.map_or(Duration::ZERO, since_success),
        };
        // The alerts take a period of zero for no job.
        self.period = Period::Uneven(period.max(Duration::from_millis(1)));
    }
}

#[derive(Debug, Default)]
pub(crate) struct JobHealthTable {
    clock: Clock,
    active: BTreeMap<u64, JobHealth>,
    /// The active jobs whose last run did not succeed, by how many in a row did not.
    failing: BTreeSet<(u64, u64)>,
    names: BTreeMap<NameId, NameRecord>,
    last_id: u64,
}

#[derive(Debug, Default)]
struct NameRecord {
    /// The active jobs of this name, the most overdue first.
    by_overdue: BTreeSet<(Stamp, u64)>,
    missed_ticks: u64,
    last_success: Option<Stamp>,
    /// The last job that a panic stopped. It stays on show until it is cancelled or replaced.
    stopped: Option<(u64, JobHealth)>,
}

impl JobHealthTable {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, ..Self::default() }
    }

    /// Adds a job, and gives its id.
    pub(crate) fn open(&mut self, job: JobHealth) -> u64 {
        self.names.entry(job.name).or_default().stopped = None;
        self.last_id += 1;
        self.insert(self.last_id, job);
        self.last_id
    }

    fn insert(&mut self, id: u64, job: JobHealth) {
        self.names.entry(job.name).or_default().by_overdue.insert((job.overdue_at(), id));
        if job.failures_in_a_row > 0 {
            self.failing.insert((job.failures_in_a_row, id));
        }
        self.active.insert(id, job);
    }

    fn remove(&mut self, id: u64) -> Option<JobHealth> {
        let job = self.active.remove(&id)?;
        self.names.entry(job.name).or_default().by_overdue.remove(&(job.overdue_at(), id));
        self.failing.remove(&(job.failures_in_a_row, id));
        Some(job)
    }

    pub(crate) fn record_run(&mut self, id: u64, succeeded: bool, missed_ticks: u64) {
        let Some(mut job) = self.remove(id) else { return };
        let record = self.names.entry(job.name).or_default();
        record.missed_ticks += missed_ticks;
        if succeeded {
            record.last_success = Some(self.clock.now());
            (job.last_success, job.failures_in_a_row) = (record.last_success, 0);
        } else {
            job.failures_in_a_row += 1;
        }
        self.insert(id, job);
    }

    /// Sets the period of a calendar job from the times until its next runs. Call it whenever those change.
    pub(crate) fn expect_runs(&mut self, id: u64, waits: &[Duration]) {
        let Some(mut job) = self.remove(id) else { return };
        job.expect_runs(self.clock.now(), waits);
        self.insert(id, job);
    }

    pub(crate) fn stop_by_panic(&mut self, id: u64) {
        if let Some(job) = self.remove(id) {
            let record = self.names.entry(job.name).or_default();
            record.stopped = Some((id, JobHealth { stopped_by_panic: true, ..job }));
        }
    }

    pub(crate) fn close(&mut self, id: u64, name: NameId) {
        self.remove(id);
        self.names.entry(name).or_default().stopped.take_if(|(stopped, _)| *stopped == id);
    }

    pub(crate) fn forget_stopped(&mut self) {
        self.names.values_mut().for_each(|record| record.stopped = None);
    }

    /// The jobs that a panic has stopped, and then those whose last run did not succeed, the worst first.
    pub(crate) fn troubled(&self) -> impl Iterator<Item = &JobHealth> {
        let stopped = self.names.values().filter_map(|record| Some(&record.stopped.as_ref()?.1));
        stopped.chain(self.failing.iter().rev().map(|(_, id)| &self.active[id]))
    }

    /// Jobs that share a name are shown as the most overdue of them, so that a healthy one hides no failing one.
    pub(crate) fn by_name(&self) -> impl Iterator<Item = (NameId, ScheduleStats)> {
        self.names.iter().map(|(&name, record)| {
            let active = record.by_overdue.first().map(|(_, id)| &self.active[id]);
            let worst = active
                .into_iter()
                .chain(record.stopped.as_ref().map(|(_, job)| job))
                .min_by_key(|job| job.overdue_at());
            let stats = ScheduleStats {
                active: record.by_overdue.len(),
                missed_ticks: record.missed_ticks,
                period: worst.map(|job| job.period.length()),
                start: worst.and_then(|job| self.clock.wall_at(job.first_due)),
                last_success: worst
                    .map_or(record.last_success, |job| job.last_success)
                    .and_then(|at| self.clock.wall_at(at)),
            };
            (name, stats)
        })
    }
}
