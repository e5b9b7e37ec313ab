//! `serve`, and clients that are many, slow or wrong.

#[cfg(target_os = "linux")]
mod descriptors;

use std::io::{ErrorKind, Read};
use std::net::TcpListener;
use std::sync::{Barrier, Mutex};
use std::thread;

use glasspool::{Registry, ThreadPool, http};

use crate::client::{ANY_PORT, SCRAPE, get, send};

/// Taken by the tests that open hundreds of sockets, which together would near the usual limit on open files.
static MANY_SOCKETS: Mutex<()> = Mutex::new(());

fn accepted(page: &str) -> u64 {
    let line = page.lines().find(|line| line.starts_with("glasspool_tasks_accepted_total{")).unwrap();
    line.rsplit_once(' ').unwrap().1.parse().unwrap()
}

#[test]
fn a_port_in_use_is_an_error_that_names_it_and_its_owner_serves_on() {
    let owner = http::serve(&Registry::new(), ANY_PORT).unwrap();
    let error = http::serve(&Registry::new(), owner.local_addr()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().starts_with(&format!("cannot listen on {}: ", owner.local_addr())), "{error}");
    assert_eq!(get(owner.local_addr(), "/metrics").status(), 200);
    owner.stop();
}

#[test]
fn an_address_without_a_port_is_an_error() {
    assert_eq!(http::serve(&Registry::new(), "127.0.0.1").unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn stopping_frees_the_port_and_waits_for_no_client() {
    let server = http::serve(&Registry::new(), ANY_PORT).unwrap();
    let address = server.local_addr();
    let mut stalled = send(address, "");
    assert_eq!(get(address, "/pools").status(), 200);
    server.stop();
    assert_eq!(stalled.read(&mut [0]).unwrap(), 0);
    // A program that another test is starting holds a copy of the socket until it has loaded.
    crate::support::eventually("the port is free", || TcpListener::bind(address).is_ok());
}

#[tokio::test]
async fn it_starts_inside_a_runtime_and_outlives_its_handle() {
    let address = http::serve(&Registry::new(), ANY_PORT).unwrap().local_addr();
    assert_eq!(get(address, "/pools.json").status(), 200);
}

#[test]
fn a_scrape_right_after_another_is_fresh() {
    let registry = Registry::new();
    let pool = ThreadPool::single("scraped").registry(&registry).build().unwrap();
    let server = http::serve(&registry, ANY_PORT).unwrap();
    for tasks in 1..=20 {
        pool.execute(|| ()).unwrap();
        assert_eq!(accepted(get(server.local_addr(), "/metrics").body()), tasks);
    }
    server.stop();
}

#[test]
fn a_hundred_scrapers_at_once_each_see_what_happened_before_they_asked() {
    let (_turn, registry, start) = (MANY_SOCKETS.lock(), Registry::new(), Barrier::new(100));
    let pool = ThreadPool::fixed("scraped", 2).registry(&registry).build().unwrap();
    let server = http::serve(&registry, ANY_PORT).unwrap();
    let scraper = || {
        start.wait();
        for _ in 0..3 {
            pool.submit(|| ()).unwrap().join().unwrap();
            let at_least = pool.stats().accepted;
            assert!(accepted(get(server.local_addr(), "/metrics").body()) >= at_least);
        }
    };
    thread::scope(|scope| (0..100).for_each(|_| drop(scope.spawn(scraper))));
    assert_eq!(accepted(get(server.local_addr(), "/metrics").body()), 300);
    server.stop();
}

#[test]
fn stalled_scrapers_hold_up_neither_the_pool_nor_the_next_scraper() {
    let (_turn, registry) = (MANY_SOCKETS.lock(), Registry::new());
    let pool = ThreadPool::single("scraped").registry(&registry).build().unwrap();
    let server = http::serve(&registry, ANY_PORT).unwrap();
    let mut oldest = send(server.local_addr(), "");
    let _stalled: Vec<_> = (0..256).map(|_| send(server.local_addr(), &SCRAPE[..20])).collect();

    assert_eq!(oldest.read(&mut [0]).unwrap(), 0, "the oldest connection makes room");
    pool.submit(|| ()).unwrap().join().unwrap();
    assert_eq!(accepted(get(server.local_addr(), "/metrics").body()), 1);
    server.stop();
}

#[test]
fn a_bad_request_is_refused_and_the_server_goes_on() {
    let server = http::serve(&Registry::new(), ANY_PORT).unwrap();
    let endless_head = format!("GET /metrics HTTP/1.1\r\nCookie: {}", "x".repeat(33 * 1024));
    for (request, status) in [("hello\r\n\r\n", "400"), (&endless_head, "431"), (SCRAPE, "200")] {
        let mut answer = [0; 12];
        send(server.local_addr(), request).read_exact(&mut answer).unwrap();
        assert_eq!(String::from_utf8_lossy(&answer), format!("HTTP/1.1 {status}"));
    }
    server.stop();
}
