//! Of this test binary's own threads. `.ci/check-stacks` tries other ways to build a program.

mod damage;
mod prologues;

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, Once, RwLock, mpsc};

use super::*;
use crate::stacks::Primitive;

const GUARD: Duration = Duration::from_secs(60);

/// Runs `work` on a thread of its own, which is left to it.
fn start(work: impl FnOnce() + Send + 'static) -> ThreadProbe {
    let (send, probe) = mpsc::channel();
    std::thread::spawn(move || (send.send(ThreadProbe::of_this_thread().unwrap()), work()));
    probe.recv().unwrap()
}

/// Takes stacks until one is as `expected`.
#[track_caller]
fn await_stack(
    reader: &mut StackReader,
    take: impl Fn(&mut StackReader) -> Option<Trace>,
    expected: impl Fn(&Stack) -> bool,
) -> Stack {
    let start = Instant::now();
    loop {
        match take(reader).map(|trace| reader.name(&[trace]).remove(0)) {
            Some(stack) if expected(&stack) => return stack,
            other => assert!(start.elapsed() < GUARD, "{other:#?}"),
        }
        std::thread::yield_now();
    }
}

fn calls_of(stack: &Stack, name: &str) -> usize {
    stack.frames.iter().filter(|frame| frame.function.as_ref().is_some_and(|function| function.ends_with(name))).count()
}

#[inline(never)]
fn recurse(depth: usize, then: &dyn Fn()) {
    if depth == 0 {
        then()
    } else {
        recurse(black_box(depth - 1), then)
    }
    black_box(());
}

fn park_for_good() {
    loop {
        std::thread::park();
    }
}

#[test]
fn each_kind_of_wait_has_a_whole_stack_that_tells_its_primitive() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static SHARED: RwLock<()> = RwLock::new(());
    static OTHER: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    static ONCE: Once = Once::new();
    let waits: [(fn(), _); 10] = [
        (|| drop(MUTEX.lock()), Some(Primitive::Mutex)),
        (|| drop(OTHER.lock()), Some(Primitive::Mutex)),
        (|| drop(SHARED.read()), Some(Primitive::RwLock)),
        (|| drop(SHARED.write()), Some(Primitive::RwLock)),
        (|| ONCE.call_once(|| ()), Some(Primitive::Once)),
        (|| drop(Condvar::new().wait(Mutex::new(()).lock().unwrap())), Some(Primitive::Condvar)),
        (|| _ = black_box(&mpsc::channel::<()>()).1.recv(), Some(Primitive::Channel)),
        (|| _ = std::thread::spawn(park_for_good).join(), Some(Primitive::Join)),
        (park_for_good, Some(Primitive::Park)),
        (|| std::thread::sleep(GUARD), None),
    ];
    let (_held, mut reader) = ((MUTEX.lock(), SHARED.write(), OTHER.lock()), StackReader::default());
    ONCE.call_once(|| {
        for (wait, primitive) in waits {
            let thread = start(move || recurse(2, &wait));
            let expected = |stack: &Stack| stack.primitive() == primitive && calls_of(stack, "::recurse") == 3;
            assert!(await_stack(&mut reader, |reader| reader.read(thread), expected).is_whole, "{primitive:?}");
        }
    });
}

#[test]
fn a_very_deep_stack_keeps_its_inner_frames_and_is_cut() {
    let thread = start(|| recurse(1000, &park_for_good));
    let is_parked = |stack: &Stack| stack.primitive() == Some(Primitive::Park);
    let stack = await_stack(&mut StackReader::default(), |reader| reader.read(thread), is_parked);
    assert!(!stack.is_whole && calls_of(&stack, "::recurse") > unwind::MOST_FRAMES - 16, "{stack:#?}");
}

#[test]
fn a_thread_that_computes_is_sampled_and_one_that_waits_is_left_alone() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let computing = start(|| {
        recurse(2, &|| {
            while !IS_DONE.load(Relaxed) {
                std::hint::spin_loop()
            }
        })
    });
    let (waiting, mut reader) = (start(park_for_good), StackReader::default());
    await_stack(&mut reader, |reader| reader.read(waiting), |stack| stack.primitive() == Some(Primitive::Park));
    let before = waiting.cpu_time();
    let sample = |reader: &mut StackReader| reader.sample(&[waiting, computing]).remove(1);
    let stack = await_stack(&mut reader, sample, |stack| calls_of(stack, "::recurse") == 3);
    IS_DONE.store(true, Relaxed);
    assert!(stack.is_whole, "{stack:#?}");
    assert_eq!(waiting.cpu_time(), before);
}

#[test]
fn a_thread_that_runs_or_has_ended_has_no_stack() {
    let ended = std::thread::spawn(ThreadProbe::of_this_thread).join().unwrap().unwrap();
    while ended.cpu_time().is_some() {
        std::thread::yield_now();
    }
    let mut reader = StackReader::default();
    assert_eq!(reader.read(ThreadProbe::of_this_thread().unwrap()), None);
    assert_eq!((reader.read(ended), reader.sample(&[ended])), (None, vec![None]));
}
