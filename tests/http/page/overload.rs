//! Load shedding and tenants.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use glasspool::{Registry, ThreadPool, http};
use serde_json::json;

use super::canned::{Canned, episode, finding, pool, task, with};
use crate::browser::Browser;
use crate::client::Host;

const NAME: &str = "<img src=x onerror=alert(1)>";

/// Keeps `pool` four times as busy as two threads can be, until it is dropped.
pub struct Overload(Arc<AtomicBool>);

impl Overload {
    pub fn start(pool: ThreadPool, tenant: Option<&'static str>) -> Self {
        let is_on = Arc::new(AtomicBool::new(true));
        let overload = Self(is_on.clone());
        thread::spawn(move || {
            while is_on.load(Relaxed) {
                let task = pool.task("call");
                let task = if let Some(tenant) = tenant { task.tenant(tenant) } else { task };
                task.execute(|| thread::sleep(Duration::from_millis(160))).ok();
                thread::sleep(Duration::from_millis(20));
            }
        });
        overload
    }
}

impl Drop for Overload {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_real_flood_is_shed_and_put_down_to_its_tenant_until_it_ends() {
    let (registry, browser) = (Registry::new(), Browser::start());
    let pool = ThreadPool::fixed("orders", 2).shed_load(true).registry(&registry).build().unwrap();
    let host = Host::serve(http::router(&registry));
    browser.open(format!("http://{}/pools", host.address));
    let flood = Overload::start(pool.clone(), Some(NAME));

    browser.expect("texts('.pool > summary .badge').includes('Shedding load')", json!(true));
    browser.expect("texts('.body > .tenants td').slice(0, 2)", json!([NAME, "100%"]));
    browser.expect("texts('.running .tenant')", json!([NAME, NAME]));
    browser.expect(r#"texts('[data-label="Rejected: overloaded"]').some((count) => count !== '0')"#, json!(true));

    drop(flood);
    browser.click(".episode > summary");
    browser.expect("texts('.pool > summary .badge, .tenants td.name')", json!(["Recovered", NAME]));
    assert_eq!((browser.eval("all('img').length"), browser.console()), (json!(0), json!([])));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn shedding_shows_with_or_without_a_finding_and_what_it_refuses_is_counted_apart() {
    let refused = json!({"rejected": {"overloaded/returned": 70, "overloaded/caller_ran": 5, "deadline/returned": 2}});
    let shedding =
        json!({"config": {"shed_load": true}, "stats": {"is_shedding": true, "tasks": [task("a", refused)]}});
    let page = Canned::show([pool("orders", shedding)]);
    let (browser, badges) = (&page.browser, "texts('.pool > summary .badge')");
    browser.expect(badges, json!(["Shedding load"]));
    browser.expect("texts('.settings')[0].endsWith('sheds load at waits over 250ms')", json!(true));
    browser
        .expect(r#"texts('.names :is([data-label=Rejected], [data-label^="Rejected:"])')"#, json!(["72", "70", "2"]));
    page.service(|service| service.pools[0]["findings"] = json!([finding("saturated", "Full.")]));
    browser.expect(badges, json!(["Saturated", "Shedding load"]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_heaviest_tenants_are_named_as_text_now_and_in_an_episode() {
    let tenants = |arrived| json!({"tenants": [{"name": NAME, "arrived": arrived, "refused": 7, "share": 0.5}]});
    let running = json!([{"name": "a", "tenant": NAME, "call_site": "a.rs:1:1", "age_seconds": 0.1, "thread": null}]);
    let flood = json!({"findings": [with(finding("load_surged", "A flood."), tenants(800))], "running": running,
                       "episodes": [with(episode(20, None, 1), tenants(4000))]});
    let Canned { browser, .. } = &Canned::show([pool("orders", flood)]);
    browser.click(".episode > summary");
    browser.expect("texts('.tenants td')", json!([NAME, "50%", "800", "7", NAME, "50%", "4,000", "7"]));
    browser.expect("[texts('.running .tenant'), all('img').length]", json!([[NAME], 0]));
    browser.click(".finding .copy");
    let copied = format!("\n  tenant \"{NAME}\": 50% of the workers' time, at least 800 tasks, 7 rejected\n");
    assert!(browser.clipboard().contains(&copied), "{}", browser.clipboard());
}
