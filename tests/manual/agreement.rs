//! The same steps, drawn from a seed, on a manual pool and on a real one whose tasks wait at gates.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use glasspool::{
    Builder, Config, Driver, Growth, Priority, Queue, RejectReason, Rejection, RunState, TaskHandle, ThreadPool,
};

use crate::rig::{Log, fixed, join};
use crate::support::{Gate, holds_in_time, panic_quietly};

const SEEDS: u64 = 60;
const STEPS: usize = 60;

fn builder(rng: &mut Rng) -> Builder {
    let mut config = Config::default();
    config.max_threads = rng.usize(1..=3);
    config.core_threads = rng.usize(1..=config.max_threads);
    config.queue = rng.choice([Queue::Bounded(1), Queue::Bounded(4), Queue::Unbounded, Queue::Handoff]).unwrap();
    config.growth = rng.choice([Growth::WhenQueueFull, Growth::BeforeQueueing]).unwrap();
    let evict = if config.queue == Queue::Handoff { Rejection::Abort } else { Rejection::DiscardOldest };
    config.rejection = rng.choice([Rejection::Abort, Rejection::Discard, evict]).unwrap();
    config.limit_running.extend(rng.bool().then(|| ("slow".to_owned(), 1)));
    config.limit_queued.extend(rng.bool().then(|| ("slow".to_owned(), 2)));
    config.limit_queued_per_key = rng.bool().then_some(2);
    config.limit_running_per_tenant = rng.bool().then_some(2);
    fixed(config.max_threads).core_threads(config.core_threads).queue(config.queue).config(config)
}

/// One task, as both pools get it.
#[derive(Clone, Copy, Debug)]
struct Offer {
    number: usize,
    name: &'static str,
    priority: Priority,
    key: Option<u8>,
    /// There is only one, since the order among several follows the real length of their runs.
    has_tenant: bool,
    panics: bool,
}

impl Offer {
    fn to(self, pool: &ThreadPool, before: impl FnOnce() + Send + 'static) -> Result<TaskHandle<usize>, RejectReason> {
        let task = pool.task(self.name).priority(self.priority).label(self.number.to_string());
        let task = self.key.into_iter().fold(task, |task, key| task.key(key));
        let task = if self.has_tenant { task.tenant("only") } else { task };
        let run = move || {
            before();
            self.panics.then(|| panic_quietly("planned"));
            self.number
        };
        task.submit(run).map_err(|rejected| rejected.reason())
    }
}

/// All that does not depend on the time.
fn state(pool: &ThreadPool) -> impl PartialEq + std::fmt::Debug + use<> {
    let stats = pool.stats();
    let by_name = stats.tasks.iter().map(|it| (it.name.clone(), it.accepted, it.queued, it.held, it.running));
    let ends = stats
        .tasks
        .iter()
        .map(|task| (task.finished.clone(), Vec::from_iter(task.rejected.iter().filter(|(_, n)| *n > 0))));
    let queued = BTreeSet::from_iter(pool.queued_tasks(usize::MAX).into_iter().map(|task| task.label));
    // After a shutdown, a real worker with nothing to do may sleep on until the last task has ended.
    let threads = (stats.state == RunState::Running).then_some(stats.threads);
    (stats.state, threads, Vec::from_iter(by_name), Vec::from_iter(ends), queued)
}

struct Pair {
    real: ThreadPool,
    manual: ThreadPool,
    driver: Driver,
    /// By number: the real task's gate, and both handles until they have been compared.
    tasks: Vec<(Gate, Option<[TaskHandle<usize>; 2]>)>,
    at_gates: Arc<Mutex<BTreeSet<usize>>>,
    ran_manually: Log<usize>,
}

impl Pair {
    fn offer(&mut self, offer: Offer) {
        let (gate, at_gates) = (Gate::default(), self.at_gates.clone());
        let own = gate.clone();
        let real = offer.to(&self.real, move || {
            at_gates.lock().unwrap().insert(offer.number);
            own.pass();
        });
        let manual = offer.to(&self.manual, self.ran_manually.task(offer.number));
        assert_eq!(real.as_ref().err(), manual.as_ref().err(), "{offer:?}");
        self.tasks.push((gate, real.ok().zip(manual.ok()).map(Into::into)));
    }

    /// False if no task was running.
    fn finish_one(&mut self) -> bool {
        let has_run = self.driver.run_one();
        for number in self.ran_manually.take() {
            self.at_gates.lock().unwrap().remove(&number);
            self.tasks[number].0.open();
            self.compare_results(number);
        }
        has_run
    }

    fn compare_results(&mut self, number: usize) {
        if let Some([real, manual]) = self.tasks[number].1.take() {
            assert_eq!(join(real), manual.join());
        }
    }

    /// Waits for the real workers to take what they can.
    fn compare(&self) {
        self.driver.occupy_workers();
        let running = self.manual.running_tasks().into_iter().map(|task| task.label.unwrap().parse().unwrap());
        let expected = (state(&self.manual), BTreeSet::from_iter(running));
        let real = || (state(&self.real), self.at_gates.lock().unwrap().clone());
        holds_in_time(|| real() == expected);
        assert_eq!(real(), expected);
    }
}

fn play(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (real, (manual, driver)) =
        (builder(&mut rng.clone()).build().unwrap(), builder(&mut rng).build_manual().unwrap());
    let (at_gates, ran_manually) = Default::default();
    let (mut pair, has_tenant) = (Pair { real, manual, driver, tasks: Vec::new(), at_gates, ran_manually }, rng.bool());
    for step in 0..STEPS {
        match rng.u8(..10) {
            _ if step == STEPS - 5 => [&pair.real, &pair.manual].into_iter().for_each(ThreadPool::shutdown),
            0..3 => _ = pair.finish_one(),
            3 => {
                if let Some((_, Some([real, manual]))) = rng.choice(&pair.tasks) {
                    assert_eq!(real.cancel(), manual.cancel());
                }
            }
            _ => pair.offer(Offer {
                number: pair.tasks.len(),
                name: rng.choice(["slow", "quick"]).unwrap(),
                priority: rng.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap(),
                key: rng.choice([None, None, Some(1), Some(2)]).unwrap(),
                has_tenant,
                panics: rng.u8(..8) == 0,
            }),
        }
        pair.compare();
    }
    while pair.finish_one() {
        pair.compare();
    }
    (0..pair.tasks.len()).for_each(|number| pair.compare_results(number));
    assert_eq!(pair.manual.state(), RunState::Terminated);
}

#[test]
fn a_manual_pool_and_a_real_one_agree_after_every_step() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        play(seed);
    }
}
