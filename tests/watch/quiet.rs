//! What looks like a blocked runtime, and is none.

use std::process::Command;

use tokio::task::{block_in_place, yield_now};

use crate::isolation::alone;
use crate::stage::*;
use crate::support::eventually;

fn poll_briefly(runtime: &tokio::runtime::Runtime, millis: u32, until: &Until) {
    let flag = until.flag();
    runtime.spawn(async move {
        while flag.is_on() {
            crunch_for(millis * MS);
            yield_now().await;
        }
    });
}

#[test]
fn a_worker_that_never_rests_between_short_polls_beside_threads_that_may_block() {
    let ((runtime, watch), until, server) = (watched(2), Until::default(), Silent::new());
    poll_briefly(&runtime, 8, &until);
    let ([first, second], stream) = ([(); 2].map(|()| until.flag()), server.connect());
    let nap = |flag: Flag| std::iter::repeat(3 * MS).take_while(|_| flag.is_on()).for_each(write_audit_line);
    runtime.spawn_blocking(move || nap(first));
    runtime.spawn(async move { block_in_place(|| nap(second)) });
    runtime.spawn(async { block_in_place(|| innocent_read(stream)) });
    assert_stays_quiet(&watch);
}

#[test]
fn workers_that_keep_moving_to_other_threads() {
    let ((runtime, watch), until) = (watched(2), Until::default());
    for flag in [(); 8].map(|()| until.flag()) {
        runtime.spawn(async move {
            while flag.is_on() {
                block_in_place(|| write_audit_line(20 * MS));
                yield_now().await;
                crunch_for(MS / 2);
            }
        });
    }
    assert_stays_quiet(&watch);
}

#[test]
fn one_block_of_half_a_second() {
    let (runtime, watch) = watched(2);
    runtime.spawn(async { write_audit_line(500 * MS) });
    assert_stays_quiet(&watch);
}

#[test]
fn workers_that_get_little_cpu() {
    alone(|| {
        let runtime = multi_thread(4).on_thread_start(share_one_cpu).build().unwrap();
        let (watch, until) = (builder().tokio(runtime.handle()).unwrap(), Until::default());
        for flag in [(); 12].map(|()| until.flag()) {
            std::thread::spawn(move || (share_one_cpu(), crunch(&|| flag.is_on())));
        }
        (0..4).for_each(|_| poll_briefly(&runtime, 1, &until));
        assert_stays_quiet(&watch);
    });
}

/// At the lowest priority, so as not to starve the other tests too.
fn share_one_cpu() {
    // SAFETY: zeroes are a valid set, and the calls touch no more of it than its size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        let first = (0..libc::CPU_SETSIZE as usize).find(|cpu| libc::CPU_ISSET(*cpu, &set)).unwrap();
        libc::CPU_ZERO(&mut set);
        libc::CPU_SET(first, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
        libc::nice(5);
    }
}

#[test]
fn a_process_that_was_stopped_in_the_middle_of_a_short_block() {
    alone(|| {
        let (runtime, watch) = watched(1);
        // The worker waits for the shell, which takes four seconds, and the process is stopped for nearly all of them.
        let script = format!("sleep 0.3; kill -STOP {0}; sleep 4; kill -CONT {0}; sleep 0.2", std::process::id());
        let stopped = runtime.spawn(async move { Command::new("sh").args(["-c", &script]).status().unwrap() });
        assert!(runtime.block_on(stopped).unwrap().success());
        assert_stays_quiet(&watch);
    });
}

#[test]
fn a_runtime_that_has_shut_down() {
    let (runtime, watch) = watched(2);
    drop(runtime);
    eventually("the watch has ended", || !watch.is_running());
    assert_eq!(texts(&watch), [""; 0]);
}
