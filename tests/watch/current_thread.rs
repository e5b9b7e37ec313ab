//! A current-thread runtime, which is blocked only while somebody drives it.

use std::sync::mpsc;
use std::thread;

use glasspool::FindingCode::RuntimeBlocked;
use glasspool::watch::Watch;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::stage::*;

fn runtime() -> Runtime {
    Builder::new_current_thread().thread_name(thread_name()).enable_all().build().unwrap()
}

/// Watches from inside, as under `#[tokio::main]`, and then runs `main` there, and `after` outside.
fn start<F: Future>(main: impl FnOnce() -> F + Send + 'static, after: impl FnOnce(&Runtime) + Send + 'static) -> Watch {
    let (send, watch) = mpsc::channel();
    thread::spawn(move || {
        let runtime = runtime();
        runtime.block_on(async {
            send.send(builder().tokio(&Handle::current()).unwrap()).unwrap();
            main().await;
        });
        after(&runtime);
    });
    watch.recv().unwrap()
}

#[test]
fn a_task_that_waits_is_named() {
    let server = Silent::new();
    let stream = server.connect();
    let watch = start(|| tokio::spawn(async { fetch_rates(stream) }), |_| ());
    await_finding(&watch, RuntimeBlocked, &["fetch_rates", "only worker has waited", &server.address()]);
}

#[test]
#[cfg_attr(not(all(feature = "stacks", target_arch = "x86_64")), ignore = "only a stack shows that it is driven")]
fn the_main_future_is_named_though_it_has_never_yielded() {
    let server = Silent::new();
    let stream = server.connect();
    let watch = start(async || fetch_rates(stream), |_| ());
    await_finding(&watch, RuntimeBlocked, &["fetch_rates", &server.address()]);
}

#[test]
fn a_task_that_computes_is_named() {
    let until = Until::default();
    let flag = until.flag();
    let watch = start(|| tokio::spawn(async move { crunch(&|| flag.is_on()) }), |_| ());
    await_finding(&watch, RuntimeBlocked, &["", "only worker has computed"]);
}

#[test]
fn short_blocks_add_up() {
    let until = Until::default();
    let flag = until.flag();
    let task = async move {
        while flag.is_on() {
            write_audit_line(8 * MS);
            tokio::time::sleep(2 * MS).await;
        }
    };
    let watch =
        start(|| async { tokio::join!(tokio::spawn(task), tokio::spawn(tokio::time::sleep(30_000 * MS))) }, |_| ());
    await_finding(&watch, RuntimeBlocked, &["write_audit_line", "only worker was blocked"]);
}

#[test]
fn a_thread_that_has_left_it_may_do_as_it_likes_until_it_comes_back() {
    let (servers, until) = ([Silent::new(), Silent::new()], Until::default());
    let ([outside, inside], [naps, computes]) =
        (servers.each_ref().map(Silent::connect), [(); 2].map(|()| until.flag()));
    let brief = || tokio::time::sleep(20 * MS);
    let waits = start(brief, |runtime| {
        innocent_read(outside);
        _ = runtime.block_on(runtime.spawn(async { fetch_rates(inside) }));
    });
    let alternates = start(brief, move |runtime| {
        while naps.is_on() {
            write_audit_line(30 * MS);
            runtime.block_on(async { tokio::time::sleep(MS).await });
        }
    });
    let busy = start(brief, move |_| crunch(&|| computes.is_on()));
    let never_driven = runtime();
    let unused = builder().tokio(never_driven.handle()).unwrap();

    outlast_the_rules();
    for watch in [&waits, &alternates, &busy, &unused] {
        assert_eq!(texts(watch), [""; 0]);
    }
    let [first, _second] = servers;
    drop(first);
    if HAS_STACKS {
        await_finding(&waits, RuntimeBlocked, &["fetch_rates"]);
    }
}
