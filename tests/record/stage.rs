//! A pool in trouble, and ways to ask about it.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use glasspool::{Queue, Registry, ThreadPool};
use serde_json::Value;

use crate::client::get;
use crate::support::{Gate, eventually};

pub const TOKEN: &str = "correct horse";

pub fn pool(name: &str, registry: &Registry) -> ThreadPool {
    let builder = ThreadPool::fixed(name, 1).queue(Queue::Bounded(1)).stuck_after(Duration::from_millis(300));
    builder.registry(registry).build().unwrap()
}

#[inline(never)]
pub fn wait_for_the_bank(gate: &Gate) {
    gate.pass();
    std::hint::black_box(());
}

/// Its worker is stuck until this is dropped.
pub struct Stuck {
    pub pool: ThreadPool,
    pub gate: Gate,
}

impl Stuck {
    /// Returns once the monitor has found it, with its stack where those can be read.
    pub fn new(name: &str, task: &'static str, registry: &Registry) -> Self {
        let (pool, gate) = (pool(name, registry), Gate::default());
        let waiting = gate.clone();
        pool.task(task).execute(move || wait_for_the_bank(&waiting)).unwrap();
        eventually("the task is found stuck", || {
            registry.health().findings().any(|(pool, it)| pool == name && (!HAS_STACKS || !it.stacks.is_empty()))
        });
        Self { pool, gate }
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        self.gate.open();
    }
}

pub const HAS_STACKS: bool = cfg!(all(feature = "stacks", target_arch = "x86_64"));

pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

pub fn data(address: SocketAddr) -> Value {
    serde_json::from_str(get(address, "/pools.json").body()).unwrap()
}

pub struct Ran {
    pub code: i32,
    /// Standard output, and then standard error.
    pub text: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {}", self.text))
    }

    #[track_caller]
    pub fn assert(&self, code: i32, phrases: &[&str]) {
        assert_eq!(self.code, code, "{}", self.text);
        assert_says(&self.text, phrases);
    }
}

/// Wherever the lines break.
#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    let flowed = Vec::from_iter(text.split_whitespace()).join(" ");
    phrases.iter().for_each(|phrase| assert!(flowed.contains(phrase), "{phrase:?} is not in:\n{text}"));
}

pub fn glasspool(token: &str, arguments: &[&str]) -> Ran {
    Ran::of(Command::new(env!("CARGO_BIN_EXE_glasspool")).env("GLASSPOOL_TOKEN", token).args(arguments))
}

pub fn report(folder: impl AsRef<Path>) -> Value {
    glasspool("", &["report", "--json", folder.as_ref().to_str().unwrap()]).json()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}
