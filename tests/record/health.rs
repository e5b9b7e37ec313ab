//! `Registry::health`, as a readiness probe uses it.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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

#[test]
fn it_says_when_the_monitor_is_held_up() {
    static IS_HELD: AtomicBool = AtomicBool::new(true);
    extern "C" fn hold(_: libc::c_int) {
        while IS_HELD.load(Relaxed) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
    alone(|| {
        let registry = Registry::new();
        let _stuck = Stuck::new("db", "charge", &registry);
        let mut threads = fs::read_dir("/proc/self/task").unwrap().flatten();
        let monitor = threads.find(|it| fs::read(it.path().join("comm")).is_ok_and(|it| it == b"glasspool-watch\n"));
        let monitor: libc::pid_t = monitor.unwrap().file_name().to_str().unwrap().parse().unwrap();
        // SAFETY: the handler only reads an atomic and sleeps, and the thread is one of this process.
        unsafe {
            libc::signal(libc::SIGUSR1, hold as *const () as libc::sighandler_t);
            libc::syscall(libc::SYS_tgkill, libc::getpid(), monitor, libc::SIGUSR1);
        }
        eventually("the findings are stale", || registry.health().stale_for().is_some());
        assert_says(&registry.health().to_string(), &["db: stuck_task", "stale: the monitor's last round was"]);
        IS_HELD.store(false, Relaxed);
        eventually("they are fresh again", || registry.health().stale_for().is_none());
    });
}
