//! Who holds a lock. Each build keeps a guard in its own way, or not at all.

use std::hint::black_box;
use std::net::UdpSocket;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, RwLock, mpsc};
use std::time::{Duration, Instant};

use crate::stage::{GUARD, builder, in_a_child, start};

type Signal = mpsc::Sender<()>;

#[derive(Default)]
struct Shared {
    index: Mutex<Vec<u64>>,
    changed: Condvar,
    other: Mutex<Vec<u64>>,
    rates: RwLock<u64>,
}

static INDEX: Mutex<u64> = Mutex::new(0);

/// Tells that the thread has got this far, and waits for good.
#[inline(never)]
fn upload(has_begun: &Signal) -> u64 {
    // A caller's registers can be read only where an inner call has saved them, which is the compiler's choice. This
    // has them saved in every build.
    // SAFETY: there are no instructions.
    unsafe { std::arch::asm!("", out("r12") _, out("r13") _, out("r14") _, out("r15") _) };
    let (socket, mut reply) = (UdpSocket::bind("127.0.0.1:0").unwrap(), vec![0; 8]);
    has_begun.send(()).unwrap();
    socket.recv(&mut reply).unwrap() as u64
}

fn spawn(name: &str, shared: &Arc<Shared>, work: fn(&Shared, &Signal)) {
    let (shared, (send, has_begun)) = (shared.clone(), mpsc::channel());
    std::thread::Builder::new().name(name.into()).spawn(move || black_box(work)(&shared, &send)).unwrap();
    has_begun.recv().unwrap();
}

/// The finding about a task that waits in `work`, as soon as it is as `expected`. It never names a bystander.
#[track_caller]
fn await_finding(shared: &Arc<Shared>, work: fn(&Shared), expected: impl Fn(&str, Duration) -> bool) {
    let (shared, began) = (shared.clone(), Instant::now());
    let (pool, _) = start(builder().stuck_after(Duration::from_millis(100)), move || work(&shared));
    loop {
        let text = Vec::from_iter(pool.diagnose().iter().map(ToString::to_string)).concat();
        assert!(!text.contains("bystander-") && began.elapsed() < GUARD, "{text}");
        if expected(&text, began.elapsed()) {
            return;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Threads that have to do with `index`, and do not hold it.
fn spawn_bystanders(shared: &Arc<Shared>) {
    struct ReturnsOnDrop<'a>(&'a Mutex<Vec<u64>>);
    impl Drop for ReturnsOnDrop<'_> {
        fn drop(&mut self) {
            self.0.lock().unwrap().push(1);
        }
    }
    let bystanders: [fn(&Shared, &Signal); 9] = [
        |shared, begun| _ = (upload(begun), shared.index.lock().unwrap().pop()),
        |shared, begun| loop {
            shared.index.lock().unwrap().push(1);
            upload(begun);
        },
        |shared, begun| {
            let mut index = shared.index.lock().unwrap();
            index.push(1);
            drop(index);
            upload(begun);
        },
        |shared, begun| {
            let mut index = Some(shared.index.lock().unwrap());
            black_box(&mut index).take();
            upload(begun);
        },
        |shared, begun| {
            shared.other.lock().unwrap().push(upload(begun) + black_box(&shared.index).is_poisoned() as u64)
        },
        |shared, begun| _ = (ReturnsOnDrop(&shared.index), upload(begun)),
        |shared, begun| {
            let index = shared.index.lock().unwrap();
            begun.send(()).unwrap();
            drop(shared.changed.wait_while(index, |_| true));
        },
        |shared, begun| {
            let index = shared.index.lock().unwrap();
            begun.send(()).unwrap();
            drop(shared.changed.wait_timeout_while(index, 10 * GUARD, |_| true));
        },
        |shared, begun| {
            let mut index = shared.index.lock().unwrap();
            begun.send(()).unwrap();
            loop {
                index = shared.changed.wait(index).unwrap();
            }
        },
    ];
    for (number, work) in bystanders.into_iter().enumerate() {
        spawn(&format!("bystander-{number}"), shared, work);
    }
}

#[track_caller]
fn assert_named(holder: fn(&Shared, &Signal), waiter: fn(&Shared)) {
    in_a_child(|| {
        let shared = Arc::default();
        spawn_bystanders(&shared);
        spawn("snapshotter", &shared, holder);
        await_finding(&shared, waiter, |text, _| text.contains("is the thread \"snapshotter\""));
    });
}

fn touch_index(shared: &Shared) {
    shared.index.lock().unwrap().push(1);
}

#[test]
fn the_holder_of_a_mutex_is_named() {
    assert_named(|shared, begun| shared.index.lock().unwrap().push(upload(begun)), touch_index);
}

#[test]
fn a_guard_that_is_dropped_by_hand_counts_until_then() {
    let holder = |shared: &Shared, begun: &Signal| {
        let (index, name) = (shared.index.lock().unwrap(), black_box(String::from("backup")));
        upload(begun);
        drop(index);
        println!("{name}");
    };
    assert_named(holder, touch_index);
}

#[test]
fn a_guard_counts_inside_another_value() {
    struct Transaction<'a>(String, Option<MutexGuard<'a, Vec<u64>>>);
    let holder = |shared: &Shared, begun: &Signal| {
        let transaction = black_box(Transaction("backup".into(), shared.index.lock().ok()));
        upload(begun);
        black_box((&transaction.0, &transaction.1));
    };
    assert_named(holder, touch_index);
}

#[test]
fn the_holder_of_a_static_is_named() {
    let holder = |_: &Shared, begun: &Signal| {
        let mut index = INDEX.lock().unwrap();
        *index += upload(begun);
    };
    assert_named(holder, |_| *INDEX.lock().unwrap() += 1);
}

#[test]
fn a_reader_that_keeps_a_writer_waiting_is_named() {
    assert_named(|shared, begun| _ = (shared.rates.read(), upload(begun)), |shared| drop(shared.rates.write()));
}

#[test]
fn a_writer_that_keeps_a_reader_waiting_is_named() {
    assert_named(|shared, begun| _ = (shared.rates.write(), upload(begun)), |shared| drop(shared.rates.read()));
}

#[test]
fn a_thread_that_initialises_a_lazy_value_is_named() {
    thread_local!(static BEGUN: std::cell::Cell<Option<Signal>> = const { std::cell::Cell::new(None) });
    static RATES: LazyLock<u64> = LazyLock::new(|| upload(&BEGUN.take().unwrap()));
    assert_named(|_, begun| _ = (BEGUN.set(Some(begun.clone())), black_box(*RATES)), |_| _ = black_box(*RATES));
}

#[test]
fn nobody_is_named_for_a_guard_that_was_leaked() {
    in_a_child(|| {
        let shared = Arc::default();
        spawn_bystanders(&shared);
        std::mem::forget(shared.index.lock());
        // By then the monitor has searched the process's threads three times.
        await_finding(&shared, touch_index, |text, time| text.contains("Find who holds") && time.as_secs() >= 5);
    });
}
