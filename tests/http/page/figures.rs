//! One fact has one value, and no figure claims more than is known.

use serde_json::json;

use super::canned::{Canned, NOW, episode, finding, history, pool, schedule, task};

const THREADS: &str = "texts('.chart:first-child :is(figcaption > :not(h3), .limit:is(li))')";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_maximum_out_of_reach_and_an_adaptive_size_are_called_that() {
    let never_grows = json!({"config": {"core_threads": 2, "max_threads": 8, "queue": "unbounded", "queue_timeout": "1m", "run_timeout": "5s"},
                             "stats": {"max_threads": 2, "active_threads": 2}});
    let page = Canned::show([pool("reports", never_grows)]);
    let browser = &page.browser;
    browser.expect(THREADS, json!(["2", "of 2 busy", "limit 2 (max_threads 8 cannot be reached)"]));
    let settings = "2 to 8 threads, of which it can reach 2 · unbounded queue · queue timeout 1m · run timeout 5s";
    browser.expect("texts('.settings')", json!([settings]));

    let adaptive = json!({"config": {"max_threads": 64}, "stats": {"max_threads": 64, "effective_threads": 9, "active_threads": 7}});
    page.service(|service| service.pools = vec![pool("reports", adaptive)]);
    browser.expect(THREADS, json!(["7", "of 9 busy", "effective size 9"]));
    browser.expect("texts('.settings')[0].split(' · ')[0]", json!("4 to 64 threads, adaptive: 9 now"));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn no_wait_or_quantile_is_above_the_longest_seen() {
    // Every run took 51 s, in the bucket that ends at 100 s.
    let buckets: Vec<_> =
        glasspool::BUCKETS.iter().map(|&bound| if bound < 51.0 { 0 } else { 10 }).chain([10]).collect();
    let runs = json!({"count": 10, "sum_seconds": 510.0, "buckets": buckets});
    let change = json!({"stats": {"wait_time": runs, "tasks": [task("render", json!({"run_time": runs}))]},
                        "history": history([2, 2], json!({"wait_seconds": 51.0}))});
    let Canned { browser, .. } = &Canned::show([pool("reports", change)]);
    browser.expect("texts('.chart:last-child figcaption > *')", json!(["Wait for a worker", "51 s", "longest"]));
    browser.expect("texts('.names td').slice(-2)", json!(["51 s", "over 50 s"]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_folded_event_has_its_first_details_beside_its_first_time() {
    let event = json!({"line": "worker a-1 started", "count": 3, "last_time": NOW, "event": {"time": NOW - 30.0}});
    let Canned { browser, .. } = &Canned::show([pool("a", json!({"events": [event]}))]);
    browser.expect(
        "texts('.events td')",
        json!(["15 Jun 2025, 17:06:10", "worker a-1 started first of 3, last at 15 Jun 2025, 17:06:40"]),
    );
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn tasks_that_expire_or_are_evicted_are_lost_and_those_that_the_submitter_ran_are_not() {
    let tasks = [
        task("a", json!({"finished": {"expired": 70, "evicted": 20}})),
        task("b", json!({"rejected": {"saturated/discarded": 5, "saturated/caller_ran": 300}})),
    ];
    let losing = json!({"stats": {"tasks": tasks}, "history": history([9, 0], json!({"dropped": 15}))});
    let page = Canned::show([pool("orders", losing)]);
    let (browser, headline) = (&page.browser, "texts('.pool > summary .badge, .chart:nth-child(4) figcaption > *')");
    browser.expect(headline, json!(["Losing work", "Lost work", "15/s", "60% of tasks"]));
    let columns = "['Lost', 'Rejected', 'Evicted', 'Expired'].map((way) => texts(`.names [data-label=${way}]`).join())";
    browser.expect(columns, json!(["90,5,95", "0,5,5", "20,0,20", "70,0,70"]));

    page.service(|service| service.advance(5, json!({"diverted": 15})));
    browser.expect(headline, json!(["Healthy", "Lost work", "0/s", ""]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_job_that_fails_now_and_then_is_not_called_healthy() {
    let job = |name, succeeded| {
        task(name, json!({"finished": {"succeeded": succeeded, "failed": 2}, "schedule": schedule()}))
    };
    let Canned { browser, .. } =
        &Canned::show([pool("jobs", json!({"stats": {"tasks": [job("sync", 5), job("old", 5000)]}}))]);
    browser.expect("texts('.pool .badge')", json!(["Some runs fail", "Failed 2 of 7 runs", "Healthy"]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_pools_state_respects_its_settings_and_tells_held_tasks_from_a_full_pool() {
    let waiting =
        |config, held| json!({"config": config, "stats": {"queued": 9, "held": held, "oldest_queued_seconds": 1.2}});
    let Canned { browser, .. } = &Canned::show([
        pool("held", waiting(json!({"limit_running": {"export": 1}}), 9)),
        pool("late", waiting(json!({"wait_target": "1s 100ms"}), 0)),
        pool("ending", json!({"stats": {"state": "shutdown", "active_threads": 1, "queued": 2}})),
        pool("patient", waiting(json!({"wait_target": "1s 500ms"}), 0)),
        pool("batch", waiting(json!({"expect_backlog": true}), 0)),
    ]);
    browser.expect(
        "texts('.chip span')",
        json!(["Held by a limit or key", "Queueing", "Shutting down", "Healthy", "Healthy"]),
    );
    browser
        .expect("texts('.legend li').filter((entry) => entry.includes('held'))", json!(["held by a limit or key 9"]));
    browser.expect("texts('.chart:last-child figcaption b').slice(0, 2)", json!(["1 ms", "1.2 s"]));
    browser.expect("texts('.settings')[0].endsWith('export: at most 1 running')", json!(true));
    browser.expect("texts('.settings')[2].split(' · ')[0]", json!("shutting down, with 1 running and 2 queued"));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_cause_is_shown_whole_and_what_follows_from_it_is_folded() {
    let findings = [finding("stalled", "Nothing finishes."), finding("saturated", "It cannot keep up.")];
    let Canned { browser, .. } =
        &Canned::show([pool("orders", json!({"findings": findings, "episodes": [episode(9, None, 1)]}))]);
    // The page names what holds now, though the episode began as a surge.
    browser.expect("texts('.cause, .pool > summary .badge')", json!(["Stalled", "Stalled", "Stalled"]));
    browser.expect(
        "[texts('.finding h3, .also span:not(.faint)'), all('.detail').length]",
        json!([["Nothing finishes.", "Also: It cannot keep up."], 1]),
    );
}
