//! Runtimes to watch, ways to hold their threads, and ways to wait for the monitor.
#![allow(dead_code, reason = "not every build has every test")]

use std::hint::black_box;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use glasspool::watch::{self, Watch};
use glasspool::{Finding, FindingCode, Registry};
use tokio::runtime::{Builder, Runtime};

use crate::support::{GUARD, holds_in_time};

pub const MS: Duration = Duration::from_millis(1);
pub const HAS_STACKS: bool =
    cfg!(all(feature = "stacks", target_os = "linux", target_arch = "x86_64", target_env = "gnu"));

/// Unlike any other test's in its letters, since threads are also found by their names.
pub fn thread_name() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let number = NEXT.fetch_add(1, Relaxed);
    String::from_iter(
        ['t', '-'].into_iter().chain([number / 26, number % 26].map(|digit| (b'a' + digit as u8) as char)),
    )
}

pub fn multi_thread(workers: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(workers).thread_name(thread_name()).enable_all();
    builder
}

pub fn builder() -> watch::Builder {
    watch::builder("main").registry(&Registry::new())
}

#[cfg(feature = "tokio")]
pub fn watched(workers: usize) -> (Runtime, Watch) {
    let runtime = multi_thread(workers).build().unwrap();
    let watch = builder().tokio(runtime.handle()).unwrap();
    (runtime, watch)
}

/// Ends the loops that were given its flag when it is dropped, so declare it after the runtime.
#[derive(Default)]
pub struct Until(Arc<AtomicBool>);

#[derive(Clone)]
pub struct Flag(Arc<AtomicBool>);

impl Until {
    pub fn flag(&self) -> Flag {
        Flag(self.0.clone())
    }
}

impl Drop for Until {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Flag {
    pub fn is_on(&self) -> bool {
        !self.0.load(Relaxed)
    }
}

/// A server that never answers. Dropping it ends the reads.
pub struct Silent(TcpListener);

impl Silent {
    pub fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(3 * GUARD)).unwrap();
        stream
    }
}

#[inline(never)]
pub fn fetch_rates(mut stream: TcpStream) {
    _ = black_box(stream.read(&mut [0]));
}

#[inline(never)]
pub fn innocent_read(mut stream: TcpStream) {
    _ = black_box(stream.read(&mut [0; 2]));
}

#[inline(never)]
pub fn write_audit_line(time: Duration) {
    std::thread::sleep(time);
    black_box(());
}

#[inline(never)]
pub fn crunch(goes_on: &dyn Fn() -> bool) {
    while goes_on() {
        (0..1_000).for_each(|number| _ = black_box(number));
    }
}

pub fn crunch_for(time: Duration) {
    let end = Instant::now() + time;
    crunch(&|| Instant::now() < end);
}

/// The first finding with `code` that has all of `words`, of which the first is a function's name and needs stacks.
#[track_caller]
pub fn await_finding(watch: &Watch, code: FindingCode, words: &[&str]) -> Finding {
    let words = &words[usize::from(!HAS_STACKS).min(words.len())..];
    let fits = |finding: &Finding| finding.code == code && words.iter().all(|word| finding.to_string().contains(word));
    let mut found = None;
    holds_in_time(|| {
        std::thread::sleep(10 * MS);
        found = watch.diagnose().into_iter().find(fits);
        found.is_some()
    });
    let finding = found.unwrap_or_else(|| panic!("no {code} with {words:?} in {:#?}", texts(watch)));
    println!("{finding}");
    finding
}

/// Of every finding that it has had.
pub fn texts(watch: &Watch) -> Vec<String> {
    let past = watch.episodes().into_iter().flat_map(|episode| episode.findings);
    watch.diagnose().into_iter().chain(past).map(|finding| finding.to_string()).collect()
}

/// Returns when the monitor has had time for any finding: it has named two stalls, one after the other.
pub fn outlast_the_rules() {
    for _ in 0..2 {
        let mut kept = Vec::new();
        let stalled = builder().executor(move |ping| kept.push(ping)).unwrap();
        let is_named = holds_in_time(|| {
            std::thread::sleep(20 * MS);
            !stalled.diagnose().is_empty()
        });
        assert!(is_named, "the monitor has stopped");
        stalled.stop();
    }
}

#[track_caller]
pub fn assert_stays_quiet(watch: &Watch) {
    outlast_the_rules();
    assert!(watch.is_running() && texts(watch).is_empty(), "{}", texts(watch).join("\n"));
}
