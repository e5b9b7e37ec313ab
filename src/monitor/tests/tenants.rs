//! Saying who: floods, slow tenants, and pools that shed.

use super::causes::{assert_cause, in_a_read};
use super::pool::{HUNG, Simulated, Tasks, tasks};
use crate::label::FindingCode::*;

/// Each tenant's tasks have a name of their own here, which is the tenant's.
fn of(tenant: &'static str, gap: u32, run: u32) -> Tasks {
    Tasks { has_a_tenant: true, seen: in_a_read, ..tasks(tenant, gap, run) }
}

/// Four threads, calm with `before` from acme, and then with `after` and `others`.
fn incident(before: Tasks, after: Tasks, others: Tasks) -> Simulated {
    let mut pool = Simulated::new(4, |config| config.queue = crate::Queue::Unbounded);
    pool.play(5, &[before, of("globex", 20, 20)]).play(6, &[after, others]);
    pool
}

fn text(pool: &Simulated) -> String {
    Vec::from_iter(pool.findings().iter().map(ToString::to_string)).join("\n")
}

#[test]
fn a_flood_names_its_tenant_and_asks_for_no_threads_even_in_its_episode() {
    let mut pool = incident(of("acme", 50, 20), of("acme", 2, 20), of("globex", 20, 20));
    let finding = assert_cause(&pool, LoadSurged, "Tenant \"acme\" asks for 91% of the work", None);
    assert!(text(&pool).contains("all others send 50 tasks a second, which run for 20ms: that is work for 1 of the 4"));
    assert!(finding.advice.contains("shed_load(true)") && !finding.advice.contains("limit_running"), "{finding}");
    assert_eq!(Vec::from_iter(finding.tenants.iter().map(|tenant| &*tenant.name)), ["acme", "globex"]);

    let episode = pool.play(30, &[of("acme", 50, 20), of("globex", 20, 20)]).tracker.episodes.list().remove(0);
    assert!(episode.findings.iter().all(|finding| finding.suggested_threads.is_none()), "{episode:#?}");
    assert!(episode.tenants[0].name == "acme" && (2_800..3_500).contains(&episode.tenants[0].arrived), "{episode:#?}");
}

#[test]
fn a_flood_needs_no_baseline() {
    let mut pool = Simulated::new(4, |_| ());
    pool.play(6, &[of("acme", 3, 20), of("globex", 7, 2)]);
    assert_cause(&pool, LoadSurged, "Tenant \"acme\"", None);
}

#[test]
fn no_tenant_is_blamed_for_what_all_share() {
    let all_surge = incident(of("acme", 20, 20), of("acme", 5, 20), of("globex", 5, 20));
    let all_slow = incident(of("acme", 8, 20), of("acme", 8, 40), of("globex", 20, 40));
    let mut alone = Simulated::new(4, |_| ());
    alone.play(5, &[of("acme", 50, 20)]).play(6, &[of("acme", 2, 20)]);
    for pool in [all_surge, all_slow, alone] {
        let finding = pool.findings().remove(0);
        assert!(finding.suggested_threads.is_some() && !text(&pool).contains("Tenant"), "{}", text(&pool));
        assert!(!finding.tenants.is_empty() && !finding.advice.contains("tenant"), "{finding}");
    }
}

#[test]
fn a_tenant_whose_tasks_are_slow_or_hang_gets_a_limit() {
    let slow = incident(of("acme", 100, 20), of("acme", 100, 600), of("globex", 20, 20));
    let hung = incident(of("acme", 100, 20), of("acme", 100, HUNG), of("globex", 20, 20));
    for pool in [&slow, &hung] {
        let finding = pool.findings().remove(0);
        assert!(
            finding.advice.contains("set limit_running_per_tenant") && finding.suggested_threads.is_none(),
            "{finding}"
        );
        assert!(finding.tenants.iter().any(|tenant| tenant.name == "acme" && tenant.share > 0.8), "{finding}");
    }
    assert_eq!(slow.causes_so_far(), [TasksSlowed], "it sends no more than it did");
    assert!(text(&hung).contains("the oldest: \"acme\" for tenant \"acme\" from"), "{}", text(&hung));
}
