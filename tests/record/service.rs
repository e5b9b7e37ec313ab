//! A real process that records, for a test to kill. It is the test's own binary, run again.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, io, thread};

use glasspool::Registry;
use glasspool::http::Routes;
use serde::{Deserialize, Serialize};

use crate::client::ANY_PORT;
use crate::stage::{self, TOKEN, now};
use crate::support::{GUARD, Gate};

const FOLDER: &str = "GLASSPOOL_TEST_RECORDS_TO";
const HAS_OWN_DISK: &str = "GLASSPOOL_TEST_HAS_OWN_DISK";

/// What the service knew at one moment. It tells this many times a second.
#[derive(Debug, Serialize, Deserialize)]
pub struct Moment {
    pub address: SocketAddr,
    pub time: f64,
    pub rejected: u64,
    pub codes: Vec<String>,
    pub fault: Option<String>,
}

pub struct Service {
    child: Child,
    pub address: SocketAddr,
    moments: mpsc::Receiver<Moment>,
}

impl Service {
    pub fn start(folder: &Path) -> Self {
        Self::spawn(Command::new(env::current_exe().unwrap()), folder)
    }

    /// With a file system of 1 MB on `folder`, which only it can see. The shell runs `prepare` there first.
    pub fn start_on_own_disk(folder: &Path, prepare: &str) -> Self {
        let mut command = Command::new("unshare");
        let script = format!(
            "mount -t tmpfs -o size=1m tmpfs \"${FOLDER}\" && (cd \"${FOLDER}\"; {prepare}; true) && exec \"$0\" \"$@\""
        );
        command.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(env::current_exe().unwrap());
        command.env(HAS_OWN_DISK, "1");
        Self::spawn(command, folder)
    }

    fn spawn(mut command: Command, folder: &Path) -> Self {
        command.args([thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
        let mut child = command.env(FOLDER, folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, (tell, moments)) =
            (BufReader::new(child.stdout.take().unwrap()).lines(), mpsc::channel::<Moment>());
        let parse = |line: String| serde_json::from_str(&line).ok();
        thread::spawn(move || lines.map_while(Result::ok).filter_map(parse).try_for_each(|moment| tell.send(moment)));
        Self { child, address: moments.recv_timeout(GUARD).expect("the service starts").address, moments }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// One of `hang`, `fill` and `free`.
    pub fn order(&mut self, order: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{order}").unwrap();
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Moment) -> bool) -> Moment {
        let start = std::time::Instant::now();
        let found = self.moments.iter().take_while(|_| start.elapsed() < GUARD).find(holds);
        found.unwrap_or_else(|| panic!("gave up waiting until {what}"))
    }

    pub fn exit(mut self) {
        self.order("exit");
        assert!(self.child.wait().unwrap().success());
    }

    /// Gives the moments that have not been read.
    pub fn kill(mut self) -> Vec<Moment> {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.moments.iter().collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// A test that starts a service calls this first. In the service it never returns.
pub fn take_over_if_child() {
    let Some(folder) = env::var_os(FOLDER) else { return };
    let registry = Registry::global();
    registry.record_to(&folder).unwrap();
    let address = Routes::new(registry).token(TOKEN).allow_changes().serve(ANY_PORT).unwrap().local_addr();
    let pool = stage::pool("payments", registry);
    let loaded = pool.clone();
    println!();
    thread::spawn(move || {
        loop {
            _ = loaded.task("refund").execute(|| ());
            let (health, rejected) = (registry.health(), loaded.stats().rejected);
            let codes = health.findings().map(|(_, finding)| finding.code.to_string()).collect();
            let moment = Moment { address, time: now(), rejected, codes, fault: health.record_fault().map(Into::into) };
            println!("{}", serde_json::to_string(&moment).unwrap());
            thread::sleep(Duration::from_millis(20));
        }
    });
    for order in io::stdin().lines().map_while(Result::ok) {
        match &*order {
            "hang" => while pool.task("charge").execute(|| stage::wait_for_the_bank(&Gate::default())).is_err() {},
            "exit" => std::process::exit(0),
            "fill" | "free" => set_disk(Path::new(&folder), order == "fill"),
            _ => panic!("{order:?} is no order"),
        }
    }
    std::process::abort();
}

/// Without a disk of its own, a limit on the size of its files makes its writes fail half-way in the same manner.
fn set_disk(folder: &Path, is_full: bool) {
    match (env::var_os(HAS_OWN_DISK), is_full) {
        (Some(_), true) => drop(fs::write(folder.join("ballast"), vec![1; 2 << 20]).unwrap_err()),
        (Some(_), false) => fs::remove_file(folder.join("ballast")).unwrap(),
        (None, _) => {
            let longest = fs::read_dir(folder).unwrap().filter_map(|it| Some(it.ok()?.metadata().ok()?.len())).max();
            let rlim_cur = if is_full { longest.unwrap() + 100 } else { libc::RLIM_INFINITY };
            // SAFETY: both take only plain values.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                assert_eq!(
                    libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY }),
                    0
                );
            }
        }
    }
}
