//! One scenario's pool, and the steps that a trace can ask of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use glasspool::{Config, Queue, Registry, Rejection, TaskHandle, ThreadPool, current};

use crate::support::{GUARD, holds_in_time, panic_quietly};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Waiting,
    Running { interrupted: bool },
    MustFinish,
    MustPanic,
    Ended,
    RanOnCaller,
    DroppedUnrun,
}

type Board = Arc<Mutex<BTreeMap<u32, Status>>>;

struct TracedTask {
    id: u32,
    board: Board,
    submitter: ThreadId,
}

impl TracedTask {
    fn run(self) {
        loop {
            let mut board = self.board.lock().unwrap();
            let status = board.get_mut(&self.id).unwrap();
            let before = *status;
            *status = match before {
                _ if thread::current().id() == self.submitter => Status::RanOnCaller,
                Status::Waiting | Status::Running { .. } => Status::Running { interrupted: current::is_interrupted() },
                _ => Status::Ended,
            };
            let keeps_running = matches!(status, Status::Running { .. });
            drop(board);
            match before {
                Status::MustPanic => return panic_quietly("as traced"),
                _ if keeps_running => thread::sleep(Duration::from_micros(200)),
                _ => return,
            }
        }
    }
}

impl Drop for TracedTask {
    fn drop(&mut self) {
        let mut board = self.board.lock().unwrap();
        if board[&self.id] == Status::Waiting {
            board.insert(self.id, Status::DroppedUnrun);
        }
    }
}

pub struct Replay {
    pool: ThreadPool,
    board: Board,
    handles: BTreeMap<u32, TaskHandle<()>>,
}

fn list(ids: impl IntoIterator<Item = impl ToString>) -> String {
    let ids: Vec<_> = ids.into_iter().map(|id| id.to_string()).collect();
    if ids.is_empty() { "-".to_owned() } else { ids.join(",") }
}

impl Replay {
    pub fn new(header: &str) -> Self {
        let settings: BTreeMap<_, _> = header.split(' ').filter_map(|pair| pair.split_once('=')).collect();
        let queue = match settings["queue"] {
            "unbounded" => Queue::Unbounded,
            "handoff" => Queue::Handoff,
            bounded => Queue::Bounded(bounded.strip_prefix("bounded:").unwrap().parse().unwrap()),
        };
        let rejection = match settings["policy"] {
            "abort" => Rejection::Abort,
            "caller_runs" => Rejection::CallerRuns,
            "discard" => Rejection::Discard,
            "discard_oldest" => Rejection::DiscardOldest,
            other => panic!("unknown policy {other}"),
        };
        let builder = ThreadPool::builder("traced").registry(&Registry::new()).keep_alive(HOUR);
        let builder =
            builder.core_threads(settings["core"].parse().unwrap()).max_threads(settings["max"].parse().unwrap());
        let pool = builder.queue(queue).rejection(rejection).build().unwrap();
        Self { pool, board: Board::default(), handles: BTreeMap::new() }
    }

    /// Does the step, and gives its result as a trace spells it.
    pub fn perform(&mut self, step: &str) -> String {
        let words: Vec<_> = step.split(' ').collect();
        let number = |place: usize| words[place].parse::<u32>().unwrap();
        match words[0] {
            "execute" | "submit" => return self.offer(number(1), words[0] == "submit"),
            "prestart" => return self.pool.prestart_core_thread().to_string(),
            "prestart_all" => return self.pool.prestart_all_core_threads().to_string(),
            "shutdown_now" => {
                return format!("returned:{}", list(self.pool.shutdown_now().iter().map(|task| task.name())));
            }
            "finish" => self.tell(number(1), Status::MustFinish),
            "panic" => self.tell(number(1), Status::MustPanic),
            "cancel" => {
                assert!(self.handles[&number(1)].cancel());
                self.pool.purge();
            }
            "interrupt" => self.handles[&number(1)].interrupt(),
            "resize" => self.change(|c| (c.core_threads, c.max_threads) = (number(1) as usize, number(2) as usize)),
            "expire" => self.change(|config| config.keep_alive = Duration::from_millis(1)),
            "core_timeout" => self.change(|config| config.core_timeout = words[1].parse().unwrap()),
            "shutdown" => self.pool.shutdown(),
            other => panic!("unknown step {other}"),
        }
        "ok".to_owned()
    }

    /// Waits for the pool to show `expected`, and gives what it shows in the end.
    pub fn settle_on(&self, expected: &str) -> String {
        holds_in_time(|| self.state() == expected);
        self.change(|config| config.keep_alive = HOUR);
        self.state()
    }

    fn offer(&mut self, id: u32, with_handle: bool) -> String {
        let dropped_before = self.ids_with(|status| status == Status::DroppedUnrun);
        self.tell(id, Status::Waiting);
        let task = TracedTask { id, board: self.board.clone(), submitter: thread::current().id() };
        let named = self.pool.task(id.to_string());
        let answer = match with_handle {
            true => named.submit(|| task.run()).map(|handle| drop(self.handles.insert(id, handle))),
            false => named.execute(|| task.run()),
        };
        let dropped = self.ids_with(|status| status == Status::DroppedUnrun);
        match dropped.into_iter().find(|id| !dropped_before.contains(id)) {
            _ if answer.is_err() => "rejected".to_owned(),
            Some(victim) if victim == id => "discarded".to_owned(),
            Some(victim) => format!("displaced:{victim}"),
            None if self.board.lock().unwrap()[&id] == Status::RanOnCaller => "ran_on_caller".to_owned(),
            None => "accepted".to_owned(),
        }
    }

    fn state(&self) -> String {
        let stats = self.pool.stats();
        let running = list(self.ids_with(|status| matches!(status, Status::Running { .. })));
        let interrupted = list(self.ids_with(|status| status == Status::Running { interrupted: true }));
        let (state, size, largest, queued) = (stats.state, stats.threads, stats.largest_threads, stats.queued);
        let finished = stats.completed();
        format!(
            "{state} size={size} largest={largest} queued={queued} finished={finished} running={running} interrupted={interrupted}"
        )
    }

    fn ids_with(&self, wanted: impl Fn(Status) -> bool) -> Vec<u32> {
        self.board.lock().unwrap().iter().filter(|(_, status)| wanted(**status)).map(|(id, _)| *id).collect()
    }

    fn tell(&self, id: u32, status: Status) {
        self.board.lock().unwrap().insert(id, status);
    }

    fn change(&self, change: impl FnOnce(&mut Config)) {
        self.pool.reconfigure(change).unwrap();
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.pool.shutdown_now();
        self.board.lock().unwrap().values_mut().for_each(|status| *status = Status::MustFinish);
        assert!(self.pool.await_termination(GUARD).is_ok() || thread::panicking());
    }
}
