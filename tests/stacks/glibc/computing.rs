//! `sample_computing`.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use glasspool::{Stack, ThreadPool};

use crate::stage::{await_stack, builder, in_a_child, own_functions, start};

/// Unoptimised, naming a stack takes a good part of a second.
const SAMPLES: usize = if cfg!(debug_assertions) { 3 } else { 100 };

/// It spends much of its time entering and leaving functions, where a frame is only half there.
#[inline(never)]
fn parse_field(depth: u32) -> u64 {
    if depth == 0 { black_box([1_u64; 8])[3] } else { black_box(parse_field(depth - 1)) + 1 }
}

#[inline(never)]
fn parse_records(stop: &AtomicBool, between: fn()) {
    while !stop.load(Relaxed) {
        black_box(parse_field(black_box(3)));
        between();
    }
}

fn is_parsing(stack: &Stack) -> bool {
    own_functions(stack).contains(&"parse_records")
}

/// The linker's jump to `memcpy` has no name and no unwind table, so a sample there rightly goes no further.
fn is_in_a_stub(stack: &Stack) -> bool {
    !stack.is_whole && matches!(&stack.frames[..], [only] if only.function.is_none())
}

/// Calls `watch` while a worker computes.
fn while_computing(is_sampled: bool, between: fn(), watch: impl FnOnce(&ThreadPool)) {
    let stop: &AtomicBool = Box::leak(Box::default());
    let work = move || (parse_records(stop, between), black_box(())).1;
    let (pool, _) = start(builder().sample_computing(is_sampled), work);
    watch(&pool);
    stop.store(true, Relaxed);
}

fn caught_signals() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find(|line| line.starts_with("SigCgt")).unwrap().to_owned()
}

#[test]
fn every_sample_of_a_loop_is_whole_and_has_only_calls_that_it_makes() {
    while_computing(
        true,
        || (),
        |pool| {
            await_stack(pool, is_parsing);
            for _ in 0..SAMPLES {
                let stack = await_stack(pool, |stack| !is_in_a_stub(stack));
                let mut calls = own_functions(&stack);
                calls.retain(|name| name.starts_with("parse_"));
                assert!(stack.is_whole && calls.pop() == Some("parse_records"), "{stack:#?}");
                assert!(calls.len() <= 4 && calls.iter().all(|name| *name == "parse_field"), "{stack:#?}");
            }
        },
    );
}

#[test]
fn unless_it_is_asked_for_no_handler_is_installed() {
    in_a_child(|| {
        // glibc installs handlers of its own with the first thread.
        std::thread::spawn(|| ()).join().unwrap();
        let before = caught_signals();
        while_computing(false, || (), |pool| (0..20).for_each(|_| assert!(!pool.stacks().iter().any(is_parsing))));
        assert_eq!(caught_signals(), before);
    });
}

#[test]
fn a_signal_that_has_a_handler_is_left_alone_also_if_it_gets_one_later() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: libc::c_int) {
        CALLS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only counts. This gives the handler that the signal had.
    let take = |signal| unsafe { libc::signal(signal, count as *const () as usize) };
    in_a_child(|| {
        while_computing(
            true,
            || (),
            |pool| {
                let signals = [libc::SIGPROF, libc::SIGRTMAX(), libc::SIGRTMAX() - 1];
                assert_eq!([take(signals[0]), take(signals[1])], [libc::SIG_DFL; 2]);
                await_stack(pool, is_parsing);
                assert_ne!(take(signals[2]), libc::SIG_DFL);
                await_stack(pool, is_parsing);
                assert_eq!((signals.map(take), CALLS.load(Relaxed)), ([count as *const () as usize; 3], 0));

                (libc::SIGRTMIN()..=libc::SIGRTMAX()).for_each(|signal| _ = take(signal));
                assert_eq!((pool.stacks(), CALLS.load(Relaxed)), (Vec::new(), 0));
            },
        );
    });
}

#[test]
fn a_thread_that_blocks_signals_is_sent_none() {
    static HAS_BLOCKED: AtomicBool = AtomicBool::new(false);
    static PENDING: AtomicU32 = AtomicU32::new(0);
    fn block_and_look() {
        // SAFETY: `set` is live, and zeroes are a valid set.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigfillset(&mut set);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            libc::sigpending(&mut set);
            PENDING.fetch_or(libc::sigismember(&set, libc::SIGRTMAX()) as u32, Relaxed);
        }
        HAS_BLOCKED.store(true, Relaxed);
    }
    while_computing(true, block_and_look, |pool| {
        while !HAS_BLOCKED.load(Relaxed) {
            std::thread::yield_now();
        }
        (0..10).for_each(|_| drop(pool.stacks()));
    });
    assert_eq!(PENDING.load(Relaxed), 0);
}

/// `poll` fails on any signal, whatever the handler's flags. Here the worker is nearly always inside one.
#[test]
fn no_call_is_interrupted() {
    static FAILURES: AtomicU32 = AtomicU32::new(0);
    fn poll() {
        // SAFETY: the list is empty.
        FAILURES.fetch_add(u32::from(unsafe { libc::poll(std::ptr::null_mut(), 0, 0) } != 0), Relaxed);
    }
    while_computing(true, poll, |pool| (0..SAMPLES).for_each(|_| _ = await_stack(pool, is_parsing)));
    assert_eq!(FAILURES.load(Relaxed), 0);
}
