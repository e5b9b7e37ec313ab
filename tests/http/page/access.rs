//! Keyboard, touch and legibility.

use serde_json::json;

use super::canned::{Canned, NOW, episode, finding, history, pool, process, troubled};
use crate::browser::keys::{ENTER, ESCAPE, HOME, LEFT, PAGE_UP, TAB};

const FOCUSED_POOL: &str = "document.activeElement.closest('.pool')?.querySelector('h2').textContent ?? null";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_chip_moves_the_focus_and_updates_neither_drop_it_nor_shift_the_page() {
    let page = Canned::show(["a", "b", "c", "d"].map(|name| pool(name, json!({}))));
    let browser = &page.browser;
    browser.press(&[TAB, TAB, TAB, ENTER].concat());
    browser.expect(FOCUSED_POOL, json!("b"));
    browser.press(TAB);
    let place = "document.activeElement.getBoundingClientRect().top";
    let before = browser.eval(place).as_f64().unwrap();

    // The card moves up past another, and gains a finding above the charts that have the focus.
    page.update(|service| service.pools[1] = troubled("b"));
    page.update(|service| {
        service.pools[3] =
            pool("d", json!({"findings": [finding("stalled", "Stalled.")], "episodes": [episode(5, None, 1)]}));
    });
    assert_eq!(browser.eval("texts('.pool h2')"), json!(["d", "b", "a", "c"]));
    assert_eq!(browser.eval(&format!("[{FOCUSED_POOL}, document.activeElement.className]")), json!(["b", "charts"]));
    assert!((browser.eval(place).as_f64().unwrap() - before).abs() < 3.0);

    // With nothing focused, what is at the top of the window stays there.
    browser.eval("[document.activeElement.blur(), scrollBy(0, all('.names')[0].getBoundingClientRect().top - 60)]");
    let top = "all('.names')[0].getBoundingClientRect().top";
    let before = browser.eval(top).as_f64().unwrap();
    page.update(|service| service.pools[1]["findings"] = json!([]));
    assert!((browser.eval(top).as_f64().unwrap() - before).abs() < 2.0);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn when_a_finding_ends_the_focus_goes_from_it_to_its_pool() {
    let page = Canned::show([troubled("a")]);
    page.browser.click(".finding .copy");
    page.service(|service| service.pools[0]["findings"] = json!([]));
    page.browser.expect(&format!("[{FOCUSED_POOL}, document.activeElement.nodeName]"), json!(["a", "SUMMARY"]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn past_values_can_be_read_with_keys_and_by_touch() {
    let page = Canned::show([pool("a", json!({"history": history([539, 290], json!({"queued": 42}))}))]);
    let (browser, reading) = (&page.browser, "texts('.moment b, .chart:nth-child(2) figcaption b')");
    browser.expect("all('.charts')[0].getAttribute('aria-valuemin')", json!("-599"));
    browser.press(&[TAB, TAB, TAB, LEFT, LEFT].concat());
    browser.expect(reading, json!(["At 15 Jun 2025, 17:06:39 CEST", "0"]));
    browser.press(&[HOME, PAGE_UP].concat());
    browser.expect(reading, json!(["At 15 Jun 2025, 16:57:41 CEST", "42"]));
    browser.expect(
        "document.activeElement.getAttribute('aria-valuetext').includes('Queue 42 of 100 queued')",
        json!(true),
    );
    browser.press(ESCAPE);
    browser.expect(reading, json!(["Now", "0"]));

    browser.tap(".plot");
    page.update(|_| ());
    assert_eq!(browser.eval(reading)[1], "42");
}

/// The text that is under 12 px, or has a contrast under 4.5:1 as WCAG 2 defines it, and how much text there is.
const ILLEGIBLE: &str = "(() => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const luminance = (colours) => {
        for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const linear = (value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
        const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const layers = (node) => node ? [...layers(node.parentElement), getComputedStyle(node).backgroundColor] : [];
    const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
    const shown = all('#top *, main *').filter(hasText);
    const illegible = shown.filter((node) => {
        const style = getComputedStyle(node);
        const ratio = luminance(layers(node)) / luminance([style.color]);
        return Math.max(ratio, 1 / ratio) < 4.5 || parseFloat(style.fontSize) < 12;
    });
    return [illegible.map((node) => node.outerHTML), shown.length > 200];
})()";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn text_is_legible_in_both_colour_schemes() {
    let page = Canned::show([troubled("a"), pool("b", json!({}))]);
    let browser = &page.browser;
    page.update(|service| {
        service.rest["process"] = process("second", NOW);
        service.pools[0]["is_changeable"] = json!(true);
    });
    browser.click(".episode > summary");
    browser.click("#pause");
    for (scheme, is_light) in [("dark", false), ("light", true)] {
        browser.emulate("setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}));
        browser.expect(
            r"getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)[0] > 127",
            json!(is_light),
        );
        assert_eq!(browser.eval(ILLEGIBLE), json!([[], true]), "{scheme}");
    }
}
