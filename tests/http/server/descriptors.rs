//! `serve` in a host that is short of file descriptors.
//!
//! Each host is a child process that lowers its own limit. Its clients are in a further process, so that their sockets
//! do not count against it.

#[path = "../../memory/isolation.rs"]
mod isolation;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Command, Stdio};

use glasspool::{Registry, http};

use crate::client::{ANY_PORT, get, send};
use crate::support::eventually;

const SERVER: &str = "GLASSPOOL_TEST_SERVER";

/// Runs `host` beside a server and its clients. In the clients' process, it plays their part instead.
fn with_clients(host: impl FnOnce(&mut Clients)) {
    if let Ok(address) = std::env::var(SERVER) {
        return play_clients(address.parse().unwrap());
    }
    isolation::alone(|| {
        let server = http::serve(&Registry::new(), ANY_PORT).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(std::env::args_os().skip(1)).env(SERVER, server.local_addr().to_string());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut clients = Clients { answers: BufReader::new(process.stdout.take().unwrap()), process };
        host(&mut clients);
        // This closes their input first.
        assert!(clients.process.wait().unwrap().success());
        server.stop();
    });
}

/// For each line of input, opens that many idle connections and then scrapes.
fn play_clients(address: SocketAddr) {
    let mut idle = Vec::new();
    for line in std::io::stdin().lines() {
        idle.extend((0..line.unwrap().parse().unwrap()).map(|_: usize| send(address, "")));
        println!("status {}", get(address, "/metrics").status().as_u16());
    }
}

struct Clients {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Clients {
    #[track_caller]
    fn scrape_behind(&mut self, idle_clients: usize) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{idle_clients}").unwrap();
        let answer = (&mut self.answers).lines().map(Result::unwrap).find(|line| line.contains("status "));
        assert!(answer.as_ref().is_some_and(|line| line.ends_with("status 200")), "{answer:?}");
    }
}

fn limit_open_files(most: libc::rlim_t) {
    // SAFETY: it only reads a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: most, rlim_max: most }) }, 0);
}

fn open_all_that_can_be() -> Vec<File> {
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

/// Leaves `free` descriptors, sends more idle clients than that, and checks that the host can still open `kept`.
fn assert_host_keeps(free: usize, kept: usize) {
    with_clients(|clients| {
        limit_open_files(256);
        let mut hosts_files = open_all_that_can_be();
        hosts_files.truncate(hosts_files.len() - free);
        clients.scrape_behind(free + 50);
        eventually("the host has its share", || open_all_that_can_be().len() >= kept);
    });
}

#[test]
fn idle_clients_take_16_descriptors_at_most() {
    assert_host_keeps(200, 184);
}

#[test]
fn idle_clients_take_a_quarter_of_the_last_few() {
    assert_host_keeps(12, 9);
}

#[test]
fn the_last_descriptor_serves_a_scrape_and_goes_back_to_the_host() {
    assert_host_keeps(1, 1);
}

#[test]
fn idle_clients_are_closed_when_the_host_runs_short_after_they_came() {
    with_clients(|clients| {
        clients.scrape_behind(12);
        limit_open_files(64);
        let _hosts_files = open_all_that_can_be();
        eventually("three quarters are given back", || open_all_that_can_be().len() >= 9);
        clients.scrape_behind(0);
    });
}
