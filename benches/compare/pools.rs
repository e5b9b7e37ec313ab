//! The face that every pool is measured through, and the peers behind it.

use std::sync::{Arc, Barrier};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use metrics::{Counter, Gauge, Histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

pub trait Pool: Sync {
    fn execute(&self, task: impl FnOnce() + Send + 'static);

    /// Runs `task` and waits for its value, in the fastest way that the pool offers.
    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.execute(move || sender.send(task()).unwrap());
        receiver.recv().unwrap()
    }

    /// Makes all of its threads start, so that no pool is timed starting them.
    fn warmed(self, workers: usize) -> Self
    where
        Self: Sized,
    {
        let all_started = Arc::new(Barrier::new(workers + 1));
        for barrier in std::iter::repeat_n(all_started.clone(), workers) {
            self.execute(move || _ = barrier.wait());
        }
        all_started.wait();
        std::thread::sleep(Duration::from_millis(5));
        self
    }
}

/// Workers on a crossbeam-channel.
pub struct Channel {
    sender: Option<crossbeam_channel::Sender<Box<dyn FnOnce() + Send>>>,
    threads: Vec<JoinHandle<()>>,
}

impl Channel {
    pub fn new(workers: usize, capacity: Option<usize>) -> Self {
        let (sender, receiver) = capacity.map_or_else(crossbeam_channel::unbounded, crossbeam_channel::bounded);
        let work =
            |tasks: crossbeam_channel::Receiver<Box<dyn FnOnce() + Send>>| tasks.into_iter().for_each(|task| task());
        let threads = std::iter::repeat_n(receiver, workers).map(|tasks| std::thread::spawn(move || work(tasks)));
        Self { sender: Some(sender), threads: threads.collect() }
    }
}

impl Pool for Channel {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.sender.as_ref().unwrap().send(Box::new(task)).unwrap();
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.sender = None;
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
    }
}

/// The channel pool as people instrument it: through the facade, for each task.
pub struct Metered {
    pool: Channel,
    meters: &'static Meters,
    recorder: PrometheusRecorder,
}

struct Meters {
    accepted: Counter,
    finished: Counter,
    queued: Gauge,
    running: Gauge,
    wait: Histogram,
    run: Histogram,
}

pub fn recorder() -> PrometheusRecorder {
    PrometheusBuilder::new().set_buckets(glasspool::BUCKETS).unwrap().build_recorder()
}

impl Metered {
    pub fn new(workers: usize) -> Self {
        let recorder = recorder();
        let meters = metrics::with_local_recorder(&recorder, || Meters {
            accepted: metrics::counter!("accepted"),
            finished: metrics::counter!("finished"),
            queued: metrics::gauge!("queued"),
            running: metrics::gauge!("running"),
            wait: metrics::histogram!("wait"),
            run: metrics::histogram!("run"),
        });
        // Leaked, so that it is not charged for a reference count too.
        Self { pool: Channel::new(workers, None), meters: Box::leak(Box::new(meters)), recorder }
    }
}

impl Pool for Metered {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        let (meters, queued_at) = (self.meters, Instant::now());
        meters.accepted.increment(1);
        meters.queued.increment(1);
        self.pool.execute(move || {
            let start = Instant::now();
            meters.queued.decrement(1);
            meters.running.increment(1);
            meters.wait.record(start - queued_at);
            task();
            meters.run.record(start.elapsed());
            meters.running.decrement(1);
            meters.finished.increment(1);
        });
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        self.recorder.handle().run_upkeep();
    }
}

impl Pool for threadpool::ThreadPool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

pub fn rusty(workers: usize) -> rusty_pool::ThreadPool {
    rusty_pool::ThreadPool::new(workers, workers, Duration::from_secs(60))
}

impl Pool for rusty_pool::ThreadPool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

pub fn rayon(workers: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap()
}

impl Pool for rayon::ThreadPool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_fifo(task);
    }
}

/// Its queue's lock only spins, and with 64 workers on two cores one burst had not ended after 50 s.
pub fn suits_micropool(workers: usize) -> bool {
    workers <= 2 * crate::machine::cores()
}

pub fn micropool(workers: usize) -> micropool::ThreadPool {
    micropool::ThreadPoolBuilder::default().num_threads(workers).build()
}

/// `call` does not use its `join`, which runs the task on the caller if no worker has started it.
impl Pool for micropool::ThreadPool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_owned(task);
    }
}

pub fn tokio(workers: usize) -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().max_blocking_threads(workers).build().unwrap()
}

impl Pool for tokio::runtime::Runtime {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_blocking(task);
    }
}

/// The bare peers with unbounded queues, and the metered one, each measured by `$measure(pool)`.
macro_rules! unbounded_peers {
    ($workers:expr, |$pool:ident| $measure:expr) => {{
        use $crate::pools::{Channel, Metered, micropool, rayon, rusty, tokio};
        use $crate::rounds::{aside, peer};
        let workers = $workers;
        let mut peers = vec![
            peer("crossbeam-channel", move || {
                let $pool = Channel::new(workers, None);
                $measure
            }),
            peer("threadpool", move || {
                let $pool = threadpool::ThreadPool::new(workers);
                $measure
            }),
            peer("rusty_pool", move || {
                let $pool = rusty(workers);
                $measure
            }),
            peer("rayon", move || {
                let $pool = rayon(workers);
                $measure
            }),
            peer("tokio", move || {
                let $pool = tokio(workers);
                $measure
            }),
            aside("channel with facade metrics", move || {
                let $pool = Metered::new(workers);
                $measure
            }),
        ];
        peers.extend($crate::pools::suits_micropool(workers).then(|| {
            peer("micropool", move || {
                let $pool = micropool(workers);
                $measure
            })
        }));
        peers
    }};
}
pub(crate) use unbounded_peers;
