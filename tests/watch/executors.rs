//! Anything that can run a closure.

use std::io::ErrorKind;
use std::sync::{Arc, mpsc};
use std::thread;

use glasspool::FindingCode::ExecutorStalled;
use glasspool::watch::{self, Ping, Watch};
use glasspool::{Queue, Registry, ThreadPool};

use crate::stage::*;
use crate::support::{Gate, eventually, panic_quietly};

fn watched_rayon(name: &str, threads: usize) -> (Arc<rayon::ThreadPool>, Watch) {
    let prefix = thread_name();
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(move |number| format!("{prefix}-{number}"));
    let pool = Arc::new(pool.build().unwrap());
    let weak = Arc::downgrade(&pool);
    let spawn = move |ping| weak.upgrade().map(|pool| pool.spawn(ping));
    (pool, watch::builder(name).registry(&Registry::new()).executor(spawn).unwrap())
}

#[test]
fn a_hung_rayon_pool_gives_the_stacks_of_all_its_threads_and_recovers() {
    let ((pool, watch), server) = (watched_rayon("rayon", 3), Silent::new());
    for stream in [(); 3].map(|()| server.connect()) {
        pool.spawn(|| fetch_rates(stream));
    }
    let finding = await_finding(&watch, ExecutorStalled, &["3 in fetch_rates", "New work has waited"]);
    assert_eq!(finding.stacks.iter().map(|stack| stack.count).sum::<usize>(), 3 * usize::from(HAS_STACKS));
    drop(server);
    eventually("it has recovered", || watch.diagnose().is_empty());
    assert!(watch.episodes()[0].longest_wait >= 2_500 * MS);

    drop(pool);
    eventually("the watch has ended with the pool", || !watch.is_running());
    assert_eq!(watch.episodes().len(), 1);
}

#[test]
fn an_executor_with_a_thread_to_spare_has_not_stalled() {
    let ((pool, watch), server) = (watched_rayon("rayon", 3), Silent::new());
    for stream in [(); 2].map(|()| server.connect()) {
        pool.spawn(|| fetch_rates(stream));
    }
    assert_stays_quiet(&watch);
}

#[test]
fn an_executor_that_refuses_pings_or_blocks_their_sender_has_stalled() {
    let server = Silent::new();
    let watches = [false, true].map(|blocks| {
        let (jobs, queue) = mpsc::sync_channel::<Ping>(1);
        thread::Builder::new().name(thread_name()).spawn(|| queue.into_iter().for_each(|job| job())).unwrap();
        let (pings, stream) = (jobs.clone(), server.connect());
        let watch = builder()
            .executor(move |ping| if blocks { pings.send(ping).is_ok() } else { pings.try_send(ping).is_ok() });
        jobs.send(Box::new(|| fetch_rates(stream))).unwrap();
        jobs.send(Box::new(|| ())).unwrap();
        watch.unwrap()
    });
    await_finding(&watches[0], ExecutorStalled, &["fetch_rates", "dropped new work"]);
    await_finding(&watches[1], ExecutorStalled, &["fetch_rates", "New work has waited"]);
}

#[test]
#[cfg_attr(not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")), ignore = "it needs stacks")]
fn a_pool_that_waits_for_a_stalled_executor_points_there_and_another_does_not() {
    let ((rayon, _watch), server) = (watched_rayon("thumbnails", 1), Silent::new());
    let [awaiting, unrelated] = [(); 2].map(|()| ThreadPool::fixed("pool", 2).queue(Queue::Unbounded).build().unwrap());
    let stream = server.connect();
    rayon.spawn(|| fetch_rates(stream));
    for (rayon, stream) in [(); 4].map(|()| (rayon.clone(), server.connect())) {
        awaiting.execute(move || rayon.install(|| ())).unwrap();
        unrelated.execute(|| innocent_read(stream)).unwrap();
    }
    let text = |pool: &ThreadPool| Vec::from_iter(pool.diagnose().iter().map(ToString::to_string)).join("\n");
    let line = "they wait for another executor, and the watched \"thumbnails\" has executor_stalled";
    eventually("it points there", || text(&awaiting).contains(line));
    assert!(text(&awaiting).contains("advice: Start with the finding of"));
    assert!(
        text(&unrelated).contains("innocent_read") && !text(&unrelated).contains("watched"),
        "{}",
        text(&unrelated)
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux to tell what workers wait on")]
fn a_pool_that_waits_on_a_channel_meanwhile_is_told_only_that() {
    let ((rayon, _watch), server) = (watched_rayon("answers", 1), Silent::new());
    let (pool, stream) = (ThreadPool::fixed("pool", 1).queue(Queue::Unbounded).build().unwrap(), server.connect());
    rayon.spawn(|| fetch_rates(stream));
    for (rayon, (answer, awaited)) in [(); 3].map(|()| (rayon.clone(), mpsc::channel())) {
        pool.execute(move || _ = (rayon.spawn(move || _ = answer.send(())), awaited.recv())).unwrap();
    }
    let line = "they wait for another thread, and meanwhile the watched \"answers\" has executor_stalled";
    let says_it =
        |finding: &glasspool::Finding| finding.to_string().contains(line) && !finding.advice.contains("answers");
    eventually("it says so", || pool.diagnose().iter().any(says_it));
}

#[test]
fn stopping_lets_go_of_the_closure() {
    let (jobs, queue) = mpsc::channel::<Ping>();
    let worker = thread::spawn(|| queue.into_iter().map(|job| job()).count());
    builder().executor(move |ping| jobs.send(ping)).unwrap().stop();
    eventually("the worker has ended", || worker.is_finished());
    assert!(worker.join().unwrap() <= 2);
}

#[test]
fn a_closure_that_panics_or_hangs_harms_only_its_own_watch() {
    let gate = Gate::default();
    let panics = builder().executor(|_| panic_quietly("planned")).unwrap();
    let held = gate.clone();
    let hangs = builder().executor(move |ping| (held.pass(), ping())).unwrap();
    await_finding(&hangs, ExecutorStalled, &["", "none of its threads could be read"]);
    assert!(!panics.is_running() && panics.episodes().is_empty());
    gate.open();
    eventually("it has recovered", || hangs.diagnose().is_empty());
    hangs.stop();
}

#[test]
fn a_bad_name_is_refused_with_the_reason() {
    for (name, reason) in [("", "is empty"), ("a\nb", "contains '\\n'"), (&"x".repeat(9_000), "9000 bytes")] {
        let error = watch::builder(name).executor(|ping| ping()).unwrap_err();
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::InvalidInput && message.contains(reason) && message.len() < 300,
            "{message}"
        );
    }
    assert!(!watch::executor("", |ping| ping()).is_running());
}
