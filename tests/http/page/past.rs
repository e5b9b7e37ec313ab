//! What the page shows of the time before it was opened.

use serde_json::json;

use super::canned::{Canned, NOW, episode, finding, history, pool, with};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn opened_after_an_overload_it_has_ten_minutes_of_charts_and_says_what_went_wrong() {
    let past =
        json!({"episodes": [episode(150, Some(30), 500)], "history": history([150, 30], json!({"rejected": 4}))});
    let Canned { browser, .. } = &Canned::show([pool("calm", json!({})), pool("orders", past)]);

    browser.expect("texts('.chip > *')", json!(["orders", "Recovered", "calm", "Healthy"]));
    let time = "15 Jun 2025, 17:04:10 to 15 Jun 2025, 17:06:10 CEST, for 2 min, ended 30 s ago";
    browser.expect(
        "texts('main > :first-child .entry > *')",
        json!([
            "Ended",
            "orders",
            "Load surged",
            "503 tasks lost · waits up to 2.5 s",
            time,
            "Five times the orders arrive."
        ]),
    );
    let extent = "((box) => [box.x, box.x + box.width].map(Math.round))";
    browser.expect(&format!("{extent}(all('.line.blue')[0].getBBox())"), json!([0, 100]));
    browser.expect(&format!("all('.band').map((band) => {extent}(band.getBBox()))"), json!(vec![[75, 95]; 5]));
    browser.expect("all('.line.red')[0].getBBox().height", json!(100));
    browser.expect("texts('.axis span').slice(0, 3)", json!(["16:56:41", "17:01:40", "17:06:40"]));
    assert_eq!(browser.console(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn each_episode_has_its_own_counts_and_its_own_incident() {
    let base = pool("orders", json!({"stats": {"rejected": 9999}}));
    let incident = json!({"time": NOW - 59.0, "task": "checkout", "reason": "saturated", "config": base["config"],
                          "stats": base["stats"], "running": [], "queued": [], "events": []});
    let past = json!({"episodes": [episode(300, Some(240), 500), episode(60, Some(30), 40)], "incidents": [incident]});
    let page = Canned::show([with(base, past)]);
    let browser = &page.browser;

    browser.click(".episode:nth-of-type(2) > summary");
    browser.click(".episode > summary");
    browser.click(".incident > summary");
    browser.expect("texts('.losses td')", json!(["checkout", "40", "0", "3", "0", "checkout", "500", "0", "3", "0"]));
    browser.expect(
        "texts('.episode .finding h3, .holders').slice(0, 2)",
        json!(["Workers were held by checkout 100%", "Five times the orders arrive."]),
    );
    browser.expect("all('.episode').map((node) => node.querySelectorAll('.incident').length)", json!([1, 0]));
    // The service's clocks do not keep exact step.
    page.update(|service| service.pools[0]["episodes"][1]["start"] = json!(NOW - 60.06));
    assert_eq!(
        browser.eval("[all('.episode[open]').length, document.body.textContent.includes('9,999')]"),
        json!([2, false])
    );
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_short_episode_opens_on_charts_of_its_own_and_keeps_them_past_ten_minutes() {
    let mut seconds = history([544, 540], json!({"rejected": 4, "wait_seconds": 1.0}));
    seconds[57]["wait_seconds"] = json!(2.5);
    let page = Canned::show([pool("orders", json!({"episodes": [episode(545, Some(540), 20)], "history": seconds}))]);
    let browser = &page.browser;
    browser.click(".episode > summary");
    let widths = "all('.chart:first-child .band').map((band) => Math.round(band.getBBox().width))";
    browser.expect(widths, json!([1, 14]));
    let own = "texts('.episode :is(.moment b, .chart:last-child :is(figcaption b, .axis span))')";
    let expected = json!(["At its worst, 15 Jun 2025, 16:57:38 CEST", "2.5 s", "16:57:20", "16:57:37", "16:57:55"]);
    browser.expect(own, expected.clone());

    page.update(|service| service.advance(100, json!({})));
    browser.expect(widths, json!([14]));
    assert_eq!(browser.eval(own), expected);
    browser.click(".episode .plot");
    browser.expect("texts('.moment b').map((moment) => moment.slice(0, 5))", json!(["Now", "At 15"]));
    assert_eq!(browser.console(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_pool_that_recovers_does_not_lose_work_on_the_way_and_ends_up_well() {
    let losing = json!({"findings": [finding("load_surged", "More.")], "episodes": [episode(20, None, 40)],
                        "history": history([20, 0], json!({"rejected": 2, "failed": 1}))});
    let page = Canned::show([pool("orders", losing)]);
    let state = || page.browser.eval("((badge) => [badge.textContent, badge.classList[1]])(all('.pool .badge')[0])");

    page.update(|service| (service.pools[0]["findings"] = json!([]), service.advance(1, json!({"rejected": 1}))).1);
    assert_eq!(state(), json!(["Recovering", "warn"]));
    page.update(|service| service.advance(1, json!({"rejected": 1})));
    assert_eq!(state(), json!(["Losing work", "bad"]), "it has lost more since its finding ended");
    page.update(|service| (service.pools[0]["episodes"][0]["end"] = json!(NOW + 2.0), service.advance(1, json!({}))).1);
    assert_eq!(state(), json!(["Recovered", "good"]));
    assert_eq!(page.browser.eval("[all('.pool.is-good').length, document.title]"), json!([1, "Pools on web-1"]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn history_is_asked_for_once_for_each_open_card_and_again_after_a_gap() {
    let calm = pool("any", json!({"history": history([0, 0], json!({})).as_array().unwrap()[590..]}));
    let mut pools: Vec<_> =
        (0..200).map(|number| with(calm.clone(), json!({"name": format!("pool {number:03}")}))).collect();
    pools[150]["episodes"] = json!([episode(60, Some(30), 1)]);
    let page = Canned::show(pools);
    let (browser, asked) = (&page.browser, || page.service(|service| service.histories_sent.clone()));

    page.update(|service| service.advance(2, json!({})));
    assert_eq!(browser.eval("[all('.pool').length, texts('.pool[open] h2')]"), json!([200, ["pool 150"]]));
    assert_eq!(asked(), ["pool 150"]);
    page.update(|service| service.advance(20, json!({})));
    browser.expect(
        "all('.line.blue')[0].getAttribute('d').match(/[ML]/g).join('')",
        json!(format!("M{}", "L".repeat(31))),
    );
    assert_eq!(asked(), ["pool 150"; 2]);

    browser.click("nav input");
    browser.press("L 07");
    browser.expect("[all('.pool').length, all('.chip').length, document.activeElement.value]", json!([10, 10, "L 07"]));
}
