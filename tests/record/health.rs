//! `Registry::health`, as a readiness probe uses it.

use axum::http::StatusCode;
use axum::{Router, routing};
use glasspool::{FindingCode, Registry};

use crate::client::{Host, get};
use crate::isolation::alone;
use crate::stage::*;
use crate::support::{GUARD, Gate, eventually};

#[test]
fn it_has_the_findings_of_its_own_registry_for_as_long_as_they_hold() {
    let (registry, other) = (Registry::new(), Registry::new());
    assert_eq!(registry.health().to_string(), "ok");
    let [mail, db] = ["mail", "db"].map(|name| Stuck::new(name, "charge", &registry));
    let health = registry.health();
    let stuck = health.findings().filter(|(_, it)| it.code == FindingCode::StuckTask).map(|(pool, _)| pool);
    assert_eq!(Vec::from_iter(stuck), ["db", "mail"]);
    assert!(health.to_string().starts_with("db: stuck_task: ") && other.health().is_healthy());

    db.gate.open();
    eventually("one has recovered", || registry.health().findings().all(|(pool, _)| pool == "mail"));
    mail.pool.reconfigure(|config| config.monitor = false).unwrap();
    eventually("the other is not watched", || registry.health().is_healthy());
}

#[test]
fn a_readiness_probe_fails_while_a_pool_is_deadlocked() {
    let registry = Registry::new();
    let probed = registry.clone();
    let ready =
        async move || if probed.health().is_stalled() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    let host = Host::serve(Router::new().route("/ready", routing::get(ready)));
    assert_eq!(get(host.address, "/ready").status(), 200);

    let db = glasspool::ThreadPool::fixed("db", 1).registry(&registry).build().unwrap();
    let (own, (tell, inner)) = (db.clone(), std::sync::mpsc::channel());
    db.execute(move || tell.send(own.submit(|| ()).unwrap().join().is_ok()).unwrap()).unwrap();
    eventually("the probe fails", || get(host.address, "/ready").status() == 503);
    db.reconfigure(|config| (config.core_threads, config.max_threads) = (2, 2)).unwrap();
    assert!(inner.recv_timeout(GUARD).unwrap());
    eventually("the probe passes", || get(host.address, "/ready").status() == 200);
}

#[test]
fn a_watched_executor_is_in_the_health_the_record_and_the_text_as_a_pool_is() {
    alone(|| {
        let (folder, registry, gate) = (tempfile::tempdir().unwrap(), Registry::global(), Gate::default());
        registry.record_to(&folder).unwrap();
        let (host, threads) = (Host::serve(glasspool::http::router(registry)), threadpool::ThreadPool::new(1));
        threads.execute(gate.task());
        glasspool::watch::executor("legacy", move |ping| threads.execute(ping));
        eventually("it is found stalled", || registry.health().is_stalled());
        eventually("it is on disk", || report(&folder)["episodes"][0]["findings"][0]["code"] == "executor_stalled");
        assert_eq!(report(&folder)["episodes"][0]["kind"], "executor");
        glasspool("", &["status", &host.address.to_string()])
            .assert(1, &["legacy: executor_stalled:", "Executors legacy:"]);
        gate.open();
    });
}
