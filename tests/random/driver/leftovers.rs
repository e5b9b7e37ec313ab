//! The handles and records that a driver holds on to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use glasspool::{PeriodicHandle, TaskHandle};

use crate::plan::{Kind, Plan, brief};
use crate::probe::{Record, Token};
use crate::turns::KEYS;

pub struct Offer {
    pub record: Arc<Record>,
    pub handle: Option<TaskHandle<Token>>,
    /// Whether a `single` pool must run it after this driver's earlier ones.
    pub keeps_order: bool,
    /// Its key, if it must run after this driver's earlier ones of that key.
    pub ordered_key: Option<usize>,
    /// It will not fall due during the test.
    pub is_far_off: bool,
}

impl Offer {
    pub fn new(record: Arc<Record>) -> Self {
        Self { record, handle: None, keeps_order: false, ordered_key: None, is_far_off: false }
    }

    fn cancel(&self) {
        if self.handle.as_ref().is_some_and(TaskHandle::cancel) {
            assert!(!self.record.was_cancelled.swap(true, Relaxed), "cancelled twice: {:?}", self.record);
        }
    }
}

#[derive(Default)]
pub struct Leftovers {
    offers: Vec<Offer>,
    /// Which offers were given a handle.
    with_handles: Vec<usize>,
    pub jobs: Vec<(Arc<Record>, PeriodicHandle)>,
}

impl Leftovers {
    pub fn add(&mut self, offer: Offer) {
        self.with_handles.extend(offer.handle.is_some().then_some(self.offers.len()));
        self.offers.push(offer);
    }

    /// One of the last few, which are the likeliest to be queued or running.
    fn recent(&mut self, rng: &mut Rng) -> Option<&mut Offer> {
        rng.choice(self.with_handles.iter().rev().take(4)).map(|&index| &mut self.offers[index])
    }

    pub fn disturb(&mut self, rng: &mut Rng) {
        let way = rng.u8(..8);
        if let Some((record, job)) = rng.choice(&self.jobs).filter(|_| way < 2) {
            record.may_be_interrupted.fetch_or(way == 0, Relaxed);
            return if way == 0 { job.interrupt() } else { _ = job.cancel() };
        }
        let Some(offer) = self.recent(rng) else { return };
        match way {
            0..4 => offer.cancel(),
            4 if !offer.is_far_off => drop(offer.handle.take()),
            _ => {
                offer.record.may_be_interrupted.store(true, Relaxed);
                match way {
                    5 => drop(offer.handle.take().map(TaskHandle::interrupt_on_drop)),
                    _ => offer.handle.iter().for_each(TaskHandle::interrupt),
                }
            }
        }
    }

    pub fn join_one(&mut self, rng: &mut Rng) {
        let Some(offer) = self.recent(rng).filter(|offer| !offer.is_far_off) else { return };
        match offer.handle.take().map(|handle| handle.join_timeout(brief(rng))) {
            Some(Ok(result)) => offer.record.audit_result(&result),
            Some(Err(handle)) => offer.handle = Some(handle),
            None => {}
        }
    }

    pub fn cancel_endless_work(&self) {
        self.jobs.iter().for_each(|(_, job)| _ = job.cancel());
        self.offers.iter().filter(|offer| offer.is_far_off).for_each(Offer::cancel);
    }

    /// Call with the pool at rest.
    pub fn audit(self, plan: &Plan) {
        // When a thread is refused, a rejection handler may keep a task and offer it again later.
        if plan.kind == Kind::Single && !plan.runs_user_code_to_start_a_thread() {
            let ran = self.offers.iter().filter(|offer| offer.keeps_order && offer.record.runs_on_pool.get() > 0);
            let places = Vec::from_iter(ran.map(|offer| offer.record.place.load(Relaxed)));
            assert!(places.is_sorted(), "a single pool ran tasks out of order: {places:?}");
        }
        for key in 0..KEYS {
            let of_key = self.offers.iter().filter(|offer| offer.ordered_key == Some(key));
            let places = Vec::from_iter(of_key.filter_map(|offer| offer.record.place_in_turn.get()));
            assert!(places.is_sorted(), "the tasks of a key ran out of order: {places:?}");
        }
        for Offer { record, handle, .. } in self.offers {
            record.audit_one_shot();
            if let Some(handle) = handle {
                let result = handle.join_timeout(Duration::ZERO);
                record.audit_result(&result.unwrap_or_else(|_| panic!("a handle never resolved: {record:?}")));
            }
        }
        for (record, job) in self.jobs {
            record.audit();
            assert_eq!((job.runs(), job.next_run_in()), (record.runs_on_pool.get(), None), "{record:?}");
            assert!(job.ended().is_some());
        }
    }
}
