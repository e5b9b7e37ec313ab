//! A disk that fills or hangs.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use glasspool::{Registry, http};
use serde_json::json;
use tempfile::tempdir;

use crate::client::{ANY_PORT, get};
use crate::isolation::alone;
use crate::service::{self, Service};
use crate::stage::*;
use crate::support::eventually;

fn fill_and_free(mut service: Service, folder: &Path, cause: &str) {
    let recorded = || report(folder)["episodes"][0]["lost"][0]["rejected"].as_u64();
    service.order("hang");
    eventually("the episode is on disk", || recorded().is_some());
    service.order("fill");
    let failed = service.until("the fault is reported", |it| it.fault.is_some());
    assert!(failed.fault.as_ref().unwrap().contains(cause), "{failed:?}");

    // The diagnosis goes on, and what was written is still whole.
    service.until("there is a finding", |it| !it.codes.is_empty() && it.fault.is_some());
    assert_says(get(service.address, "/pools.txt").body(), &["cannot write the record", cause, "\"charge\""]);
    assert!(recorded().is_some() && !report(folder)["notes"].to_string().contains("torn"));

    service.order("free");
    let mended = service.until("the fault is over", |it| it.fault.is_none());
    eventually("the record has caught up", || recorded() >= Some(mended.rejected));
    let left = report(folder);
    assert_eq!((list(&left["episodes"]).len(), &left["notes"]), (1, &json!([])));
    let times = Vec::from_iter(list(&left["episodes"][0]["history"]).iter().map(|it| it["time"].as_f64().unwrap()));
    assert!(times.windows(2).all(|pair| (pair[1] - pair[0] - 1.0).abs() < 0.1), "{times:?}");
}

#[test]
fn writes_that_fail_half_way_are_reported_and_made_up_for() {
    service::take_over_if_child();
    let folder = tempdir().unwrap();
    let service = Service::start(folder.path());
    fill_and_free(service, folder.path(), "File too large");
}

#[test]
#[ignore = "needs unshare, and leave to mount in a namespace"]
fn a_full_disk_is_reported_and_made_up_for() {
    service::take_over_if_child();
    let folder = tempdir().unwrap();
    let service = Service::start_on_own_disk(folder.path(), "true");
    let as_it_sees_it = PathBuf::from(format!("/proc/{}/root{}", service.pid(), folder.path().display()));
    fill_and_free(service, &as_it_sees_it, "No space left");
}

#[test]
#[ignore = "needs unshare, and leave to mount in a namespace"]
fn a_disk_that_is_full_at_the_start_shows_its_evidence_and_the_oldest_makes_way() {
    service::take_over_if_child();
    let (folder, earlier) = (tempdir().unwrap(), crate::version_1::copy());
    let name = "glasspool-20261230T074436Z-episode-1b1234cfb035d51a";
    let copy = format!("cp {}/{name}-2.jsonl {name}-$n.jsonl", earlier.path().display());
    let prepare = format!("for n in $(seq 10 49); do {copy}; done; cat /dev/zero >ballast 2>/dev/null");
    let mut service = Service::start_on_own_disk(folder.path(), &prepare);
    service.until("the fault is reported", |it| it.fault.as_ref().is_some_and(|it| it.contains("No space left")));
    assert_eq!(list(&data(service.address)["earlier"]["episodes"]).len(), 16);

    service.order("hang");
    let as_it_sees_it = PathBuf::from(format!("/proc/{}/root{}", service.pid(), folder.path().display()));
    let is_new = |episode: &serde_json::Value| episode["end"].is_null();
    eventually("the new episode is on disk", || list(&report(&as_it_sees_it)["episodes"]).iter().any(is_new));
    assert!(!as_it_sees_it.join(format!("{name}-10.jsonl")).exists());
    assert!(list(&report(&as_it_sees_it)["episodes"]).len() > 16);
}

/// A lease on a file blocks whoever else opens it.
#[test]
fn a_disk_that_hangs_at_the_start_is_a_fault_and_the_service_starts() {
    alone(|| {
        let (folder, registry) = (crate::version_1::copy(), Registry::new());
        let leased = fs::File::open(fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path()).unwrap();
        // SAFETY: both take only plain values.
        unsafe {
            libc::signal(libc::SIGIO, libc::SIG_IGN);
            assert_eq!(libc::fcntl(leased.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK), 0);
        }
        registry.record_to(&folder).unwrap();
        assert!(registry.health().record_fault().is_some_and(|it| it.contains("not answered")));
        drop(leased);
        eventually("the fault is over", || registry.health().record_fault().is_none());
    });
}

/// A pipe in place of the episode's file blocks whoever opens it, as a dead network disk does.
#[test]
fn a_disk_that_hangs_holds_up_no_pool_and_no_diagnosis() {
    let (folder, registry) = (tempdir().unwrap(), Registry::new());
    registry.record_to(&folder).unwrap();
    let server = http::serve(&registry, ANY_PORT).unwrap();
    let _first = Stuck::new("first", "charge", &registry);
    let file =
        || fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()).find(|it| it.extension().unwrap() == "jsonl");
    eventually("the episode is on disk", || file().is_some());
    let (file, pipe) = (file().unwrap(), folder.path().join("pipe.new"));
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    fs::rename(pipe, &file).unwrap();
    eventually("the hang is reported", || {
        registry.health().record_fault().is_some_and(|it| it.contains("not answered"))
    });

    let _second = Stuck::new("second", "charge", &registry);
    assert_eq!(pool("third", &registry).submit(|| 7).unwrap().join().unwrap(), 7);
    assert_says(get(server.local_addr(), "/pools.txt").body(), &["second: stuck_task", "has not answered"]);

    let _reader = fs::File::open(&file).unwrap();
    eventually("both are on disk", || list(&report(&folder)["episodes"]).len() == 2);
    eventually("the fault is over", || registry.health().record_fault().is_none());
    server.stop();
}
