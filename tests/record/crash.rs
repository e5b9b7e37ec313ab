//! Killing a process, and reading what it left.

use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::client::get;
use crate::service::{self, Service};
use crate::stage::*;
use crate::support::eventually;

/// Eight replicas share a folder, and each is killed at a moment of its own. `SEED` gives other moments.
#[test]
fn after_a_kill_at_any_moment_everything_up_to_two_seconds_before_is_there() {
    service::take_over_if_child();
    let seed = env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    let (folder, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(seed));
    let lives = Vec::from_iter((0..8).map(|place| {
        let (mut service, life) = (Service::start(folder.path()), random.u64(..3000));
        thread::spawn(move || {
            service.order("hang");
            // Half of them live until a finding must be on disk.
            if place % 2 == 0 {
                service.until("there is a finding", |it| !it.codes.is_empty());
                thread::sleep(Duration::from_millis(2500));
            }
            thread::sleep(Duration::from_millis(life));
            (service.pid(), service.kill())
        })
    }));
    let lives = Vec::from_iter(lives.into_iter().map(|life| life.join().unwrap()));
    let (left, mut checked) = (report(&folder), 0);
    assert_eq!(left["notes"], json!([]));
    for (pid, moments) in lives {
        let Some(death) = moments.last().map(|last| last.time) else { continue };
        let Some(due) = moments.iter().rfind(|it| it.time <= death - 2.0 && it.rejected > 0) else { continue };
        let own = Vec::from_iter(list(&left["episodes"]).iter().filter(|it| it["process"]["pid"] == pid));
        let latest = own.last().unwrap_or_else(|| panic!("nothing is left of {due:?}"));
        let rejected: u64 =
            own.iter().flat_map(|it| list(&it["lost"])).map(|it| it["rejected"].as_u64().unwrap()).sum();
        let codes = Vec::from_iter(list(&latest["findings"]).iter().map(|it| it["code"].as_str().unwrap().to_owned()));
        assert!(rejected >= due.rejected && due.codes.iter().all(|code| codes.contains(code)), "{due:?}\n{latest}");
        let last_point = list(&latest["history"]).last().unwrap()["time"].as_f64().unwrap();
        println!(
            "recorded {:.2} s before the kill, history {:.2} s",
            death - latest["last_seen"].as_f64().unwrap(),
            death - last_point
        );
        assert!(latest["end"].is_null() && last_point >= death - 2.0, "{death}: {latest}");
        checked += 1;
    }
    assert!(checked >= 4, "only {checked} lived long enough");
}

fn hung(folder: &std::path::Path) -> Service {
    let mut service = Service::start(folder);
    service.order("hang");
    eventually("the finding is on disk", || {
        let is_found =
            |it: &Value| it["findings"][0]["stacks"].as_array().is_some_and(|it| !HAS_STACKS || !it.is_empty());
        let has_history = |it: &Value| !list(&it["history"]).is_empty();
        list(&report(folder)["episodes"])
            .iter()
            .any(|it| it["process"]["pid"] == service.pid() && is_found(it) && has_history(it))
    });
    service
}

#[test]
fn the_next_process_shows_the_episode_as_an_earlier_one_and_counts_it_nowhere() {
    service::take_over_if_child();
    let folder = tempdir().unwrap();
    let first = hung(folder.path());
    glasspool(TOKEN, &["set", &first.address.to_string(), "payments", "keep_alive=7s"]).assert(0, &[]);
    eventually("the change is on disk", || !list(&report(&folder)["changes"]).is_empty());
    let before = data(first.address);
    first.kill();

    let second = Service::start(folder.path());
    let after = data(second.address);
    let earlier = list(&after["earlier"]["episodes"]).last().unwrap();
    assert!(after["process"]["id"] != before["process"]["id"] && earlier["process"] == before["process"]);
    assert!(after["process"]["start"].as_f64() > before["time"].as_f64());
    assert_eq!([&earlier["pool"], &earlier["end"]], [&json!("payments"), &Value::Null]);
    assert_eq!(after["earlier"]["changes"], before["changes"]);
    let history = get(second.address, &format!("/pools.json?earlier={}", earlier["id"].as_str().unwrap()));
    assert!(history.body().contains("\"queued\":1"), "{history:?}");
    assert_eq!(get(second.address, "/pools.json?earlier=other").status(), 404);
    let text = get(second.address, "/pools.txt").into_body();
    assert_says(
        &text,
        &["earlier process", "still ongoing when last recorded", "\"charge\" from tests/record/service.rs"],
    );
    assert_eq!(text.contains("wait_for_the_bank"), HAS_STACKS);

    assert_eq!([&after["pools"][0]["findings"], &after["changes"]], [&json!([]); 2]);
    assert_eq!(second.until("it speaks", |_| true).codes, [""; 0]);
    assert!(!get(second.address, "/metrics").body().contains("charge"));
}

#[test]
fn a_replica_is_no_earlier_process_until_it_has_died() {
    service::take_over_if_child();
    let folder = tempdir().unwrap();
    let (first, second) = (hung(folder.path()), Service::start(folder.path()));
    assert_eq!(data(second.address)["earlier"]["episodes"], json!([]));
    let pid = first.pid();
    first.kill();
    eventually("the other shows its episode", || {
        data(second.address)["earlier"]["episodes"][0]["process"]["pid"] == pid
    });
}

#[test]
fn a_process_starts_on_a_damaged_record_and_shows_only_what_was_written() {
    service::take_over_if_child();
    let folder = tempdir().unwrap();
    hung(folder.path()).kill();
    let mut paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let path = paths.find(|path| path.extension().unwrap() == "jsonl").unwrap();
    let whole = fs::read_to_string(&path).unwrap();
    for seed in 0..20 {
        let (mut bytes, mut random) = (Vec::from(whole.clone()), fastrand::Rng::with_seed(seed));
        let at = random.usize(..bytes.len());
        bytes[at] ^= random.u8(1..);
        bytes.truncate(if random.bool() { at + 1 } else { usize::MAX });
        fs::write(&path, &bytes).unwrap();
        let shown = data(Service::start(folder.path()).address);
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(list(&shown["record"]["notes"]).iter().any(|it| it.as_str().unwrap().contains(name)), "seed {seed}");
        let findings = list(&shown["earlier"]["episodes"]).iter().flat_map(|it| list(&it["findings"]));
        findings.for_each(|it| assert!(whole.contains(&it["summary"].to_string()), "seed {seed}"));
        assert_eq!(fs::read(&path).unwrap(), bytes, "seed {seed}");
    }
}
