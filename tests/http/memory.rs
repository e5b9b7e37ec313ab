//! What exporting costs in memory and threads. Both are counted for the whole process, so the tests take turns.
#![cfg(feature = "http")]

#[path = "../memory/allocator.rs"]
mod allocator;
mod client;
#[path = "../support/mod.rs"]
mod support;

use std::io::Read;
use std::net::TcpStream;
use std::sync::Mutex;

use allocator::{allocations, live_bytes};
use client::{ANY_PORT, SCRAPE, get, send};
use glasspool::{Publisher, Queue, Registry, Rejection, ThreadPool, http, prometheus};
use metrics_exporter_prometheus::PrometheusBuilder;
use support::{GUARD, eventually};

static TURN: Mutex<()> = Mutex::new(());

/// Pools with every task name in use, and long ones.
fn wordy_pools(count: usize, registry: &Registry) -> Vec<ThreadPool> {
    let name = |number: usize| format!("{number:0128}");
    let pool = |number| ThreadPool::single(name(number)).task_names((0..32).map(name)).registry(registry).build();
    (0..count).map(|number| pool(number).unwrap()).collect()
}

#[test]
fn millions_of_tasks_that_nobody_scrapes_leave_memory_flat() {
    let (_turn, registry) = (TURN.lock(), Registry::new());
    let builder = ThreadPool::fixed("unwatched", 2).queue(Queue::Bounded(1024)).rejection(Rejection::Block(GUARD));
    let pool = builder.registry(&registry).build().unwrap();
    let server = http::serve(&registry, ANY_PORT).unwrap();
    let recorder = PrometheusBuilder::new().build_recorder();
    let (mut unheard, mut lean) = (Publisher::new(&registry), Publisher::new(&registry).histograms(false));
    let mut run_and_measure = |tasks: usize| {
        (0..tasks).for_each(|_| pool.execute(|| ()).unwrap());
        pool.wait_idle(GUARD).unwrap();
        unheard.publish();
        metrics::with_local_recorder(&recorder, || lean.publish());
        live_bytes()
    };

    // The monitor takes 35 kB, mostly for its history, at its first look at a pool, which is a quarter of a second after
    // the first task. The finding that this load causes then fills its bounded list of samples.
    let warm = run_and_measure(1_000_000);
    let growth = run_and_measure(2_000_000).saturating_sub(warm);
    assert!(growth < 64 << 10, "grew by {growth} bytes");
    assert!(get(server.local_addr(), "/metrics").body().contains("outcome=\"succeeded\"} 3000000\n"));
    server.stop();
}

#[test]
fn scrapers_that_stop_reading_do_not_each_pin_a_page() {
    let (_turn, registry) = (TURN.lock(), Registry::new());
    let _pools = wordy_pools(16, &registry);
    let page = prometheus::render(&registry);
    assert!(page.len() > 6 << 20, "a page must be more than the sockets' buffers take");
    let server = http::serve(&registry, ANY_PORT).unwrap();
    let stall = |_| {
        let stream = send(server.local_addr(), SCRAPE);
        stream.peek(&mut [0]).unwrap();
        stream
    };

    let _first: Vec<TcpStream> = (0..6).map(stall).collect();
    let before = live_bytes();
    let mut later: Vec<TcpStream> = (0..12).map(stall).collect();
    let growth = live_bytes().saturating_sub(before);
    assert!(growth < page.len(), "grew by {growth} bytes, with pages of {}", page.len());

    let mut resumed = String::new();
    later.pop().unwrap().read_to_string(&mut resumed).unwrap();
    assert!(resumed.ends_with(&page));
    server.stop();
}

#[test]
fn connections_that_come_and_stall_leave_memory_flat() {
    let _turn = TURN.lock();
    let server = http::serve(&Registry::new(), ANY_PORT).unwrap();
    let mut open = Vec::with_capacity(600);
    let mut stall_300 = || {
        for _ in 0..3 {
            open.extend((0..100).map(|_| send(server.local_addr(), &SCRAPE[..20])));
            // Its answer shows that the server has taken all those before it.
            assert_eq!(get(server.local_addr(), "/metrics").status(), 200);
        }
    };
    stall_300();
    let full = live_bytes();
    stall_300();
    eventually("memory is back where it was", || live_bytes() < full + (128 << 10));
    server.stop();
}

fn allocations_in(work: impl FnOnce()) -> usize {
    let before = allocations();
    work();
    allocations() - before
}

#[test]
fn rendering_allocates_little_more_than_its_snapshot() {
    let (_turn, registry) = (TURN.lock(), Registry::new());
    let _pools = wordy_pools(4, &registry);
    let series = prometheus::render(&registry).lines().count();
    let snapshot = allocations_in(|| drop(registry.snapshot()));
    let own = allocations_in(|| drop(prometheus::render(&registry))) - snapshot;
    assert!(series > 5_000 && own < 100, "{own} allocations for {series} series");
}

/// How many threads the process has started, this probe included. The standard library numbers them in order.
fn threads_started() -> u64 {
    let id = std::thread::spawn(|| ()).thread().id();
    format!("{id:?}").trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap()
}

#[test]
fn a_report_on_idle_pools_starts_no_thread() {
    let (_turn, registry) = (TURN.lock(), Registry::new());
    let pool = |number: usize| {
        let pool = ThreadPool::single(number.to_string()).monitor(number % 2 == 0).registry(&registry).build().unwrap();
        (0..number % 3).for_each(|_| pool.execute(|| ()).unwrap());
        pool.wait_idle(GUARD).unwrap();
        pool
    };
    let _pools: Vec<_> = (0..12).map(pool).collect();
    // The test harness may start a thread of its own during one attempt.
    let started_by_a_report = |_| {
        let server = http::serve(&registry, ANY_PORT).unwrap();
        let before = threads_started();
        let answer = std::io::read_to_string(send(server.local_addr(), "GET /pools.json HTTP/1.0\r\n\r\n")).unwrap();
        let started = threads_started() - before - 1;
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
        server.stop();
        started
    };
    assert_eq!((0..3).map(started_by_a_report).min(), Some(0));
}
