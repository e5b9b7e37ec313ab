//! Who may read which route.

use std::io::ErrorKind;
use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use glasspool::http::{self, Routes};
use glasspool::{Registry, ThreadPool, current};
use serde_json::json;

use crate::browser::Browser;
use crate::client::{ANY_PORT, Host, get, send};

const GUARDED: [&str; 5] = ["/pools", "/pools/", "/pools.txt", "/pools.json", "/pools.json?history=db"];
const MESSAGE: &str = "wrong password hunter2";
const PROXIED: &str = "X-Forwarded-For: 192.0.2.7";

fn failed_login() -> (Registry, ThreadPool) {
    let registry = Registry::new();
    let pool = ThreadPool::single("db").registry(&registry).build().unwrap();
    pool.task("login").submit(|| current::fail(MESSAGE)).unwrap().join().unwrap();
    (registry, pool)
}

/// The whole answer to a request that has no header but `headers`.
fn answer(address: SocketAddr, path: &str, headers: &[&str]) -> String {
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    std::io::read_to_string(send(address, &format!("GET {path} HTTP/1.0\r\n{headers}\r\n"))).unwrap()
}

/// The status that all the guarded routes give. `/metrics` must be open whatever that is.
#[track_caller]
fn status(address: SocketAddr, headers: &[&str]) -> u16 {
    let status = |answer: &str| answer[9..12].parse().unwrap();
    let metrics = answer(address, "/metrics", headers);
    assert!(status(&metrics) == 200 && !metrics.contains(MESSAGE), "{metrics}");
    let answers = GUARDED.map(|path| answer(address, path, headers));
    let first = status(&answers[0]);
    assert!(answers.iter().all(|answer| status(answer) == first), "{headers:?}");
    assert_eq!(answers.concat().contains(MESSAGE), first == 200, "{headers:?}");
    first
}

/// A service whose requests all seem to come from `peer`.
fn reached_from(peer: &str, routes: Router) -> Host {
    Host::serve_without_peers(routes.layer(Extension(ConnectInfo(peer.parse::<SocketAddr>().unwrap()))))
}

#[test]
fn by_default_only_a_request_that_is_local_in_every_way_is_let_in() {
    let (registry, _pool) = failed_login();
    let (host, server) = (Host::serve(http::router(&registry)), http::serve(&registry, ANY_PORT).unwrap());
    for address in [host.address, server.local_addr()] {
        assert_eq!(status(address, &[]), 200);
        for host in ["localhost", "LocalHost:80", "127.0.0.1:9464", "127.8.0.1", "[::1]:9464"] {
            assert_eq!(status(address, &[&format!("Host: {host}"), "Accept-Encoding: identity"]), 200, "{host}");
        }
        for host in ["shop.example", "localhost.example", "127.0.0.1.example", "192.0.2.7", "localhost@example", ""] {
            assert_eq!(status(address, &[&format!("Host: {host}")]), 403, "{host}");
        }
        assert_eq!(status(address, &["Host: localhost", "Host: shop.example"]), 403);
        assert!(answer(address, "http://shop.example/pools.json", &[]).starts_with("HTTP/1.0 403"));
        for header in ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via", "CF-Connecting-IP"] {
            assert_eq!(status(address, &["Host: localhost", &format!("{header}: 127.0.0.1")]), 403, "{header}");
        }
    }
    server.stop();
}

#[test]
fn only_a_loopback_peer_is_local() {
    let (registry, _pool) = failed_login();
    for (peer, expected) in
        [("[::1]:1", 200), ("[::ffff:127.0.0.1]:1", 200), ("192.0.2.7:1", 403), ("[2001:db8::1]:1", 403)]
    {
        let host = reached_from(peer, http::router(&registry));
        assert_eq!(status(host.address, &["Host: localhost"]), expected, "{peer}");
    }
}

#[test]
fn an_unknown_peer_is_refused_with_the_code_that_would_let_it_in() {
    let (registry, _pool) = failed_login();
    let host = Host::serve_without_peers(http::metrics_router(&registry).merge(http::pools_router(&registry)));
    assert_eq!(status(host.address, &[]), 403);
    let refusal = get(host.address, "/pools").into_body();
    for code in ["into_make_service_with_connect_info", "Routes::new(registry).token(", ".open()"] {
        assert!(refusal.contains(code), "{refusal}");
    }
}

#[test]
fn the_token_is_taken_as_a_bearer_token_or_a_password_and_nothing_else_is() {
    let (registry, _pool) = failed_login();
    let routes = Routes::new(&registry).token("sé:same\n");
    let (host, server) = (Host::serve(routes.router()), routes.serve(ANY_PORT).unwrap());
    for address in [host.address, server.local_addr()] {
        for (credentials, expected) in [
            ("Bearer sé:same", 200),
            ("bearer  sé:same", 200),
            // "ops:sé:same", and then with no user.
            ("Basic b3BzOnPDqTpzYW1l", 200),
            ("BASIC OnPDqTpzYW1l", 200),
            // "sé:same", of which the first part is the user.
            ("Basic c8OpOnNhbWU=", 401),
            ("Basic sé:same", 401),
            ("Digest b3BzOnPDqTpzYW1l", 401),
            ("Bearer sé:sam", 401),
            ("Bearer sé:samE", 401),
            ("Bearer sé:samesé:same", 401),
            ("Bearer ", 401),
            ("sé:same", 401),
        ] {
            let authorization = format!("Authorization: {credentials}");
            assert_eq!(status(address, &[PROXIED, &authorization]), expected, "{credentials}");
        }
        assert!(answer(address, "/pools", &[PROXIED]).contains("www-authenticate: Basic realm="));
        assert_eq!(status(address, &[]), 200, "a local request needs no token");
    }
    assert!(!format!("{routes:?}").contains(['é', '1']), "neither as text nor as bytes: {routes:?}");
    server.stop();
}

#[test]
fn an_empty_token_is_refused_and_opens_nothing() {
    let (registry, _pool) = failed_login();
    for empty in ["", " \n"] {
        let routes = Routes::new(&registry).token(empty);
        let error = routes.serve(ANY_PORT).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("is empty"), "{error}");

        let host = Host::serve(routes.router());
        for headers in [&[][..], &[PROXIED, "Authorization: Bearer "], &[PROXIED, "Authorization: Basic Og=="]] {
            assert_eq!(status(host.address, headers), 403);
        }
        assert_eq!(get(host.address, "/pools").into_body(), format!("{error}\n"));
    }
}

#[test]
fn open_routes_answer_anyone() {
    let (registry, _pool) = failed_login();
    for routes in [Routes::new(&registry).open(), Routes::new(&registry).token("secret").open()] {
        let host = reached_from("192.0.2.7:1", routes.router());
        assert_eq!(status(host.address, &["Host: shop.example", PROXIED]), 200);
    }
}

#[test]
fn the_guard_leaves_the_services_own_routes_alone() {
    let own = Router::new().route("/", axum::routing::get(async || "hello"));
    let host = Host::serve_without_peers(own.merge(http::router(&Registry::new())));
    assert_eq!(["/", "/missing", "/pools"].map(|path| get(host.address, path).status()), [200, 404, 403]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_page_works_in_a_browser_that_has_the_token_as_its_password() {
    let ((registry, _pool), browser) = (failed_login(), Browser::start());
    for page in ["pools", "pools/"] {
        let routes = Routes::new(&registry).token("secret").router();
        let host = reached_from("192.0.2.7:1", Router::new().nest("/internal", routes));
        browser.open(format!("http://ops:secret@{}/internal/{page}", host.address));
        browser.expect("texts('#connection, .pool h2')", json!(["Live", "db"]));
    }
}
