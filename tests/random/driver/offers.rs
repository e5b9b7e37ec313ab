//! Every way to offer a task.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use glasspool::{Priority, Rejected, Runnable, ScheduleError, ScheduledPool, TaskHandle, ThreadPool};

use super::Driver;
use super::leftovers::Offer;
use crate::audit::PERIODIC;
use crate::plan::{brief, pick, rejection};
use crate::pool::{Pool, either};
use crate::probe::{Act, Probe, Record, Token};
use crate::turns::{ALWAYS_LIMITED, HAS_MET_HANDLER, KEYS, SOMETIMES_LIMITED, TENANTS, Turn};

pub const MOST_ADMISSIONS: usize = 3;
const NAMES: [&str; 3] = [ALWAYS_LIMITED, SOMETIMES_LIMITED, "not\\valid"];
const HOUR: Duration = Duration::from_secs(3600);

type Answer = Result<Option<TaskHandle<Token>>, Rejected>;

pub struct Admission<'a> {
    record: Arc<Record>,
    future: Pin<Box<dyn Future<Output = Answer> + 'a>>,
}

impl<'a> Driver<'a> {
    /// Plain tasks, back to back: the fast path, and the way to fill a queue.
    pub(super) fn offer_burst(&mut self) {
        let stage = self.stage;
        for _ in 0..pick(&mut self.rng, [4, 32, 128]) {
            let (probe, record) = Probe::new(&stage.books, Act::Return, stage.plan.has_timeouts);
            let answer = stage.books.offer(|| either!(stage.pool, execute(move || probe.run())).map(|()| None));
            let was_refused = matches!(answer, Some(Err(_)));
            self.file(Offer { keeps_order: true, ..Offer::new(record) }, answer);
            stage.steps.bump();
            if was_refused {
                break;
            }
        }
    }

    pub(super) fn offer_one(&mut self) {
        let stage = self.stage;
        let act = match self.rng.u8(..40) {
            0 | 1 if stage.plan.has_panics => Act::Panic,
            2 | 3 => Act::Fail,
            4 => Act::Sleep,
            5 | 6 => Act::OfferChild,
            7 if stage.plan.has_readers => Act::CallBackOnDrop,
            8 if stage.plan.has_batches => Act::OpenScope,
            _ => Act::Return,
        };
        let (probe, record) = Probe::new(&stage.books, act, stage.plan.has_timeouts);
        match &stage.pool {
            Pool::Threads(pool) => self.offer_to_threads(pool, probe, record),
            Pool::Scheduled(pool) if self.rng.u8(..16) == 0 => self.offer_periodic(pool, probe, record),
            Pool::Scheduled(pool) => self.offer_delayed(pool, probe, record),
        }
    }

    fn offer_to_threads(&mut self, pool: &'a ThreadPool, probe: Probe, record: Arc<Record>) {
        let (plan, books, rng) = (&self.stage.plan, &self.stage.books, &mut self.rng);
        let priorities = [Priority::High, Priority::Normal, Priority::Low];
        let priority = if plan.has_priorities { pick(rng, priorities) } else { Priority::Normal };
        let (name, key) = (pick(rng, NAMES), (plan.has_keys && rng.u8(..4) > 0).then(|| rng.usize(..KEYS)));
        let tenant = (plan.has_tenants && rng.u8(..4) > 0).then(|| rng.usize(..TENANTS));
        let (limit, limited_tenant) =
            (plan.highest_limit.filter(|_| name == ALWAYS_LIMITED), tenant.zip(plan.highest_limit));
        record.turn.get_or_init(|| Turn { key, limit, limited_tenant });
        let task = key.into_iter().fold(pool.task(name).priority(priority), |task, key| task.key(key));
        let mut task = tenant.into_iter().fold(task, |task, tenant| task.tenant(tenant));
        HAS_MET_HANDLER.set(false);
        match rng.u8(..8) {
            0 if plan.has_timeouts => task = task.queue_timeout(brief(rng)),
            1 if plan.has_timeouts => task = task.run_timeout(brief(rng)),
            3 if plan.has_timeouts && plan.may_shed => task = task.deadline(Instant::now() + 10 * brief(rng)),
            2 => task = task.rejection(rejection(rng, books)),
            _ => {}
        }
        let answer = match rng.u8(..10) {
            0 => return self.begin_admission(record, task.execute_when_room(|| probe.run()), |()| None),
            1 => return self.begin_admission(record, task.submit_when_room(|| probe.into_result()), Some),
            2 => books.offer(|| task.execute(probe.into_bulky()).map(|()| None)),
            3 | 4 => books.offer(|| task.execute_runnable(probe).map(|()| None)),
            _ => books.offer(|| task.submit(|| probe.into_result()).map(Some)),
        };
        let keeps_order = priority == Priority::Normal && key.or(tenant).is_none() && plan.highest_limit.is_none();
        let ordered_key = key.filter(|_| !HAS_MET_HANDLER.get() && !matches!(answer, Some(Err(_))));
        self.file(Offer { keeps_order, ordered_key, ..Offer::new(record) }, answer);
    }

    fn offer_delayed(&mut self, pool: &ScheduledPool, probe: Probe, record: Arc<Record>) {
        let (books, rng) = (&self.stage.books, &mut self.rng);
        let mut task = pool.task(pick(rng, NAMES));
        if self.stage.plan.has_timeouts && rng.bool() {
            task = task.run_timeout(brief(rng));
        }
        let soon = brief(rng);
        let delay = pick(rng, [Duration::ZERO, soon, soon, soon, HOUR, Duration::MAX]);
        let due = Instant::now() + delay.min(HOUR);
        let answer = match rng.u8(..4) {
            0 => books.offer(|| task.execute(probe.into_bulky()).map(|()| None)),
            way => books.offer(|| {
                record.due.get_or_init(|| due);
                let work = || probe.into_result();
                if way == 1 { task.schedule_at(due, work) } else { task.schedule(delay, work) }.map(Some)
            }),
        };
        self.file(Offer { is_far_off: delay >= HOUR, ..Offer::new(record) }, answer);
    }

    fn offer_periodic(&mut self, pool: &ScheduledPool, probe: Probe, record: Arc<Record>) {
        let rng = &mut self.rng;
        let [first, period] = [(); 2].map(|()| if rng.u8(..8) == 0 { Duration::MAX } else { brief(rng) });
        record.due.get_or_init(|| Instant::now() + first.min(HOUR));
        let (task, work) = (pool.task(PERIODIC), move || probe.perform());
        // Each child leaves a record, so such a job runs only once.
        let period = if record.act == Act::OfferChild { Duration::MAX } else { period };
        let answer = match rng.bool() {
            true => task.schedule_at_fixed_rate(first, period, work),
            false => task.schedule_with_fixed_delay(first, period, work),
        };
        match answer {
            Ok(handle) => self.leftovers.jobs.push((record, handle)),
            Err(ScheduleError::Rejected(rejected)) => self.file_late(record, Err(rejected)),
            Err(error) => panic!("{error}"),
        }
    }

    fn begin_admission<T: 'a>(
        &mut self,
        record: Arc<Record>,
        future: impl Future<Output = Result<T, Rejected>> + 'a,
        handle: fn(T) -> Option<TaskHandle<Token>>,
    ) {
        if self.admissions.len() == MOST_ADMISSIONS {
            self.abandon_admission();
        }
        self.admissions.push_back(Admission { record, future: Box::pin(async move { future.await.map(handle) }) });
        self.poll_admission(self.admissions.len() - 1);
    }

    pub(super) fn tend_admission(&mut self) {
        match self.rng.choice(0..self.admissions.len()) {
            Some(index) if self.rng.bool() => self.poll_admission(index),
            Some(_) => self.abandon_admission(),
            None => {}
        }
    }

    fn poll_admission(&mut self, index: usize) {
        if let Poll::Ready(answer) =
            self.admissions[index].future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            let admission = self.admissions.remove(index).unwrap();
            self.file_late(admission.record, answer);
        }
    }

    fn abandon_admission(&mut self) {
        // A helper thread may be offering its task, and then nothing would tell whether the pool took it.
        if self.stage.plan.runs_user_code_to_start_a_thread() {
            return self.await_oldest_admission();
        }
        let Admission { record, future } = self.admissions.remove(self.rng.usize(..self.admissions.len())).unwrap();
        drop(future);
        record.audit();
        assert_eq!(record.runs(), 0, "its admission was dropped");
    }

    pub(super) fn await_admissions(&mut self) {
        while !self.admissions.is_empty() {
            self.await_oldest_admission();
        }
    }

    /// With a real waker, so that a lost wake-up hangs.
    fn await_oldest_admission(&mut self) {
        let Admission { record, future } = self.admissions.pop_front().unwrap();
        self.file_late(record, block_on(future));
    }

    /// For what counts as an offer only once it has been answered.
    fn file_late(&mut self, record: Arc<Record>, answer: Answer) {
        let answer = self.stage.books.offer(|| answer);
        self.file(Offer::new(record), answer);
    }

    fn file(&mut self, mut offer: Offer, answer: Option<Answer>) {
        match answer {
            Some(Ok(handle)) => offer.handle = handle,
            Some(Err(rejected)) => {
                assert_eq!(offer.record.runs(), 0, "it was returned");
                offer.record.was_returned.store(true, Relaxed);
                self.dispose_of(rejected.into_task());
            }
            None => {}
        }
        self.leftovers.add(offer);
    }
}
