//! Telling someone else.

use serde_json::json;

use super::canned::{Canned, pool, troubled};

const FOCUSED_FOLD: &str =
    "((node) => [node.parentNode.dataset.key, node.parentNode.open, isInView(node)])(document.activeElement)";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_address_opens_on_its_pool_or_episode_or_says_that_it_is_gone() {
    let page = Canned::show([troubled("a"), troubled("b&c #1"), pool("calm", json!({}))]);
    let browser = &page.browser;
    page.open("#pool=calm");
    browser.expect(FOCUSED_FOLD, json!([r#"["pool","calm"]"#, true, true]));

    browser.click(".more > summary");
    let link = browser.eval("all('.more .entry')[0].hash");
    page.open(link.as_str().unwrap());
    browser.expect(FOCUSED_FOLD, json!([r#"["episode","b&c #1","1749999700.0"]"#, true, true]));

    page.open("#pool=a&episode=12");
    browser.expect("texts('#missing')[0].startsWith('That episode is no longer available.')", json!(true));
    page.open("#pool=%3Cb%3Elate");
    browser.expect("texts('#missing b')", json!(["There is no pool named “<b>late” here."]));
    page.service(|service| service.pools.push(pool("<b>late", json!({}))));
    browser.expect(&format!("[texts('#missing'), {FOCUSED_FOLD}[0]]"), json!([[], r#"["pool","<b>late"]"#]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_finding_and_an_episode_are_copied_with_their_pool_host_time_and_a_link_to_the_episode() {
    let Canned { browser, host, .. } = &Canned::show([troubled("orders")]);
    let (host, surge) = (
        host.address,
        "load_surged: Five times the orders arrive.\n  - the queue holds 100 of 100\n  \
                                        look at: \"checkout\" from src/shop/orders.rs:7:9\n  advice: Add threads.",
    );
    browser.click(".finding .copy");
    let text = browser.clipboard();
    assert!(
        text.starts_with(&format!("Pool \"orders\" on web-1, 2025-06-15 15:06:40 UTC\n{surge}\nsaturated: ")),
        "{text}"
    );
    assert!(text.ends_with(&format!("\nhttp://{host}/pools#pool=orders&episode=1749999980.0")), "{text}");

    browser.click(".episode:nth-of-type(2) > summary");
    browser.click(".episode .copy");
    let expected = format!(
        "Pool \"orders\" on web-1, from 2025-06-15 15:01:40 UTC to 2025-06-15 15:02:40 UTC\n\
         503 tasks lost · waits up to 2.5 s\n  \"checkout\": 500 rejected, 3 expired\nworkers held by: checkout 100%\n\
         {surge}\nhttp://{host}/pools#pool=orders&episode=1749999700.0"
    );
    assert_eq!(browser.clipboard(), expected);
    browser.expect("texts('#time')", json!(["15 Jun 2025, 17:06:40 CEST"]));
}
