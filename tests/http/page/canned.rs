//! The real page, over a report that the test writes.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex};

use axum::extract::{Query, Request};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{Json, http::Uri};
use glasspool::{Queue, Registry, ThreadPool, http};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::client::Host;
use crate::support::eventually;

/// 2025-06-15 15:06:40 UTC, which is 17:06:40 in the browser's zone.
pub const NOW: f64 = 1_750_000_000.0;

#[derive(Default)]
pub struct Service {
    pub time: f64,
    /// Each with its whole history, of which a report has the end.
    pub pools: Vec<Value>,
    /// The other keys of the report.
    pub rest: Value,
    /// The history of any recorded episode.
    pub recorded_history: Value,
    /// The process that answers for histories, if it is not the one that reports.
    pub histories_from: Option<Value>,
    pub is_hung: bool,
    /// An answer in place of the report.
    pub fault: Option<fn() -> Response>,
    /// The answer to a change of settings.
    pub change_fault: Option<fn() -> Response>,
    pub changes_asked: Vec<String>,
    pub reports_sent: usize,
    pub histories_sent: Vec<String>,
}

impl Service {
    /// `None` while it is hung.
    fn answer(&mut self, uri: &Uri) -> Option<Response> {
        if uri.path().ends_with("/config") {
            self.changes_asked.push(uri.to_string());
            return self.change_fault.map(|fault| fault());
        }
        if self.is_hung || self.fault.is_some() {
            return self.fault.map(|fault| fault());
        }
        let Query(mut query) = Query::<HashMap<String, String>>::try_from_uri(uri).unwrap();
        if query.contains_key("earlier") {
            return Some(Json(json!({"history": self.recorded_history})).into_response());
        }
        if let Some(name) = query.remove("history") {
            let history = &self.pools.iter().find(|pool| pool["name"] == name).unwrap()["history"];
            self.histories_sent.push(name);
            let process = self.histories_from.as_ref().unwrap_or(&self.rest["process"]);
            return Some(Json(json!({"history": history, "process": process})).into_response());
        }
        let mut pools = self.pools.clone();
        for history in pools.iter_mut().map(|pool| pool["history"].as_array_mut().unwrap()) {
            history.drain(..history.len().saturating_sub(5));
        }
        self.reports_sent += 1;
        let uptime = self.time - self.rest["process"]["start"].as_f64().unwrap();
        let report =
            json!({"time": self.time, "uptime_seconds": uptime, "buckets": glasspool::BUCKETS, "pools": pools});
        Some(Json(with(report, self.rest.clone())).into_response())
    }

    /// Lets time pass, in which each second of every pool is calm but for `change`.
    pub fn advance(&mut self, seconds: u32, change: Value) {
        for _ in 0..seconds {
            self.time += 1.0;
            for pool in &mut self.pools {
                pool["history"].as_array_mut().unwrap().push(with(point(self.time), change.clone()));
            }
        }
    }
}

pub struct Canned {
    pub browser: Browser,
    pub host: Host,
    service: Arc<Mutex<Service>>,
}

impl Canned {
    pub fn show(pools: impl IntoIterator<Item = Value>) -> Self {
        let rest = json!({"process": process("first", NOW - 7500.0), "executors": [], "changes": [], "record": null,
                          "earlier": {"episodes": [], "changes": []}});
        let service = Service { time: NOW, pools: Vec::from_iter(pools), rest, ..Service::default() };
        let service = Arc::new(Mutex::new(service));
        let shared = service.clone();
        let intercept = move |request: Request, next: Next| {
            let answer = (request.uri().path() != "/pools").then(|| shared.lock().unwrap().answer(request.uri()));
            async move {
                match answer {
                    Some(Some(answer)) => answer,
                    Some(None) => pending().await,
                    None => next.run(request).await,
                }
            }
        };
        let host = Host::serve(http::pools_router(&Registry::new()).layer(from_fn(intercept)));
        let canned = Self { browser: Browser::start(), host, service };
        canned.browser.emulate("setTimezoneOverride", json!({"timezoneId": "Europe/Berlin"}));
        canned.open("");
        canned
    }

    /// Loads the page anew, with `fragment` after its address, and waits for its first report.
    pub fn open(&self, fragment: &str) {
        self.browser.open("about:blank".into());
        self.browser.open(format!("http://{}/pools{fragment}", self.host.address));
        self.browser.expect("texts('#connection')", json!(["Live"]));
    }

    pub fn service<T>(&self, change: impl FnOnce(&mut Service) -> T) -> T {
        change(&mut self.service.lock().unwrap())
    }

    /// Returns once the page has taken in a report with `change`, which it has when it asks for the one after.
    pub fn update(&self, change: impl FnOnce(&mut Service)) {
        let sent = self.service(|service| (change(service), service.reports_sent).1);
        eventually("the page polls twice", || self.service(|service| service.reports_sent) >= sent + 2);
    }
}

/// `base`, with the values of `change` in place of its own, at any depth.
pub fn with(mut base: Value, change: Value) -> Value {
    let (true, Value::Object(fields)) = (base.is_object(), &change) else { return change };
    fields.iter().for_each(|(key, value)| base[key] = with(base[key].take(), value.clone()));
    base
}

/// As in a container, every process has the same pid.
pub fn process(id: &str, start: f64) -> Value {
    json!({"id": id, "pid": 1, "host": "web-1", "start": start})
}

pub fn point(time: f64) -> Value {
    json!({"time": time, "threads": 4, "size": 4, "busy": 1.0, "queued": 0, "held": 0, "finished": 10, "failed": 0,
           "rejected": 0, "diverted": 0, "dropped": 0, "wait_seconds": 0.001, "cpu": null})
}

/// Ten minutes up to [`NOW`], calm but for `change` from `from` to `to` seconds ago.
pub fn history([from, to]: [u32; 2], change: Value) -> Value {
    let second =
        |ago| with(point(NOW - f64::from(ago)), if (to..=from).contains(&ago) { change.clone() } else { json!({}) });
    (0..600).rev().map(second).collect()
}

/// A pool of four threads with ten calm minutes behind it, but for `change`. Its settings and counters are a real one's.
pub fn pool(name: &str, change: Value) -> Value {
    let builder = ThreadPool::fixed(name, 4).queue(Queue::Bounded(100)).task_names(["checkout"]);
    let real = builder.registry(&Registry::new()).build().unwrap();
    let calm = json!({"name": name, "config": real.config(), "stats": real.stats(), "findings": [], "episodes": [],
                      "history": history([0, 0], json!({})), "running": [], "queued": [], "events": [], "incidents": []});
    with(calm, change)
}

/// The counters of a task name.
pub fn task(name: &str, change: Value) -> Value {
    let tasks = pool("any", json!({}))["stats"]["tasks"].take();
    with(with(tasks[0].clone(), json!({"name": name, "accepted": 1})), change)
}

pub fn finding(code: &str, summary: &str) -> Value {
    json!({"code": code, "summary": summary, "evidence": ["the queue holds 100 of 100"], "advice": "Add threads.",
           "culprits": [{"name": "checkout", "call_site": "src/shop/orders.rs:7:9", "running": 4, "queued": 100}],
           "suggested_threads": 12, "stacks": []})
}

pub fn frame(function: Option<&str>, origin: &str) -> Value {
    json!({"function": function, "aliases": [], "file": null, "line": null, "origin": origin, "is_inlined": false,
           "module": "shop", "build_id": "ab12", "offset": 0x4d2})
}

/// Of eight workers that wait for an HTTP server.
pub fn stack() -> Value {
    let frames = [
        frame(Some("syscall"), "std"),
        frame(Some("std::sys::futex::wait"), "std"),
        frame(Some("std::thread::park"), "std"),
        frame(Some("reqwest::blocking::request::RequestBuilder::send"), "library"),
        with(frame(Some("shop::billing::charge_card"), "own"), json!({"file": "src/billing.rs", "line": 41})),
        frame(Some("glasspool::task::run::run_in_place"), "pool"),
        frame(Some("start_thread"), "std"),
    ];
    json!({"headline": "charge_card > reqwest::blocking::RequestBuilder::send", "count": 8, "is_whole": true,
           "threads": ["orders-1", "orders-2"], "frames": frames})
}

/// A surge from `from` to `to` seconds ago, in which `rejected` tasks were rejected and 3 expired.
pub fn episode(from: u32, to: Option<u32>, rejected: u32) -> Value {
    json!({"start": NOW - f64::from(from), "end": to.map(|to| NOW - f64::from(to)),
           "findings": [finding("load_surged", "Five times the orders arrive.")], "longest_wait_seconds": 2.5,
           "lost": [{"task": "checkout", "rejected": rejected, "evicted": 0, "expired": 3, "failed": 0}],
           "holders": [{"task": "checkout", "busy_seconds": 80.0, "share": 1.0}]})
}

/// A pool with something in every part of its card.
pub fn troubled(name: &str) -> Value {
    let counts = json!({"queued": 100, "held": 7, "finished": {"succeeded": 9876, "failed": 1234, "evicted": 5678, "expired": 4321},
                        "rejected": {"saturated/returned": 8765}});
    let listed =
        json!([{"name": "checkout", "call_site": "src/shop/orders.rs:7:9", "age_seconds": 0.123, "thread": null}]);
    let saturated = with(finding("saturated", "It cannot keep up."), json!({"stacks": [stack()]}));
    let findings = [finding("load_surged", "Five times the orders arrive."), saturated];
    let job = json!({"finished": {"succeeded": 5, "failed": 2}, "schedule": schedule()});
    let change = json!({"findings": findings, "episodes": [episode(300, Some(240), 500), episode(20, None, 40)],
                        "history": history([20, 0], json!({"rejected": 2, "queued": 100})), "running": listed, "queued": listed,
                        "stats": {"queued": 100, "tasks": [task("checkout", counts), task("sync", job)]}});
    pool(name, change)
}

/// Of a job whose last run succeeded.
pub fn schedule() -> Value {
    json!({"active": 1, "missed_ticks": 0, "period_seconds": 3600.0, "start": NOW - 9000.0, "last_success": NOW - 1.0})
}
