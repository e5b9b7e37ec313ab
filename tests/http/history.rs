//! A pool's history in `/pools.json`.

use glasspool::{Queue, Registry, Rejection, ThreadPool, http};
use serde_json::{Value, json};

use crate::client::{Host, get};
use crate::support::{Gate, eventually};

fn fetch(host: &Host, query: &str) -> Value {
    let response = get(host.address, &format!("/pools.json{query}"));
    assert_eq!(response.headers()["content-type"], "application/json", "{}", response.body());
    serde_json::from_str(response.body()).unwrap()
}

fn total(history: &Value, count: &str) -> u64 {
    history.as_array().unwrap().iter().map(|point| point[count].as_u64().unwrap()).sum()
}

#[test]
fn a_report_has_the_last_five_points_and_the_query_has_all_with_pools_of_one_name_added_up() {
    let (registry, gate) = (Registry::new(), Gate::default());
    let host = Host::serve(http::router(&registry));
    let history = || fetch(&host, "?history=caf%C3%A9+%26+%2B%2F%25")["history"].take();
    let pools = [Rejection::Abort, Rejection::CallerRuns].map(|policy| {
        let builder = ThreadPool::fixed("café & +/%", 2).queue(Queue::Bounded(1)).limit_running("export", 1);
        let pool = builder.rejection(policy).registry(&registry).build().unwrap();
        pool.task("export").execute(gate.task()).unwrap();
        pool.execute(gate.task()).unwrap();
        pool
    });
    gate.await_arrivals(4);
    pools.iter().for_each(|pool| pool.task("export").execute(|| ()).unwrap());
    let last = |history: &Value| history.as_array().unwrap().last().cloned().unwrap_or_default();
    eventually("both pools are in the history", || last(&history())["held"] == 2);
    (0..3).for_each(|_| drop(pools[0].execute(|| ()).unwrap_err()));
    (0..2).for_each(|_| pools[1].execute(|| ()).unwrap());

    eventually("the refusals are in a history of over five seconds", || {
        let history = history();
        history.as_array().unwrap().len() > 5 && [total(&history, "rejected"), total(&history, "diverted")] == [3, 2]
    });
    let (all, recent) = (history(), fetch(&host, "")["pools"][0]["history"].take());
    gate.open();
    assert_eq!(recent.as_array().unwrap().len(), 5);
    assert_eq!(["threads", "size", "queued"].map(|key| last(&recent)[key].clone()), [4, 4, 2]);
    let times: Vec<_> = all.as_array().unwrap().iter().map(|point| point["time"].as_f64().unwrap()).collect();
    assert!(times.windows(2).all(|pair| (pair[1] - pair[0] - 1.0).abs() < 0.5), "{times:?}");
}

#[test]
fn a_pool_that_is_unused_unwatched_or_freed_has_an_empty_history() {
    let registry = Registry::new();
    let build = |name, monitor| ThreadPool::single(name).monitor(monitor).registry(&registry).build().unwrap();
    let (_unused, unwatched) = (build("unused", true), build("unwatched", false));
    unwatched.submit(|| ()).unwrap().join().unwrap();
    drop(build("freed", true));
    let host = Host::serve(http::router(&registry));
    for name in ["unused", "unwatched", "freed"] {
        assert_eq!(fetch(&host, &format!("?history={name}"))["history"], json!([]));
    }
}

#[test]
fn a_bad_history_parameter_is_refused_with_the_reason_and_other_parameters_are_ignored() {
    let host = Host::serve(http::router(&Registry::new()));
    for (query, status, reason) in [
        ("history=%3Cb%3E", 404, "no pool is named \"<b>\""),
        ("history", 400, "needs a pool's name"),
        ("history=", 400, "needs a pool's name"),
        ("history=a&history=b", 400, "more than once"),
        ("history=100%", 404, "no pool is named \"100%\""),
        ("history=%zz", 404, "no pool is named \"%zz\""),
        ("history=%ff", 400, "UTF-8"),
    ] {
        let response = get(host.address, &format!("/pools.json?{query}"));
        assert_eq!(response.status(), status, "{query}");
        assert_eq!(response.headers()["content-type"], "text/plain; charset=utf-8");
        assert!(response.body().contains(reason), "{query}: {}", response.body());
    }
    assert_eq!(fetch(&host, "?t=1&t=%zz")["pools"], json!([]));
}
