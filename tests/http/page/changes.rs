//! Trying a suggested size, and undoing it.

use axum::Router;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use glasspool::{Queue, Registry, ThreadPool, http::Routes};
use serde_json::{Value, json};

use super::canned::{Canned, NOW, finding, pool, with};
use super::overload::Overload;
use crate::browser::Browser;
use crate::browser::keys::{ENTER, ESCAPE};
use crate::client::Host;
use crate::service::TOKEN;

const OFFER: &str = ".body > .finding > .detail .offer button";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_real_pool_takes_the_suggested_size_with_the_token_and_gives_it_back() {
    let (registry, browser) = (Registry::new(), Browser::start());
    let pool = ThreadPool::fixed("a/b <i>", 2).queue(Queue::Bounded(10)).registry(&registry).build().unwrap();
    let size = || (pool.config().core_threads, pool.config().max_threads);
    let host = Host::serve(Router::new().nest("/ops", Routes::new(&registry).token(TOKEN).allow_changes().router()));
    let _overload = Overload::start(pool.clone(), None);
    browser.open(format!("http://{}/ops/pools/", host.address));

    browser.click(OFFER);
    browser.expect("texts('dialog[open] h2')", json!(["Change a/b <i>"]));
    browser.press(&["guess", ENTER].concat());
    browser.expect("texts('dialog[open] .bad')", json!(["That token is not valid."]));
    browser.press(ESCAPE);
    browser.expect(&format!("all('{OFFER}').map((button) => button.ariaDisabled)"), json!([null]));
    assert_eq!(size(), (2, 2));

    browser.click(OFFER);
    browser.expect("all('dialog[open]').length", json!(1));
    let asked = browser.eval("texts('dialog code')");
    browser.press(&[TOKEN, ENTER].concat());
    browser.expect("texts('.changes code')", asked.clone());
    let (core, max) = size();
    assert_eq!(asked, json!([format!("core_threads 2 → {core}, max_threads 2 → {max}")]));
    assert!(core == max && max > 2, "{asked}");
    browser.expect("texts('.changes .time')[0].includes(' from 127.0.0.1:')", json!(true));

    browser.click(".changes button:not([aria-disabled])");
    browser.expect("[all('.changes li').length, texts('.changes button, dialog[open]')]", json!([2, []]));
    assert_eq!(size(), (2, 2));
}

fn changeable(name: &str, change: Value) -> Value {
    pool(name, with(json!({"is_changeable": true, "findings": [finding("saturated", "Full.")]}), change))
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_offer_sets_what_the_pool_needs_to_reach_the_size_and_only_from_live_figures() {
    let Canned { browser, .. } = &Canned::show([
        changeable("fixed", json!({})),
        changeable("never grows", json!({"config": {"max_threads": 64}})),
        changeable("grows early", json!({"config": {"growth": "before_queueing"}})),
        changeable("big enough", json!({"config": {"core_threads": 12, "max_threads": 12}})),
        changeable("not allowed", json!({"is_changeable": false})),
    ]);
    browser.expect(
        "all('.offer > *').map((offer) => offer.title || offer.textContent)",
        json!([
            "core_threads 4 → 12, max_threads 4 → 12",
            "core_threads 4 → 12",
            "max_threads 4 → 12",
            "Try 12 threads"
        ]),
    );
    browser.click("#pause");
    browser.expect("all('.offer button').map((button) => button.ariaDisabled)", json!(["true", "true", "true"]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_refusal_is_quoted_and_a_lost_answer_is_not_called_a_refusal() {
    let page = Canned::show([changeable("orders", json!({}))]);
    page.service(|service| {
        service.change_fault = Some(|| (StatusCode::CONFLICT, "it is <b>shut down").into_response())
    });
    page.browser.click(OFFER);
    page.browser.expect("texts('.refusal')", json!(["Nothing was changed: it is <b>shut down"]));
    page.service(|service| service.change_fault = Some(|| (StatusCode::GATEWAY_TIMEOUT, "late").into_response()));
    page.browser.click(OFFER);
    let unsure = "The answer had status 504. If the change was made, it will be listed here.";
    page.browser.expect("texts('.refusal')", json!([unsure]));
    assert_eq!(page.service(|service| service.changes_asked.clone()), ["/pools/orders/config?process=first"; 2]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn undo_goes_back_a_change_at_a_time_and_never_over_a_later_setting() {
    let change = |at: f64, old: Value, new: Value| {
        json!({"time": NOW + at, "pool": "orders", "peer": null, "forwarded_for": null,
               "settings": [{"key": "limit_running.a.b", "old": old, "new": new}]})
    };
    let page = Canned::show([changeable("orders", json!({"config": {"limit_running": {"a.b": 2}}}))]);
    let changes =
        [change(-3.0, json!(null), json!(2)), change(-2.0, json!(2), json!(3)), change(-1.0, json!(3), json!(2))];
    page.service(|service| service.rest["changes"] = json!(changes));
    let undo = "all('.changes button').map((button) => button.title)";
    page.browser.expect(undo, json!(["limit_running.a.b 2 → none"]));
    // The service itself sets it, as when it reloads its file.
    page.service(|service| service.pools[0]["config"]["limit_running"]["a.b"] = json!(7));
    page.browser.expect(undo, json!([]));
}
