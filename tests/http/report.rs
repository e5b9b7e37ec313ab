//! `/pools.json`.

use std::time::Duration;

use glasspool::{BUCKETS, Queue, Registry, ThreadPool, http};
use serde_json::{Value, json};

use crate::client::{ANY_PORT, get};
use crate::support::{GUARD, Gate, eventually};

fn report(registry: &Registry) -> Value {
    let server = http::serve(registry, ANY_PORT).unwrap();
    let response = get(server.local_addr(), "/pools.json");
    server.stop();
    assert_eq!(response.headers()["content-type"], "application/json");
    serde_json::from_str(response.body()).unwrap()
}

fn column(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// `threads` stuck tasks named `hold`, 30 queued ones named `wait`, and one rejection.
pub fn jam(name: &str, threads: usize, registry: &Registry, gate: &Gate) -> ThreadPool {
    let builder = ThreadPool::fixed(name, threads).queue(Queue::Bounded(30)).stuck_after(Duration::from_millis(1));
    let pool = builder.registry(registry).build().unwrap();
    let earlier = gate.arrivals();
    (0..threads).for_each(|_| pool.task("hold").execute(gate.task()).unwrap());
    // A task's age starts over when its new thread begins to run it.
    gate.await_arrivals(earlier + threads);
    eventually("the tasks are stuck", || {
        pool.running_tasks().iter().filter(|task| task.age > Duration::from_millis(1)).count() == threads
    });
    (0..30).for_each(|_| pool.task("wait").execute(|| ()).unwrap());
    pool.task("late").execute(|| ()).unwrap_err();
    pool
}

#[test]
fn with_no_pools_it_has_the_time_and_the_buckets() {
    let report = report(&Registry::new());
    assert_eq!((&report["pools"], &report["buckets"]), (&json!([]), &json!(BUCKETS)));
    let age = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - report["time"].as_f64().unwrap();
    assert!(age.abs() < GUARD.as_secs_f64());
}

#[test]
fn a_jammed_pool_has_findings_tasks_events_and_its_incident_in_bounded_lists() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let _pool = jam("jammed", 25, &registry, &gate);
    let report = report(&registry);
    gate.open();

    let (pool, incident) = (&report["pools"][0], &report["pools"][0]["incidents"][0]);
    assert_eq!(column(&pool["findings"], "code"), ["stuck_task"]);
    assert_eq!(column(&pool["incidents"], "task"), ["late"]);
    for view in [pool, incident] {
        assert_eq!([&view["stats"]["active_threads"], &view["stats"]["queued"]], [25, 30]);
        assert_eq!(view["config"]["queue"], json!({"bounded": 30}));
        assert_eq!(column(&view["running"], "name"), ["hold"; 20]);
        assert_eq!(column(&view["queued"], "name"), ["wait"; 20]);
        assert!(view["queued"][0]["call_site"].as_str().unwrap().starts_with(file!()));
        assert!(column(&view["running"], "age_seconds").iter().rev().map(Value::as_f64).is_sorted());
    }
    // The monitor's finding may have begun since.
    let last = pool["events"].as_array().unwrap().iter().rfind(|it| it["event"]["kind"] != "finding_began").unwrap();
    assert_eq!(
        [&last["line"], &last["event"]["kind"]],
        [r#"task "late" rejected (saturated), returned"#, "task_rejected"]
    );
}

#[test]
#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
fn a_finding_and_its_episode_have_stacks_and_a_running_task_has_its_label() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let pool = ThreadPool::single("held").stuck_after(Duration::from_millis(1)).registry(&registry).build().unwrap();
    pool.task("pay").label("order 81").execute(gate.task()).unwrap();
    let mut pool = Value::Null;
    eventually("both have a stack", || {
        pool = report(&registry)["pools"][0].take();
        [&pool, &pool["episodes"][0]].iter().all(|view| view["findings"][0]["stacks"][0].is_object())
    });
    gate.open();

    let stack = &pool["episodes"][0]["findings"][0]["stacks"][0];
    assert_eq!([&stack["count"], &stack["threads"], &stack["is_whole"]], [&json!(1), &json!(["held-1"]), &json!(true)]);
    assert!(["own", "std", "pool"].iter().all(|origin| column(&stack["frames"], "origin").contains(&json!(origin))));
    assert_eq!(column(&pool["running"], "label"), ["order 81"]);
}

#[test]
fn only_the_latest_events_are_listed() {
    let registry = Registry::new();
    let pool = ThreadPool::fixed("tuned", 1).registry(&registry).build().unwrap();
    (2..=50).for_each(|max| pool.reconfigure(|config| config.max_threads = max).unwrap());
    let events = column(&report(&registry)["pools"][0]["events"], "event");
    assert_eq!(
        events.iter().map(|event| event["new"]["max_threads"].clone()).collect::<Vec<_>>(),
        Vec::from_iter(19..=50)
    );
}

#[test]
fn among_many_pools_each_name_has_one_entry_with_its_own_findings() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let healthy = |name: &str| ThreadPool::single(name).registry(&registry).build().unwrap();
    drop(healthy("00 freed"));
    let twins = |number: usize| {
        let name = format!("{number:02}");
        (healthy(&name), if number % 3 == 0 { jam(&name, 1, &registry, &gate) } else { healthy(&name) })
    };
    let _pools: Vec<_> = (1..=24).map(twins).collect();
    let report = report(&registry);
    gate.open();

    let pools = report["pools"].as_array().unwrap();
    assert_eq!(
        (pools.len(), &pools[0]["stats"]["state"], &pools[0]["config"]),
        (25, &json!("terminated"), &Value::Null)
    );
    for (number, pool) in pools.iter().enumerate().skip(1) {
        assert_eq!((&pool["name"], &pool["stats"]["pools"]["running"]), (&json!(format!("{number:02}")), &json!(2)));
        assert_eq!(column(&pool["findings"], "code"), ["stuck_task"][..usize::from(number % 3 == 0)]);
    }
}
