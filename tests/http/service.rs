//! A service in a process of its own, which a test can kill. It records, allows changes, and has the pool `orders`.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use glasspool::{Queue, Registry, ThreadPool, http::Routes};

use crate::support::eventually;

pub const TOKEN: &str = "correct horse";

/// Killed when it is dropped.
pub struct Service {
    child: Child,
    pub address: SocketAddr,
}

impl Service {
    /// Runs the calling test again as the service, so that test must begin with [`take_over_in_child`].
    pub fn start(address: &str, folder: &Path, is_stuck: bool) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
        command
            .env("SERVICE_ADDRESS", address)
            .env("SERVICE_FOLDER", folder)
            .env("SERVICE_STUCK", is_stuck.to_string());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let address = lines.find_map(|line| line.ok()?.split_once("listening on ")?.1.parse().ok());
        Self { child, address: address.expect("the service should start") }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// In the child process this serves, and never returns.
pub fn take_over_in_child() {
    let Ok(address) = env::var("SERVICE_ADDRESS") else { return };
    let registry = Registry::new();
    registry.record_to(env::var("SERVICE_FOLDER").unwrap()).unwrap();
    let builder = ThreadPool::fixed("orders", 1).queue(Queue::Bounded(1)).stuck_after(Duration::from_millis(1));
    let pool = builder.registry(&registry).build().unwrap();
    if env::var("SERVICE_STUCK").unwrap() == "true" {
        let hang = || loop {
            thread::park();
        };
        while pool.task("charge").execute(hang).is_ok() {}
    }
    let server = Routes::new(&registry).token(TOKEN).allow_changes().serve(address).unwrap();
    println!("listening on {}", server.local_addr());
    // The pipe closes when the test's process ends, in whatever way.
    io::copy(&mut io::stdin(), &mut io::sink()).ok();
    process::exit(0);
}

/// Waits until the record in `folder` has `text`.
pub fn await_record(folder: &Path, text: &str) {
    let holds =
        |file: io::Result<fs::DirEntry>| fs::read_to_string(file.unwrap().path()).is_ok_and(|it| it.contains(text));
    eventually("it is recorded", || fs::read_dir(folder).unwrap().any(holds));
}
