//! Watched executors, which have the same cards, episodes and links as pools.

use glasspool::{Registry, ThreadPool, http, watch};
use serde_json::json;

use crate::browser::Browser;
use crate::client::Host;
use crate::support::Gate;

#[inline(never)]
fn charge_card(gate: &Gate) {
    std::hint::black_box(gate).pass();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
#[cfg(feature = "tokio")]
fn a_blocked_runtime_comes_first_and_is_kept_apart_from_its_namesakes() {
    let (registry, gate, browser) = (Registry::new(), Gate::default(), Browser::start());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let _pool = ThreadPool::single("main").registry(&registry).build().unwrap();
    watch::builder("main").registry(&registry).tokio(runtime.handle()).unwrap();
    let host = Host::serve(http::router(&registry));
    browser.open(format!("http://{}/pools", host.address));
    browser.expect("texts('.chip b')", json!(["main", "main tokio runtime", "main blocking pool"]));

    let held = gate.clone();
    runtime.spawn(async move { charge_card(&held) });
    browser.expect("texts('.chip')", json!(["main tokio runtimeBlocked", "mainHealthy", "main blocking poolHealthy"]));
    browser.expect(
        "texts('.tokio figcaption > *').slice(0, 4)",
        json!(["Blocked workers", "1", "of 2 blocked", "Delay of a ping"]),
    );
    if cfg!(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")) {
        browser.click(".stack > summary");
        browser.expect(
            "[texts('.stack li')[0].endsWith(' outer frames'), all('.stack li')[1].className]",
            json!([true, "own"]),
        );
    }
    browser.click(".finding .copy");
    let copied = browser.clipboard();
    assert!(copied.starts_with("Tokio runtime \"main\" on "), "{copied}");
    gate.open();

    browser.open("about:blank".into());
    browser.open(copied.lines().last().unwrap().into());
    browser.expect("all('.tokio .episode[open] .chart').length", json!(2));
    browser.expect("texts('.tokio > summary .badge')", json!(["Recovered"]));
    assert_eq!(browser.console(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_dashboards_link_finds_a_stalled_executor_by_the_label_pool() {
    let (registry, gate, browser) = (Registry::new(), Gate::default(), Browser::start());
    let foreign = ThreadPool::single("foreign").registry(&Registry::new()).build().unwrap();
    let held = gate.clone();
    foreign.execute(move || charge_card(&held)).unwrap();
    let watch = watch::builder("<i>images").registry(&registry).executor(move |ping| foreign.execute(ping)).unwrap();
    let host = Host::serve(http::router(&registry));
    browser.open(format!("http://{}/pools#pool=%3Ci%3Eimages", host.address));

    let state = "[texts('.notice, .card > summary :is(h2, .badge), .chart h3'), document.activeElement.nodeName]";
    browser.expect(state, json!([["<i>images executor", "Stalled", "Delay of a ping"], "SUMMARY"]));
    browser.expect("texts('.entry .cost')[0].startsWith('pings waited up to ')", json!(true));
    gate.open();
    watch.stop();
    assert_eq!(browser.console(), json!([]));
}
