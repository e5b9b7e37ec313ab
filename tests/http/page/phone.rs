//! A screen of 390 px.

use serde_json::{Value, json};

use super::canned::{Canned, NOW, history, pool, process, troubled};
use crate::browser::keys::TAB;

fn on_a_phone(pools: impl IntoIterator<Item = Value>) -> Canned {
    let page = Canned::show(pools);
    page.browser.become_phone(390);
    page
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn nothing_is_cut_off_even_with_long_names() {
    let long = "w".repeat(128);
    let mut pools = [troubled(&long), troubled("short")];
    pools[0]["stats"]["tasks"][0]["name"] = json!(long);
    let page = Canned::show(pools);
    page.update(|service| {
        service.rest["process"] = json!({"id": "second", "host": long, "pid": 1, "start": NOW});
        service.rest["record"] = json!({"folder": long, "fault": {"since": NOW, "message": long}, "notes": []});
    });
    let browser = &page.browser;
    browser.click(".episode > summary");
    browser.click(".process > summary");
    for width in [390, 320] {
        browser.become_phone(width);
        let is_cut = "(node) => node.scrollWidth > node.clientWidth + 1";
        browser.expect(
            &format!("all('.scroller, figcaption, .chips').filter({is_cut}).map((node) => node.textContent)"),
            json!([]),
        );
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_link_to_an_episode_lands_on_a_line_that_names_its_pool() {
    let page = on_a_phone([troubled("orders")]);
    page.open("#pool=orders&episode=1749999700");
    let names = "all('.pool > summary .name, .episode[open] > summary .name').map((name) => [name.textContent, isInView(name)])";
    page.browser.expect(names, json!([["orders", false], ["orders", true]]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn each_chart_says_that_it_shows_a_past_second_until_a_tap_goes_back() {
    let Canned { browser, .. } =
        &on_a_phone([pool("a", json!({"history": history([590, 10], json!({"queued": 42}))}))]);
    let reading = "[all('.chart time').length, texts('figcaption b')[1]]";
    browser.expect("all('.charts')[0].getAttribute('aria-valuemin')", json!("-599"));
    browser.tap(".plot");
    browser.expect(reading, json!([5, "42"]));
    browser.tap(".back");
    browser.expect(reading, json!([0, "0"]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_header_full_of_notices_never_covers_the_focus() {
    let page = on_a_phone([troubled("a"), troubled("b")]);
    let browser = &page.browser;
    let is_clear =
        "document.activeElement.getBoundingClientRect().top >= all('#top')[0].getBoundingClientRect().bottom";
    let just_under_the_header =
        format!("((last) => [last.focus(), last.scrollIntoView(), {is_clear}][2])(all('.episode > summary').at(-1))");
    browser.expect(&just_under_the_header, json!(true));
    page.update(|service| service.rest["process"] = process("second", NOW));
    assert_eq!(browser.eval(is_clear), true, "a notice has appeared over it");

    browser.eval("all('#pause')[0].click()");
    browser.expect("all('.notice').length", json!(2));
    for _ in 0..10 {
        browser.press_with_shift(TAB);
        browser.expect(is_clear, json!(true));
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_long_call_site_keeps_its_line_number() {
    let site = "src/reconciliation/quarterly_statements.rs:1207:31";
    let running = json!([{"name": "checkout", "call_site": site, "age_seconds": 0.1, "thread": null}]);
    let Canned { browser, .. } = &on_a_phone([pool("a", json!({"running": running}))]);
    let is_shown = "(part) => {
        const [cell, range] = [all('td.site')[0], new Range()];
        const text = cell.querySelector('code').firstChild;
        range.setStart(text, text.data.indexOf(part));
        range.setEnd(text, text.data.indexOf(part) + part.length);
        const [box, frame] = [range, cell].map((each) => each.getBoundingClientRect());
        return box.left >= frame.left && box.right <= frame.right;
    }";
    browser.expect(&format!("['reconciliation', '.rs:1207:31'].map({is_shown})"), json!([false, true]));
}
