//! What a real pool says of its tenants, and of the tasks that it sheds.

use std::time::Instant;

use glasspool::FindingCode::{HeldBack, LoadSurged, SaturatedBlocked};
use glasspool::{Finding, FindingCode, Queue, ThreadPool};

use crate::stage::{Clients, MS, assert_says, sized};
use crate::support::{Gate, eventually};

/// Calls `offer` every few milliseconds until a finding of that code says `words`. It does so on another thread, or the
/// queue would drain during a slow diagnosis.
#[track_caller]
fn offer_until(pool: &ThreadPool, code: FindingCode, words: &str, offer: fn(&ThreadPool)) -> Finding {
    let _client = Clients::start(1, pool, move |pool| (offer(pool), std::thread::sleep(5 * MS)).0);
    let mut found = None;
    eventually(&format!("{code} says {words:?}"), || {
        std::thread::sleep(100 * MS);
        found = pool.diagnose().into_iter().find(|finding| finding.code == code && finding.to_string().contains(words));
        found.is_some()
    });
    found.unwrap()
}

fn query() {
    std::thread::sleep(20 * MS);
}

#[test]
fn a_flood_is_put_down_to_its_tenant_whether_or_not_the_pool_sheds() {
    for sheds in [false, true] {
        let pool = sized(8, Queue::Bounded(1_000)).shed_load(sheds).build().unwrap();
        let finding = offer_until(&pool, LoadSurged, "Tenant \"acme\" asks for", |pool| {
            (0..20).for_each(|_| _ = pool.task("query").tenant("acme").execute(query));
            _ = pool.task("query").tenant(fastrand::u32(..)).execute(query);
        });
        assert_eq!((&*finding.tenants[0].name, finding.suggested_threads), ("acme", None), "{finding}");
        assert_eq!(finding.advice.contains("shed_load"), !sheds, "{finding}");
        let episode = pool.episodes().remove(0);
        assert!(episode.tenants[0].name == "acme" && episode.tenants[0].refused > 0, "{episode:#?}");
        pool.shutdown_now();
    }
}

#[test]
fn a_pool_that_sheds_says_so_and_is_not_told_to_lengthen_its_queue() {
    let pool = sized(2, Queue::Bounded(10_000)).shed_load(true).build().unwrap();
    let offer = |pool: &ThreadPool| (0..2).for_each(|_| _ = pool.execute(query));
    let finding = offer_until(&pool, SaturatedBlocked, "The pool sheds what it cannot serve in time", offer);
    assert_says(&finding, "since they would have started too late");
    assert!(
        pool.diagnose()
            .iter()
            .all(|finding| !finding.advice.contains("Bounded") && !finding.advice.contains("shed_load"))
    );
    pool.shutdown_now();
}

#[test]
fn deadlines_that_have_passed_are_lost_work_and_no_lack_of_workers() {
    let pool = sized(2, Queue::Bounded(10)).build().unwrap();
    pool.submit(|| ()).unwrap().join().unwrap();
    eventually("they have been refused for some seconds", || {
        pool.task("late").deadline(Instant::now()).execute(|| ()).unwrap_err();
        pool.execute(|| ()).unwrap();
        std::thread::sleep(10 * MS);
        assert_eq!(pool.diagnose(), []);
        pool.episodes().first().is_some_and(|episode| episode.lost[0].rejected >= 300)
    });
    assert_eq!(pool.episodes()[0].findings, []);
}

#[test]
fn tasks_behind_their_tenants_limit_are_not_said_to_wait_for_a_key() {
    let (pool, gate) = (sized(4, Queue::Unbounded).limit_running_per_tenant(1).build().unwrap(), Gate::default());
    for gate in vec![gate.clone(); 3] {
        pool.task("query").tenant("acme").execute(move || gate.pass()).unwrap();
    }
    offer_until(&pool, HeldBack, "the tenant \"acme\" being at its limit of 1 running at once", |_| ());
    gate.open();
}
