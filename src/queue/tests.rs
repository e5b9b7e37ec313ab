//! No call visits more of the queue because there is more of it, and tenants get their shares.

use std::panic::Location;
use std::time::Duration;

use super::*;
use crate::clock::Stamp;
use crate::raw::Closure;
use crate::task::{Body, Tag, Tenant, Timeout, Timeouts};

const BACKLOG: u64 = 20_000;
const NAME: NameId = NameId::UNNAMED;

fn entry(queue: &TaskQueue, priority: Priority, timeout: Timeout) -> Entry {
    let mut entry = Entry::new(Body::Plain(Closure::from_fn(|| ())), Location::caller(), Tag::new(NAME, priority));
    entry.tag.set_permit(queue.capacity.take_unlimited());
    Entry { timeouts: Timeouts { queue: timeout, ..Timeouts::NONE }, ..entry }
}

fn ticket(key: Option<u64>) -> Ticket {
    Ticket { name: NAME, key: key.map(Key::of), tenant: None }
}

fn add_keyed(queue: &TaskQueue, key: Option<u64>, priority: Priority) -> Permit {
    let entry = entry(queue, priority, Timeout::NONE);
    let permit = entry.tag.permit();
    queue.with_turns(|turns, capacity| turns.insert(&mut entry.into(), ticket(key), false, capacity));
    permit
}

fn visited_by<T>(call: impl FnOnce() -> T) -> (T, usize) {
    let before = turns::slots::VISITS.get();
    (call(), turns::slots::VISITS.get() - before)
}

#[test]
fn an_eviction_goes_straight_to_its_victim_among_many_keys_or_many_tasks_of_one() {
    for keys in [1, BACKLOG] {
        let queue = TaskQueue::default();
        (0..BACKLOG).for_each(|number| _ = add_keyed(&queue, Some(number % keys), Priority::Normal));
        for obstacle in [Obstacle::Key(Key::of(0_u64)), Obstacle::Name(NAME), Obstacle::Full] {
            let lowest = add_keyed(&queue, Some(0), Priority::Low);
            let (victim, visits) = visited_by(|| queue.with_turns(|turns, _| queue.evict(turns, obstacle)));
            assert!(victim.unwrap().tag.permit() == lowest && visits < 32, "{visits} visits for {obstacle:?}");
        }
    }
}

#[test]
fn a_task_that_was_numbered_before_an_eviction_finds_its_place_from_the_end() {
    let queue = TaskQueue::default();
    (0..BACKLOG).for_each(|number| _ = add_keyed(&queue, Some(number / 2), Priority::Normal));
    let new = entry(&queue, Priority::Normal, Timeout::NONE);
    // So that the victim's successor is ranked after the new task.
    queue.capacity.take_unlimited();
    queue.with_turns(|turns, _| queue.evict(turns, Obstacle::Full)).unwrap();
    let (_, visits) =
        visited_by(|| queue.with_turns(|turns, capacity| turns.insert(&mut new.into(), ticket(None), false, capacity)));
    assert!(visits < 32, "{visits}");
}

#[test]
fn an_adopted_task_joins_its_names_line_though_the_names_oldest_task_is_behind_a_key() {
    let queue = TaskQueue::default();
    add_keyed(&queue, Some(0), Priority::Normal);
    queue.pop(None, &mut None).unwrap();
    add_keyed(&queue, Some(0), Priority::Normal);
    let adopted = entry(&queue, Priority::Normal, Timeout::NONE);
    let expected = [adopted.tag.permit(), add_keyed(&queue, None, Priority::Normal)];
    queue.with_turns(|turns, _| queue.adopt(turns, adopted));
    let popped = std::iter::from_fn(|| queue.pop(None, &mut None)).map(|entry| entry.tag.permit());
    assert_eq!(Vec::from_iter(popped), expected);
}

/// Serves `runs` tasks on one worker with no clock. `tenants` gives, before each run, the tenants that then send a task,
/// and a run of a tenant's takes as many milliseconds as its number. Gives the time that each has had.
fn time_by_tenant(runs: u64, tenants: impl Fn(u64) -> Vec<u64>) -> std::collections::BTreeMap<u64, u64> {
    let (queue, mut times) = (TaskQueue::default(), std::collections::BTreeMap::new());
    queue.with_turns(|turns, _| turns.begin_measuring(Vec::new(), Default::default()));
    for run in 0..runs {
        for number in tenants(run) {
            let (tenant, entry) = (Tenant::of(number), entry(&queue, Priority::Normal, Timeout::NONE));
            queue.with_turns(|turns, capacity| {
                turns.open_account(&tenant);
                turns.insert(&mut entry.into(), Ticket { tenant: Some(tenant.key), ..ticket(None) }, false, capacity);
            });
        }
        let mut turn = None;
        let turn = queue.pop(Some(&Taker::new(1)), &mut turn).and(turn).unwrap();
        let tenant = queue.with_turns(|turns, _| turns.tenants_by_worker())[0].1;
        let number: u64 = tenant.to_string().parse().unwrap();
        let ran = Ran { at: Stamp(0), nanos: number % 1_000 * 1_000_000 };
        queue.with_turns(|turns, capacity| turns.end_turn(turn, Some(ran), capacity));
        *times.entry(number.min(1_000)).or_default() += number % 1_000;
    }
    times
}

#[test]
fn tenants_get_equal_time_whatever_their_runs_cost_and_one_that_comes_late_has_no_credit() {
    let times = time_by_tenant(1_110, |_| vec![1, 10, 100]);
    assert!(times.values().all(|time| (900..=1_100).contains(time)), "{times:?}");
    let times = time_by_tenant(1_000, |run| if run < 900 { vec![10] } else { vec![10, 11] });
    assert!((500..=560).contains(&times[&11]), "{times:?}");
}

#[test]
fn a_stream_of_newcomers_does_not_starve_a_tenant_that_stays() {
    let times = time_by_tenant(1_000, |run| vec![10, (run + 1) * 1_000 + 10]);
    assert!(times[&10] >= 100, "{times:?}");
}

#[test]
fn a_change_of_limit_holds_or_releases_a_backlog_without_visiting_it() {
    let queue = TaskQueue::default();
    (0..BACKLOG).for_each(|_| _ = add_keyed(&queue, None, Priority::Normal));
    for (limit, ready) in [(Some(3), 3), (None, BACKLOG as usize)] {
        let change = || queue.with_turns(|turns, capacity| turns.set_limits(NAME, (limit, None), capacity));
        assert!(visited_by(change).1 < 8);
        assert_eq!((queue.capacity.pending(), queue.capacity.held()), (ready, BACKLOG as usize - ready));
    }
}

#[test]
fn a_task_that_expires_behind_a_backlog_that_never_does_is_found_in_one_look() {
    let (queue, second) = (TaskQueue::default(), Duration::from_secs(1));
    (0..BACKLOG).for_each(|_| queue.push(&mut entry(&queue, Priority::Normal, Timeout::NONE).into()));
    // The first looks file the chunks by their deadlines, a few at a time.
    while queue.find_overdue(Stamp(0)).next_look != Stamp::NEVER {}
    queue.push(&mut entry(&queue, Priority::Normal, Timeout::new(second)).into());
    assert_eq!(queue.find_overdue(Stamp(0)).next_look, Stamp(0).plus(second / 2));
    let halfway = queue.find_overdue(Stamp(0).plus(second / 2));
    assert!(halfway.is_any_urgent && halfway.expired.is_empty());
    assert_eq!(queue.find_overdue(Stamp(0).plus(second)).expired.len(), 1);
}

#[test]
fn a_walk_takes_one_chunk_at_a_time_and_keeps_the_order() {
    let queue = TaskQueue::default();
    let push = |_| {
        let entry = entry(&queue, Priority::Normal, Timeout::NONE);
        let permit = entry.tag.permit();
        queue.push(&mut entry.into());
        permit
    };
    let permits = Vec::from_iter((0..BACKLOG).map(push));
    // The first walk finds them as they were pushed, and the second as the first left them.
    for _ in 0..2 {
        let (mut walk, mut seen, mut before) = (queue.begin_walk(), Vec::new(), 0);
        while queue.walk_on(&mut walk, |entry| (seen.push(entry.tag.permit()), false).1).is_some() {
            assert!(seen.len() - std::mem::replace(&mut before, seen.len()) <= 32);
        }
        assert_eq!(seen, permits);
    }
    assert!(
        std::iter::from_fn(|| queue.pop(None, &mut None)).map(|entry| entry.tag.permit()).eq(permits)
            && queue.is_empty()
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_thread_that_finds_the_queue_locked_sleeps_until_it_is_free() {
    let (queue, (sender, waiter)) = (TaskQueue::default(), std::sync::mpsc::channel());
    std::thread::scope(|threads| {
        queue.with_turns(|_, _| {
            threads.spawn(|| {
                sender.send(std::fs::canonicalize("/proc/thread-self").unwrap().join("status")).unwrap();
                add_keyed(&queue, None, Priority::Normal);
            });
            // Its state, and its counts of context switches, which any polling would raise.
            let path = waiter.recv().unwrap();
            let read = || std::fs::read_to_string(&path).unwrap();
            let facts = || {
                Vec::from_iter(
                    read().lines().filter(|it| it.contains("State") || it.contains("ctxt")).map(String::from),
                )
            };
            let is_asleep = || {
                let before = facts();
                std::thread::sleep(Duration::from_millis(100));
                before[0].contains("sleeping") && facts() == before
            };
            assert!((0..200).any(|_| is_asleep()));
        });
    });
}
