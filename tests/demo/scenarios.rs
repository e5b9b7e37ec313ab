//! Each scenario gives its finding.

use std::time::Duration;

use serde_json::Value;

use crate::process::{Server, poll};

/// Each finding's pool, code and first culprit.
fn findings(demo: &Server) -> Vec<[String; 3]> {
    let page = demo.json("/pools.json");
    let pools = page["pools"].as_array().unwrap();
    assert!(pools.len() >= 3, "{page}");
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let of_pool = |pool: &Value| {
        let describe = |finding: &Value| [&pool["name"], &finding["code"], &finding["culprits"][0]["name"]].map(text);
        pool["findings"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>()
    };
    pools.iter().flat_map(of_pool).collect()
}

/// These give no other finding, and give theirs on the first request three seconds in.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux to tell computing from waiting")]
fn each_is_diagnosed_and_then_drains() {
    let scenarios: [(_, _, &[_]); 7] = [
        ("saturated_cpu", "cpu", &["compress", "hash"]),
        ("saturated_blocked", "files", &["store"]),
        ("never_grows", "reports", &["render"]),
        ("self_deadlock", "reports", &["report"]),
        ("stuck_task", "reports", &["export"]),
        ("spawn_failing", "reports", &[""]),
        ("schedule_failing", "jobs", &["backup"]),
    ];
    let healthy = Server::demo(&["--no-load"]);
    let demos = scenarios.map(|(code, ..)| Server::demo(&["--scenario", code]));
    // Three seconds with nobody looking is what is promised.
    std::thread::sleep(Duration::from_secs(3));

    assert_eq!(findings(&healthy), [[""; 3]; 0]);
    for ((code, pool, culprits), demo) in scenarios.into_iter().zip(demos) {
        let found = findings(&demo);
        let is_right =
            matches!(&found[..], [[p, c, culprit]] if p == pool && c == code && culprits.contains(&&**culprit));
        assert!(is_right, "{code}: {found:?}");
        demo.signal("TERM");
        assert!(demo.finish().0.success(), "{code}");
    }
}

/// `cpu_starved` is left out, since it would starve the other tests too.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux to tell what workers wait on")]
fn each_change_is_named_with_nobody_looking_and_is_remembered_and_exported() {
    let scenarios = [
        ("stalled", "checkout"),
        ("contended", "checkout"),
        ("pool_deadlock", "checkout"),
        ("tasks_slowed", "invoice"),
        ("load_surged", "checkout"),
        ("bursts", "reprice"),
        ("work_abandoned", "checkout"),
        ("tasks_failing", "checkout"),
        ("thread_churn", "checkout"),
        ("callers_held", "checkout"),
        ("shutdown_held", "follow"),
        ("held_back", "export"),
    ];
    let demos = scenarios.map(|(code, _)| Server::demo(&["--scenario", code]));
    for ((code, culprit), demo) in scenarios.into_iter().zip(demos) {
        demo.await_line(&format!("{code} began"));
        let expected = ["orders", code, culprit].map(str::to_owned);
        poll(&format!("{code} is on the page"), || findings(&demo).contains(&expected));
        if code == "stalled" && cfg!(all(feature = "stacks", target_arch = "x86_64")) {
            poll("the stall names its function", || demo.text("/pools.json").contains(" in charge_card > ureq::"));
        }
        let series = format!("glasspool_finding_active{{pool=\"orders\",code=\"{code}\",task=\"{culprit}\"}} 1\n");
        poll(&format!("{code} is a metric"), || demo.text("/metrics").contains(&series));
        let page = demo.json("/pools.json");
        let orders = page["pools"].as_array().unwrap().iter().find(|pool| pool["name"] == "orders").unwrap();
        assert!(orders["episodes"].to_string().contains(&format!("\"code\":\"{code}\"")), "{}", orders["episodes"]);
        demo.signal("TERM");
        assert!(demo.finish().0.success(), "{code}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux to tell what threads wait on")]
fn a_watched_executor_is_diagnosed_too() {
    let scenarios = [("runtime_blocked", "shop"), ("executor_stalled", "rayon")];
    let demos = scenarios.map(|(code, _)| Server::demo(&["--scenario", code, "--calm", "0"]));
    for ((code, name), demo) in scenarios.into_iter().zip(demos) {
        let series = format!("glasspool_finding_active{{pool=\"{name}\",code=\"{code}\",task=\"\"}} 1\n");
        poll(&format!("{code} is a metric"), || demo.text("/metrics").contains(&series));
        assert_eq!(demo.text("/metrics").matches("glasspool_finding_active{").count(), 1);
        if cfg!(all(feature = "stacks", target_arch = "x86_64")) {
            poll("it names its function", || demo.text("/pools.json").contains(" in charge_card > ureq::"));
        }
        demo.signal("TERM");
        assert!(demo.finish().0.success(), "{code}");
    }
}

#[test]
fn the_built_in_load_shows_every_metric_that_comes_and_goes() {
    let demo = Server::demo(&[]);
    demo.await_line("load: surge");
    let mut unseen = vec![
        "finding_active",
        "finding_seconds_total",
        "suggested_threads",
        "effective_threads",
        "held_tasks",
        "caller_runs_total",
    ];
    poll("each has been above zero", || {
        let page = demo.text("/metrics");
        unseen.retain(|name| {
            !page.lines().any(|line| line.starts_with(&format!("glasspool_{name}{{")) && !line.ends_with(" 0"))
        });
        println!("not yet seen: {unseen:?}");
        unseen.is_empty()
    });
}
