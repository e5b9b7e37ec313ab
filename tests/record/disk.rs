//! A disk that fills or hangs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use glasspool::{Registry, http};
use serde_json::json;
use tempfile::tempdir;

use crate::client::{ANY_PORT, get};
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
    let service = Service::start_on_own_disk(folder.path());
    let as_it_sees_it = PathBuf::from(format!("/proc/{}/root{}", service.pid(), folder.path().display()));
    fill_and_free(service, &as_it_sees_it, "No space left");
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
