//! What the workers did while they were watched for a moment.

use std::time::Duration;

use super::Past;
use crate::raw::Activity;
use crate::snapshot::Glance;

#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    pub(crate) length: Duration,
    /// Looks at a worker, and those of them that found it in a task.
    pub(crate) looks: usize,
    pub(crate) busy: usize,
    /// Of those, the ones where the OS had the thread on a core or waiting for one, and those where it was asleep.
    pub(crate) computing: usize,
    pub(crate) asleep: usize,
    /// What the pool's counters gained meanwhile.
    pub(crate) completed: u64,
    pub(crate) turned_away: u64,
    pub(crate) cpu: Duration,
    pub(crate) submit_blocked: Duration,
}

impl Sample {
    /// The last `time` of `past`. `None` if the workers were not looked at then.
    pub(crate) fn of(past: &Past, time: Duration) -> Option<Self> {
        let mut sample = Self::default();
        for tick in past.ticks_within(time) {
            sample.length += tick.length;
            sample.completed += u64::from(tick.flow.finished);
            sample.turned_away += u64::from(tick.flow.overflow()) + u64::from(tick.flow.expired);
            sample.cpu += tick.cpu.unwrap_or_default();
            sample.submit_blocked += tick.submit_blocked;
        }
        past.glances_since(past.at() - sample.length).for_each(|glance| sample.add(glance));
        (sample.looks > 0 && !sample.length.is_zero()).then_some(sample)
    }

    pub(crate) fn add(&mut self, glance: &Glance) {
        self.looks += glance.workers;
        self.busy += glance.looks.len();
        for activity in glance.looks.iter().filter_map(|look| look.activity.as_ref()) {
            *if *activity == Activity::Runnable { &mut self.computing } else { &mut self.asleep } += 1;
        }
    }

    pub(super) fn busy_share(&self) -> f64 {
        self.busy as f64 / self.looks.max(1) as f64
    }

    /// `None` if the OS told nothing.
    pub(super) fn computing_share(&self) -> Option<f64> {
        let told = self.computing + self.asleep;
        (told > 0).then(|| self.computing as f64 / told as f64)
    }

    pub(super) fn cores_used(&self) -> f64 {
        self.cpu.div_duration_f64(self.length)
    }

    /// Whether looking for longer is unlikely to change the verdict. Computing takes more proof, since on a busy machine
    /// a task that has just woken waits for a core too.
    pub(crate) fn is_clear(&self) -> bool {
        self.computing_share()
            .map_or(self.busy >= 8, |share| self.asleep >= 8 && share < 0.2 || self.computing >= 24 && share > 0.95)
    }
}
