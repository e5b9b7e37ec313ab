//! The health of a pool's periodic jobs.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::ScheduleStats;
use crate::task::{NameId, Site};

#[derive(Clone, Debug)]
pub(crate) struct JobHealth {
    pub(crate) name: NameId,
    pub(crate) site: Site,
    pub(crate) period: Duration,
    /// `None` if the first run is never due.
    pub(crate) first_due: Option<SystemTime>,
    pub(crate) last_success: Option<SystemTime>,
    pub(crate) failures_in_a_row: u64,
    pub(crate) stopped_by_panic: bool,
}

impl JobHealth {
    pub(crate) fn new(name: NameId, site: Site, period: Duration, first_due: Option<SystemTime>) -> Self {
        Self { name, site, period, first_due, last_success: None, failures_in_a_row: 0, stopped_by_panic: false }
    }

    /// When it will have gone two periods without a success, as a distance from the epoch.
    fn overdue_at(&self) -> Duration {
        let since = self.last_success.or(self.first_due).and_then(|t| t.duration_since(SystemTime::UNIX_EPOCH).ok());
        since.map_or(Duration::MAX, |since| since.saturating_add(self.period.saturating_mul(2)))
    }
}

#[derive(Debug, Default)]
pub(crate) struct ScheduleBook {
    active: BTreeMap<u64, JobHealth>,
    names: BTreeMap<NameId, NameRecord>,
    last_id: u64,
}

#[derive(Debug, Default)]
struct NameRecord {
    missed_ticks: u64,
    last_success: Option<SystemTime>,
    /// The last job that a panic stopped. It stays on show until it is cancelled or replaced.
    stopped: Option<(u64, JobHealth)>,
}

impl ScheduleBook {
    pub(crate) fn open(&mut self, job: JobHealth) -> u64 {
        self.names.entry(job.name).or_default().stopped = None;
        self.last_id += 1;
        self.active.insert(self.last_id, job);
        self.last_id
    }

    pub(crate) fn record_run(&mut self, id: u64, name: NameId, succeeded: bool, missed_ticks: u64) {
        let record = self.names.entry(name).or_default();
        record.missed_ticks += missed_ticks;
        if succeeded {
            record.last_success = Some(SystemTime::now());
        }
        match self.active.get_mut(&id) {
            Some(job) if succeeded => (job.last_success, job.failures_in_a_row) = (record.last_success, 0),
            Some(job) => job.failures_in_a_row += 1,
            None => {}
        }
    }

    pub(crate) fn stop_by_panic(&mut self, id: u64) {
        if let Some(job) = self.active.remove(&id) {
            let record = self.names.entry(job.name).or_default();
            record.stopped = Some((id, JobHealth { stopped_by_panic: true, ..job }));
        }
    }

    pub(crate) fn close(&mut self, id: u64, name: NameId) {
        self.active.remove(&id);
        self.names.entry(name).or_default().stopped.take_if(|(stopped, _)| *stopped == id);
    }

    pub(crate) fn forget_stopped(&mut self) {
        self.names.values_mut().for_each(|record| record.stopped = None);
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = &JobHealth> {
        self.active.values().chain(self.names.values().filter_map(|record| Some(&record.stopped.as_ref()?.1)))
    }

    /// Jobs that share a name are shown as the most overdue of them, so that a healthy one hides no failing one.
    pub(crate) fn by_name(&self) -> impl Iterator<Item = (NameId, ScheduleStats)> {
        let mut groups = BTreeMap::<NameId, (usize, &JobHealth)>::new();
        for job in self.jobs() {
            let (active, worst) = groups.entry(job.name).or_insert((0, job));
            *active += usize::from(!job.stopped_by_panic);
            *worst = std::cmp::min_by_key(*worst, job, |job| job.overdue_at());
        }
        self.names.iter().map(move |(&name, record)| {
            let (active, worst) = groups.get(&name).copied().unzip();
            let stats = ScheduleStats {
                active: active.unwrap_or(0),
                missed_ticks: record.missed_ticks,
                period: worst.map(|job| job.period),
                start: worst.and_then(|job| job.first_due),
                last_success: worst.map_or(record.last_success, |job| job.last_success),
            };
            (name, stats)
        })
    }
}
