//! Ways to put a pool in trouble, and to read its findings.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use glasspool::{Builder, Event, EventKind, Events, Finding, FindingCode, Queue, ThreadPool};

use crate::support::{GUARD, Gate, eventually};

pub const MS: Duration = Duration::from_millis(1);

pub fn sized(threads: usize, queue: Queue) -> Builder {
    ThreadPool::fixed("pool", threads).queue(queue)
}

/// Holds `workers` workers in tasks named "hold", and then queues `queued` named "wait".
pub fn occupy(pool: &ThreadPool, workers: usize, queued: usize) -> Gate {
    let gate = Gate::default();
    (0..workers).for_each(|_| pool.task("hold").execute(gate.task()).unwrap());
    gate.await_arrivals(workers);
    (0..queued).for_each(|_| pool.task("wait").execute(|| ()).unwrap());
    gate
}

pub fn await_backlog(pool: &ThreadPool) {
    eventually("a task has waited long", || pool.stats().oldest_queued >= 300 * MS);
}

pub fn codes(findings: &[Finding]) -> Vec<FindingCode> {
    findings.iter().map(|finding| finding.code).collect()
}

#[track_caller]
pub fn only(mut findings: Vec<Finding>, code: FindingCode) -> Finding {
    assert_eq!(codes(&findings), [code], "{findings:#?}");
    findings.remove(0)
}

/// Each culprit's name, and how many of it are running and queued.
pub fn blamed(finding: &Finding) -> Vec<(&str, usize, usize)> {
    finding.culprits.iter().map(|culprit| (&*culprit.name, culprit.running, culprit.queued)).collect()
}

#[track_caller]
pub fn assert_says(finding: &Finding, words: &str) {
    assert!(finding.to_string().contains(words), "no {words:?} in:\n{finding}");
}

#[track_caller]
pub fn assert_clears(pool: &ThreadPool) {
    pool.wait_idle(GUARD).unwrap();
    assert_eq!(but_for_held_callers(pool.diagnose()), []);
}

/// The monitor adds that finding if a test is slow enough, and it lingers.
pub fn but_for_held_callers(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.retain(|finding| finding.code != FindingCode::CallersHeld);
    findings
}

/// Threads that repeat a step until this is dropped.
pub struct Clients(Arc<AtomicBool>, Vec<JoinHandle<()>>);

impl Clients {
    pub fn start(count: usize, pool: &ThreadPool, step: impl Fn(&ThreadPool) + Copy + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let client = |_| {
            let (stop, pool) = (stop.clone(), pool.clone());
            std::thread::spawn(move || {
                while !stop.load(Relaxed) {
                    step(&pool);
                }
            })
        };
        let threads = (0..count).map(client).collect();
        Self(stop, threads)
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
        self.1.drain(..).for_each(|thread| thread.join().unwrap());
    }
}

/// Waits for the monitor to say that `code` has begun, with no call that looks at the pool.
#[track_caller]
pub fn await_began(events: &Events, code: FindingCode) {
    let is_it = |event: Event| matches!(event.kind(), EventKind::FindingBegan { code: began, .. } if *began == code);
    eventually(&format!("{code} has begun"), || std::iter::from_fn(|| events.try_recv()).any(is_it));
}

#[track_caller]
pub fn find(findings: Vec<Finding>, code: FindingCode) -> Finding {
    findings.iter().find(|finding| finding.code == code).unwrap_or_else(|| panic!("no {code} in {findings:#?}")).clone()
}

/// A pool of two whose "query" tasks were quick, and now read from a server that never answers, with one more queued.
/// They return when the listener is dropped.
pub fn hang_on_a_socket(builder: Builder) -> (ThreadPool, Events, TcpListener) {
    let (pool, server) = (builder.build().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let events = pool.subscribe(1_000);
    (0..20).for_each(|_| pool.task("query").submit(|| ()).unwrap().join().unwrap());
    for _ in 0..3 {
        let mut stream = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        pool.task("query").execute(move || _ = stream.read(&mut [0])).unwrap();
    }
    (pool, events, server)
}
