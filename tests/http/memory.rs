//! What exporting costs in memory. The allocator counts the whole process, so the tests take turns.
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

    let warm = run_and_measure(10_000);
    let growth = run_and_measure(2_000_000).saturating_sub(warm);
    assert!(growth < 64 << 10, "grew by {growth} bytes");
    assert!(get(server.local_addr(), "/metrics").body().contains("outcome=\"succeeded\"} 2010000\n"));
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
