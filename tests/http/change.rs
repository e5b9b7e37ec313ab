//! `PATCH /pools/NAME/config`.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use glasspool::http::Routes;
use glasspool::{EventKind, Queue, Registry, Rejection, ScheduledPool, ThreadPool};
use serde_json::{Value, json};

use crate::client::{ANY_PORT, Host, get, send};
use crate::support::Gate;

const TOKEN: &str = "Authorization: Bearer secret";
const JSON: &str = "Content-Type: application/json";
const NINE: &str = r#"{"max_threads": 9}"#;

fn allowing(registry: &Registry) -> Host {
    Host::serve(Routes::new(registry).token("secret").allow_changes().router())
}

fn db(registry: &Registry) -> ThreadPool {
    ThreadPool::fixed("db", 2).limit_running("scan", 1).registry(registry).build().unwrap()
}

fn request(address: SocketAddr, line: &str, headers: &[&str], body: &str) -> (u16, String) {
    let headers = String::from_iter(headers.iter().flat_map(|header| [header, "\r\n"]));
    let request = format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
    let answer = std::io::read_to_string(send(address, &request)).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn patch(host: &Host, pool: &str, body: &str) -> (u16, String) {
    request(host.address, &format!("PATCH /pools/{pool}/config"), &[TOKEN, JSON], body)
}

fn data(host: &Host) -> Value {
    serde_json::from_str(get(host.address, "/pools.json").body()).unwrap()
}

#[test]
fn a_change_is_made_shown_at_once_recorded_and_undone_by_its_old_values() {
    let registry = Registry::new();
    let (pool, host) = (db(&registry), allowing(&registry));
    let (before, shown) = (pool.config(), data(&host));
    assert!(shown["allows_changes"] == true && shown["pools"][0]["is_changeable"] == true);

    let settings = json!({"maxThreads": "9", "core_threads": 2, "queue": 5, "rejection": {"block": "1s"},
        "run_timeout": "2m", "limit_running": {"load": 2}, "limit_queued.load": 3});
    let headers = [TOKEN, "Content-Type: application/merge-patch+json; charset=utf-8", "X-Forwarded-For: 192.0.2.7"];
    let (status, change) = request(host.address, "PATCH /pools/db/config", &headers, &settings.to_string());
    assert_eq!(status, 200, "{change}");
    let (change, config): (Value, _) = (serde_json::from_str(&change).unwrap(), pool.config());
    assert_eq!((config.core_threads, config.max_threads, config.queue), (2, 9, Queue::Bounded(5)));
    assert_eq!((config.rejection, config.limit_running.len()), (Rejection::Block(Duration::from_secs(1)), 2));
    assert!(change["peer"].as_str().unwrap().starts_with("127.0.0.1:") && change["forwarded_for"] == "192.0.2.7");
    let settings = change["settings"].as_array().unwrap();
    assert!(settings.len() == 6 && settings.contains(&json!({"key": "max_threads", "old": 2, "new": 9})), "{change}");
    let shown = data(&host);
    assert_eq!((&shown["pools"][0]["config"]["max_threads"], &shown["changes"]), (&json!(9), &json!([change])));

    let undo = Value::from_iter(settings.iter().map(|it| (it["key"].as_str().unwrap(), it["old"].clone())));
    assert_eq!((patch(&host, "db", &undo.to_string()).0, pool.config()), (200, before));
}

#[test]
fn it_takes_allow_changes_and_the_token_even_from_the_same_machine() {
    let registry = Registry::new();
    let (pool, routes) = (db(&registry), || Routes::new(&registry));
    let cases: [(Routes, &[&str], u16, &str); 7] = [
        (routes(), &[TOKEN, JSON], 403, "allow_changes"),
        (routes().token("secret").open(), &[TOKEN, JSON], 403, "allow_changes"),
        (routes().open().allow_changes(), &[TOKEN, JSON], 403, "needs a token"),
        (routes().token(" ").allow_changes(), &["Authorization: Bearer ", JSON], 403, "is empty"),
        (routes().token("secret").allow_changes(), &[JSON], 401, "token"),
        (routes().token("secret").allow_changes().open(), &[JSON], 401, "token"),
        (routes().token("secrets").allow_changes(), &[TOKEN, JSON], 401, "token"),
    ];
    for (routes, headers, status, cause) in cases {
        let answer = request(Host::serve(routes.router()).address, "PATCH /pools/db/config", headers, NINE);
        assert!(answer.0 == status && answer.1.contains(cause), "{routes:?}: {answer:?}");
    }
    assert_eq!(routes().allow_changes().serve(ANY_PORT).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(data(&Host::serve(routes().allow_changes().router()))["allows_changes"], false);
    assert_eq!(pool.stats().reconfigurations, 0);
}

/// The browser holds the password, and adds it to whatever another site has it send.
#[test]
fn no_other_site_can_have_a_browser_send_one() {
    let registry = Registry::new();
    let (pool, host) = (db(&registry), allowing(&registry));
    let status = |method: &str, headers: &[&str]| {
        let headers = [&["Authorization: Basic OnNlY3JldA==", "Host: shop.example"], headers].concat();
        request(host.address, &format!("{method} /pools/db/config"), &headers, NINE).0
    };
    for origin in ["http://other.example", "http://shop.example:8080", "http://shop.example.other.example", "null"] {
        assert_eq!(status("PATCH", &[JSON, &format!("Origin: {origin}")]), 403, "{origin}");
    }
    for site in ["cross-site", "same-site"] {
        assert_eq!(status("PATCH", &[JSON, &format!("Sec-Fetch-Site: {site}")]), 403, "{site}");
    }
    assert_eq!(["GET", "POST", "OPTIONS"].map(|method| status(method, &[JSON])), [405; 3]);
    assert_eq!([status("PATCH", &[]), status("PATCH", &["Content-Type: text/plain"])], [415; 2]);
    assert_eq!(pool.stats().reconfigurations, 0);

    assert_eq!(status("PATCH", &[JSON, "Origin: http://shop.example"]), 200);
    // Behind a proxy that rewrites Host.
    assert_eq!(status("PATCH", &[JSON, "Origin: https://ops.example", "Sec-Fetch-Site: same-origin"]), 200);
}

#[test]
fn a_request_with_any_fault_changes_nothing_and_names_the_cause() {
    let registry = Registry::new();
    let build = |name| ThreadPool::single(name).registry(&registry).build().unwrap();
    let (pools, host) = ([db(&registry), build("one"), build("twin"), build("twin")], allowing(&registry));
    drop(build("gone"));
    let nested = format!(r#"{{"queue": {}}}"#, "[".repeat(5000));
    let cases = [
        ("db", "max_threads=9", 400, "not JSON"),
        ("db", "[9, 9]", 400, "expected an object"),
        ("db", &nested, 400, "not JSON"),
        ("db", r#"{"queue": 5, "max_thread": 9}"#, 400, "max_thread"),
        ("db", r#"{"queue": 5, "keep_alive": "soon"}"#, 400, "keep_alive"),
        ("db", r#"{"max_threads": 5, "max_threads": 9}"#, 400, "duplicate"),
        ("db", r#"{"limit_running.a": 5, "limit_running.a": 9}"#, 400, "twice"),
        ("db", r#"{"queue": 5, "max_threads": 1}"#, 422, "above max_threads"),
        ("db", r#"{"max_threads": 9, "queue": "handoff"}"#, 422, "Handoff"),
        ("one", NINE, 422, "single pool"),
        ("other", NINE, 404, "no pool"),
        ("%ff", NINE, 400, "UTF-8"),
        ("twin", r#"{"queue": 5}"#, 409, "2 running pools"),
        ("gone", r#"{"queue": 5}"#, 409, "shut down"),
    ];
    for (pool, body, status, cause) in cases {
        let answer = patch(&host, pool, body);
        assert!(answer.0 == status && answer.1.contains(cause), "{pool} {body}: {answer:?}");
    }
    assert_eq!(request(host.address, "PATCH /pools/db/config?process=other", &[TOKEN, JSON], NINE).0, 409);
    // It is refused before any of its body has come.
    let large = format!("PATCH /pools/db/config HTTP/1.0\r\n{TOKEN}\r\n{JSON}\r\nContent-Length: 16385\r\n\r\n");
    assert!(std::io::read_to_string(send(host.address, &large)).unwrap().starts_with("HTTP/1.0 413"));
    assert!(pools.iter().all(|pool| pool.stats().reconfigurations == 0) && data(&host)["changes"] == json!([]));
}

#[test]
fn a_scheduled_pool_keeps_one_size_and_its_own_queue() {
    let registry = Registry::new();
    let (pool, host) = (ScheduledPool::builder("jobs", 2).registry(&registry).build().unwrap(), allowing(&registry));
    assert_eq!(patch(&host, "jobs", NINE).0, 200);
    assert_eq!(
        [r#"{"queue": 5}"#, r#"{"core_threads": 1, "max_threads": 3}"#].map(|it| patch(&host, "jobs", it).0),
        [422; 2]
    );
    assert_eq!((pool.stats().core_threads, pool.stats().max_threads), (9, 9));
}

#[test]
fn a_change_that_an_observer_blocks_is_recorded_and_holds_up_no_other_request() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let blocking = gate.clone();
    let observer = move |event: &glasspool::Event| {
        if matches!(event.kind(), EventKind::Reconfigured { .. }) {
            blocking.pass();
        }
    };
    let pool = ThreadPool::fixed("db", 2).observer(observer).registry(&registry).build().unwrap();
    let host = allowing(&registry);
    std::thread::scope(|scope| {
        let change = scope.spawn(|| patch(&host, "db", NINE).0);
        gate.await_arrivals(1);
        let (shown, second) = (data(&host), patch(&host, "db", r#"{"max_threads": 5}"#));
        gate.open();
        assert_eq!(shown["pools"][0]["config"]["max_threads"], 9);
        assert_eq!(shown["changes"][0]["settings"], json!([{"key": "max_threads", "old": 2, "new": 9}]));
        assert!(second.0 == 503 && second.1.contains("nothing changed"), "{second:?}");
        assert_eq!(change.join().unwrap(), 200);
    });
    assert_eq!((patch(&host, "db", NINE).0, pool.stats().reconfigurations), (200, 1));
}
