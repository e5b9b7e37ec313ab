//! Pausing, and a service that gives no data.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde_json::json;

use super::canned::{Canned, pool, troubled};

const STATUS: &str = "texts('#connection, .notice')";
const DATED: &str = "These figures are from 15 Jun 2025, 17:06:40 CEST.";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_pause_is_dated_stays_in_reach_and_leaves_no_hole() {
    let page = Canned::show([troubled("a"), troubled("b")]);
    let browser = &page.browser;
    browser.expect("all('.line.blue').map((line) => Math.round(line.getBBox().width))", json!([100, 100]));
    browser.eval("scrollTo(0, 900)");
    assert_eq!(browser.eval("[scrollY, isInView(all('#pause')[0])]"), json!([900, true]));
    browser.click("#pause");
    let frozen = browser.eval("all('main')[0].outerHTML");

    page.update(|service| service.advance(4, json!({"finished": 70})));
    page.update(|service| service.advance(4, json!({"finished": 70})));
    assert_eq!(browser.eval(STATUS), json!(["Paused", format!("Paused. {DATED} Recording continues.")]));
    assert!(browser.eval("all('main')[0].outerHTML") == frozen, "the page has changed");
    browser.click("#pause");
    browser.expect("texts('.chart:nth-child(3) figcaption b')[0]", json!("70/s"));
    assert_eq!(
        browser.eval("all('.line.blue')[0].getAttribute('d').match(/[ML]/g).join('')"),
        format!("M{}", "L".repeat(599))
    );
    assert_eq!(page.service(|service| service.histories_sent.len()), 2, "the pause was recorded, not fetched");

    page.service(|service| service.fault = Some(|| StatusCode::BAD_GATEWAY.into_response()));
    browser.expect("texts('#outage')[0]?.endsWith('Retrying.') ?? false", json!(true));
    browser.click("#pause");
    browser.expect("texts('#outage')", json!(["The service answered with status 502. "]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_hung_service_stops_being_live_while_the_request_is_still_open() {
    let page = Canned::show([pool("a", json!({}))]);
    // Recorded as they come, since a test on a busy machine could miss one.
    page.browser.eval(
        "new MutationObserver(() => (window.first ??= texts('#connection, .notice'))) \
         .observe(all('#notices')[0], {childList: true})",
    );
    page.service(|service| service.is_hung = true);
    page.browser.expect("window.first ?? null", json!(["Waiting", format!("The service is slow to answer. {DATED}")]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_login_page_is_not_taken_for_a_dead_service() {
    let page = Canned::show([pool("a", json!({}))]);
    let sign_in = "Reload this page to sign in.";
    let faults: [(fn() -> Response, _, _); 4] = [
        (|| Html("<form>").into_response(), "answered with a web page, perhaps a login page", sign_in),
        (|| StatusCode::UNAUTHORIZED.into_response(), "refused access (401)", sign_in),
        // The browser gives up on a loop just as it does on another origin.
        (|| Redirect::to("/pools.json").into_response(), "redirects elsewhere, perhaps to a login page", sign_in),
        (|| "{}".into_response(), "answered with something other than the pools' data", "Retrying."),
    ];
    for (fault, words, remedy) in faults {
        page.service(|service| service.fault = Some(fault));
        page.browser.expect(STATUS, json!(["Disconnected", format!("The service {words}. {DATED} {remedy}")]));
    }
    page.service(|service| service.fault = None);
    page.browser.expect(STATUS, json!(["Live"]));
}
