//! The example `redis_spill`, against a real Redis server.

#[path = "../../examples/redis_spill/spill.rs"]
mod spill;

use std::fmt;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use glasspool::{Queue, RejectReason, Runnable, ThreadPool};
use redis::{Client, Commands};
use spill::Spill;

use crate::rig::*;
use crate::support::{Gate, eventually};

const STREAM: &str = "jobs";

/// A Redis server of the test's own, killed on drop.
struct Broker {
    process: Child,
    client: Client,
}

impl Broker {
    fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).stdout(Stdio::null());
        let process = command.current_dir(env!("CARGO_TARGET_TMPDIR")).spawn().expect("redis-server is installed");
        let broker = Self { process, client: Client::open(("127.0.0.1", port)).unwrap() };
        eventually("Redis answers", || broker.client.clone().ping::<()>().is_ok());
        broker
    }

    fn backlog(&self) -> usize {
        self.client.clone().xlen(STREAM).unwrap()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

struct Job(u32, Log<u32>);

impl Runnable for Job {
    fn run(self) {
        self.1.push(self.0);
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A pool with a busy worker and no queue, that spills its jobs.
struct Overloaded {
    pool: ThreadPool,
    gate: Gate,
    spill: Spill,
    done: Log<u32>,
}

impl Overloaded {
    fn new(client: &Client) -> Self {
        let spill = Spill::new(client.clone(), STREAM);
        let (pool, gate) = busy(sized(1, 1, Queue::Handoff).rejection(spill.policy::<Job>()));
        Self { pool, gate, spill, done: Log::default() }
    }

    fn offer(&self, number: u32) -> Result<(), glasspool::Rejected> {
        self.pool.execute_runnable(Job(number, self.done.clone()))
    }

    fn replay(&self) -> anyhow::Result<usize> {
        self.spill.replay(&self.pool, |text| Ok(Job(text.parse()?, self.done.clone())))
    }

    #[track_caller]
    fn assert_comes_back(&self, number: u32) {
        let rejected = self.offer(number).unwrap_err();
        assert_eq!(rejected.reason(), RejectReason::Saturated);
        assert_eq!(rejected.downcast_ref::<Job>().unwrap().0, number);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn under_overload_every_task_runs_once() {
    let broker = Broker::start();
    let service = Overloaded::new(&broker.client);
    (0..200).for_each(|number| service.offer(number).unwrap());
    assert_eq!(broker.backlog(), 200);
    service.gate.open();
    std::thread::scope(|scope| {
        for numbers in [200..300, 300..400] {
            scope.spawn(|| numbers.into_iter().for_each(|number| service.offer(number).unwrap()));
        }
        assert!(service.replay().unwrap() >= 200);
    });
    service.replay().unwrap();
    finish(&service.pool);
    let mut done = service.done.take();
    done.sort();
    assert_eq!((done, broker.backlog()), (Vec::from_iter(0..400), 0));
}

#[test]
#[ignore = "needs redis-server"]
fn with_the_broker_down_the_submitter_gets_its_task_back() {
    let broker = Broker::start();
    let service = Overloaded::new(&broker.client);
    service.offer(1).unwrap();
    drop(broker);
    service.assert_comes_back(2);
    service.assert_comes_back(3);
    assert!(service.replay().is_err());
    service.gate.open();
}

#[test]
fn with_a_broker_that_never_answers_the_submitter_gets_its_task_back() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let service = Overloaded::new(&Client::open(("127.0.0.1", mute.local_addr().unwrap().port())).unwrap());
    service.assert_comes_back(1);
    service.gate.open();
}

#[test]
#[ignore = "needs redis-server"]
fn what_cannot_be_spilled_or_replayed_is_not_lost() {
    let broker = Broker::start();
    let service = Overloaded::new(&broker.client);
    assert!(service.pool.execute(|| ()).is_err(), "a closure has no data to write");
    service.offer(1).unwrap();
    let unreadable = service.spill.replay(&service.pool, |_| Err::<Job, _>(anyhow::anyhow!("unknown format")));
    assert!(format!("{:#}", unreadable.unwrap_err()).contains("unknown format"));
    service.pool.shutdown();
    assert!(service.replay().is_err());
    assert_eq!(broker.backlog(), 1);
    service.gate.open();
}
