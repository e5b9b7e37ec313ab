//! A watched executor gets all that a pool does.

use std::collections::HashSet;

use glasspool::FindingCode::{ExecutorStalled, RuntimeBlocked};
use glasspool::{Registry, ThreadPool, http};
use serde_json::Value;

use crate::stage::*;
use crate::support::eventually;

#[test]
fn with_every_thread_of_the_host_blocked_the_server_answers_and_shows_it_everywhere() {
    let (registry, folder) = (Registry::new(), tempfile::tempdir().unwrap());
    registry.record_to(folder.path()).unwrap();
    let (runtime, silent) = (multi_thread(2).max_blocking_threads(1).build().unwrap(), Silent::new());
    let watch = builder().registry(&registry).tokio(runtime.handle()).unwrap();
    // It shares the name, and must not share a series.
    let _pool = ThreadPool::single("main").registry(&registry).build().unwrap();
    let server = runtime.block_on(async { http::serve(&registry, "127.0.0.1:0") }).unwrap();
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let get = |path| {
        agent.get(format!("http://{}{path}", server.local_addr())).call().unwrap().body_mut().read_to_string().unwrap()
    };
    let [first, second, third] = [(); 3].map(|()| silent.connect());
    runtime.spawn_blocking(|| innocent_read(first));
    for stream in [second, third] {
        runtime.spawn(async { fetch_rates(stream) });
    }
    await_finding(&watch, RuntimeBlocked, &["fetch_rates", "2 of 2 workers"]);
    await_finding(&watch, ExecutorStalled, &["innocent_read"]);

    let codes =
        || HashSet::<_>::from_iter(registry.health().findings().map(|(name, finding)| (name.to_owned(), finding.code)));
    eventually("health has both", || {
        codes() == [RuntimeBlocked, ExecutorStalled].map(|code| ("main".into(), code)).into()
    });
    assert!(registry.health().is_stalled());

    let expected = [
        "glasspool_finding_active{pool=\"main\",code=\"runtime_blocked\",task=\"\"} 1",
        "glasspool_finding_active{pool=\"main\",code=\"executor_stalled\",task=\"\"} 1",
        "glasspool_runtime_workers{pool=\"main\",kind=\"tokio\"} 2",
        "glasspool_blocked_workers{pool=\"main\",kind=\"tokio\"} 2",
    ];
    eventually("the metrics have both", || expected.iter().all(|line| get("/metrics").contains(line)));
    // A finding that has only just begun has lasted no time.
    let no_time = "glasspool_finding_seconds_total{pool=\"main\",code=\"runtime_blocked\"} 0\n";
    eventually("the finding has lasted", || !get("/metrics").contains(no_time));
    let metrics = get("/metrics");
    let series =
        Vec::from_iter(metrics.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' ')));
    assert_eq!(HashSet::<_>::from_iter(series.iter().map(|(name, _)| name)).len(), series.len());
    let value = |name: &str| series.iter().find(|(each, _)| *each == name).unwrap().1.parse::<f64>().unwrap();
    assert!(value("glasspool_ping_wait_seconds{pool=\"main\",kind=\"tokio_blocking\"}") >= 2.5);
    assert!(value("glasspool_ping_delay_seconds_count{pool=\"main\",kind=\"tokio_blocking\"}") >= 1.0);
    assert!(value("glasspool_finding_seconds_total{pool=\"main\",code=\"runtime_blocked\"}") > 0.0);

    let page: Value = serde_json::from_str(&get("/pools.json")).unwrap();
    for (place, (kind, code)) in
        [("tokio", "runtime_blocked"), ("tokio_blocking", "executor_stalled")].into_iter().enumerate()
    {
        let executor = &page["executors"][place];
        let shown =
            [&executor["kind"], &executor["findings"][0]["code"], &executor["episodes"][0]["findings"][0]["code"]];
        assert_eq!(shown, [kind, code, code]);
        assert!(get("/pools.txt").contains(code));
    }
    let history: Value = serde_json::from_str(&get("/pools.json?history=main&kind=tokio_blocking")).unwrap();
    assert!(history["history"].as_array().unwrap().iter().any(|point| point["wait_seconds"].as_f64() > Some(1.0)));

    let files = || walkdir::WalkDir::new(folder.path()).into_iter().flatten();
    let record = || String::from_iter(files().filter_map(|file| std::fs::read_to_string(file.path()).ok()));
    eventually("the record has both", || {
        ["runtime_blocked", "executor_stalled"].iter().all(|code| record().contains(code))
    });

    drop(silent);
    drop(runtime);
    eventually("health is well again", || registry.health().is_healthy());
    server.stop();
}

#[test]
fn counters_do_not_go_back_when_one_of_two_watches_of_a_name_ends() {
    let registry = Registry::new();
    let pings = || {
        let family =
            registry.collect().into_iter().find(|family| family.name == "glasspool_ping_delay_seconds").unwrap();
        let [series] = &family.series[..] else { panic!("{family:?}") };
        let glasspool::MetricValue::Histogram(delays) = series.value() else { panic!("{series:?}") };
        delays.count()
    };
    let [first, second] = [(); 2].map(|()| builder().registry(&registry).executor(|ping| ping()).unwrap());
    eventually("both have been answered", || pings() >= 2);
    let before = pings();
    first.stop();
    assert!(pings() >= before);
    second.stop();
    assert!(registry.collect().is_empty());
}
