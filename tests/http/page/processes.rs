//! Another process takes over the address.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::canned::{Canned, NOW, Service, episode, history, point, pool, process, troubled, with};
use crate::browser::Browser;
use crate::client::ANY_PORT;
use crate::service::{self, await_record, take_over_in_child};

const LATELY: &str = "texts('.entry > :is(.badge, .name, .cost)')";
const POINTS_DRAWN: &str = "all('.pool .line.blue')[0].getAttribute('d').match(/[ML]/g).length";

/// Two seconds pass, and a new process has had `orders` for one of them. Its counters are no lower than the old one's.
fn restart(service: &mut Service, id: &str) {
    service.time += 2.0;
    service.rest["process"] = process(id, service.time - 1.0);
    service.pools = vec![pool("orders", json!({"history": [point(service.time)]}))];
}

/// As the record has it, of the process that a canned page begins with.
fn recorded(pool: &str, episode: Value, last_seen: f64) -> Value {
    let first = process("first", NOW - 7500.0);
    with(episode, json!({"id": pool, "pool": pool, "kind": "pool", "process": first, "last_seen": last_seen}))
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_restart_is_told_until_dismissed_and_the_episodes_stay_but_not_the_lines() {
    let page = Canned::show([troubled("orders")]);
    let browser = &page.browser;
    browser.expect("texts('#summary')", json!(["web-1 · up 2 h · 1 pool · 1 needs attention"]));
    browser.expect(POINTS_DRAWN, json!(600));

    page.update(|service| restart(service, "second"));
    let notice = "texts('#restart > span')";
    let told = "The service restarted at 15 Jun 2025, 17:06:41 CEST. Before that: orders · Load surged";
    assert_eq!(browser.eval(notice), json!([told]));
    assert_eq!(browser.eval("texts('#summary, .pool .badge')"), json!(["web-1 · up 1 s · 1 pool", "Healthy"]));
    assert_eq!(browser.eval(POINTS_DRAWN), 1);

    page.update(|service| restart(service, "third"));
    let told = "The service restarted 2 times, last at 15 Jun 2025, 17:06:43 CEST. Before that: orders · Load surged";
    assert_eq!(browser.eval(notice), json!([told]));
    browser.click("#restart a");
    browser.expect(
        "texts('.process .episode[open] :is(.finding h3, .chart:nth-child(2) figcaption b)')",
        json!(["Five times the orders arrive.", "100"]),
    );
    browser.click(".process .copy");
    let heading = "Pool \"orders\" on web-1 (earlier process, pid 1), from 2025-06-15 15:06:20 UTC until at least 2025-06-15 15:06:40 UTC\n";
    assert!(browser.clipboard().starts_with(heading), "{}", browser.clipboard());

    browser.click("#dismiss");
    page.update(|_| ());
    assert_eq!(browser.eval(notice), json!([]));
    assert_eq!(browser.eval("texts('.entry .badge')"), json!(["Earlier process", "Earlier process"]));
    assert_eq!(browser.console(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_episode_that_is_both_seen_and_recorded_is_listed_once_as_it_was_last_known() {
    let page = Canned::show([pool("orders", json!({"episodes": [episode(20, None, 40)]}))]);
    page.update(|service| {
        restart(service, "second");
        let episodes = [
            recorded("gone", episode(90, Some(80), 1), NOW - 75.0),
            recorded("orders", episode(20, None, 30), NOW - 1.0),
        ];
        service.rest["earlier"]["episodes"] = json!(episodes);
        service.recorded_history = history([90, 80], json!({"queued": 77}));
    });
    let line = |name, lost| ["Earlier process".to_owned(), name, format!("{lost} tasks lost · waits up to 2.5 s")];
    assert_eq!(page.browser.eval(LATELY), json!([line("orders".to_owned(), 43), line("gone".to_owned(), 4)].concat()));

    // A link from before the restart, to a pool that the new process lacks.
    page.open("#pool=gone&episode=1749999910.0");
    let opened = "texts('.notice, .episode[open] :is(summary .name, .chart:nth-child(2) figcaption b)')";
    page.browser.expect(opened, json!(["gone", "77"]));
    assert_eq!(page.browser.console(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn replicas_behind_one_address_are_not_a_restart_and_are_never_joined() {
    let page = Canned::show([pool("orders", json!({"episodes": [episode(20, None, 40)]}))]);
    let browser = &page.browser;
    let (first, replica) = (page.service(|service| service.pools.clone()), process("replica", NOW - 9000.0));
    page.update(|service| {
        service.histories_from = Some(service.rest["process"].take());
        (service.rest["process"], service.pools) = (replica, vec![pool("orders", json!({}))]);
    });
    assert_eq!(
        browser.eval("texts('#restart b, .entry .badge')"),
        json!(["A different process is answering.", "Another process"])
    );
    assert_eq!(browser.eval(POINTS_DRAWN), 5, "the history that came from the first process was not used");

    browser.click("#dismiss");
    page.update(|service| (service.rest["process"], service.pools) = (service.histories_from.take().unwrap(), first));
    assert_eq!(browser.eval("texts('#restart b, .entry .badge')"), json!(["Ongoing"]));
    browser.expect(POINTS_DRAWN, json!(600));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn it_says_whether_episodes_are_recorded_and_what_is_wrong_with_the_record() {
    let page = Canned::show([pool("orders", json!({}))]);
    let browser = &page.browser;
    browser.expect(
        "texts('footer')",
        json!(["Episodes are lost when this process exits. Registry::record_to keeps them."]),
    );
    let fault = json!({"since": NOW - 40.0, "message": "cannot write: No space left on device"});
    page.service(|service| {
        service.rest["record"] = json!({"folder": "/data", "fault": fault, "notes": ["<i>.txt is not ours"]})
    });
    browser.click("footer summary");
    let told = "Nothing has been recorded since 15 Jun 2025, 17:06:00 CEST: cannot write: No space left on device";
    browser.expect(
        "texts('.notice, footer :is(p, li)')",
        json!([told, "Episodes are recorded in /data.", "<i>.txt is not ours"]),
    );
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_real_process_is_killed_while_stuck_and_its_successor_shows_why() {
    take_over_in_child();
    let (browser, folder) = (Browser::start(), TempDir::new().unwrap());
    let first = service::Service::start(ANY_PORT, folder.path(), true);
    let address = first.address.to_string();
    browser.open(format!("http://{address}/pools"));
    browser.expect("texts('.entry :is(.badge, .cause)')", json!(["Ongoing", "Stuck task"]));
    browser.click(".finding .copy");
    let link = browser.clipboard().lines().last().unwrap().to_owned();
    // Each point has this key, so the record then has some of the history too.
    ["stuck_task", "\"wait_seconds\""].into_iter().for_each(|text| await_record(folder.path(), text));

    drop(first);
    let _second = service::Service::start(&address, folder.path(), false);
    let state = "texts('#connection, #restart a, .entry :is(.badge, .cause), .pool > summary .badge')";
    browser.expect(state, json!(["Live", "orders · Stuck task", "Earlier process", "Stuck task", "Healthy"]));
    browser.expect("texts('#restart b')[0].startsWith('The service restarted at ')", json!(true));

    // A page that never saw the first process has all this from the record.
    browser.open("about:blank".into());
    browser.open(link);
    browser.expect(state, json!(["Live", "Earlier process", "Stuck task", "Healthy"]));
    browser.expect("texts('.process .episode[open] .finding h3')[0]?.includes('charge') ?? false", json!(true));
    browser.expect("all('.process .chart').length", json!(5));
}
