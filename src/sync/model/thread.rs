//! The checker's threads with `std`'s face, parked and joined through the [`world`].
//!
//! The checkers' own parking will not do: it never times out, loom's `unpark` also frees a thread from a mutex, and
//! shuttle's parked threads wake by themselves.

use std::cell::OnceCell;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::world::{self, Wait};
use super::{AtomicBool, checker, per_thread};
use crate::sync::{Acquire, Release, SeqCst};

/// loom counts it in words, and shuttle in bytes.
const STACK_SIZE: usize = if cfg!(glasspool_loom) { 1 << 16 } else { 1 << 19 };

per_thread! {
    static CURRENT: OnceCell<Thread> = OnceCell::new();
}

#[derive(Clone, Debug)]
pub(crate) struct Thread(Arc<Flags>);

#[derive(Debug)]
struct Flags {
    number: usize,
    token: AtomicBool,
    has_ended: AtomicBool,
}

impl Thread {
    pub(crate) fn unpark(&self) {
        self.0.token.swap(true, Release);
        world::wake(|wait| matches!(wait, Wait::Unpark(number, _) if number == self.0.number));
    }
}

pub(crate) fn current() -> Thread {
    CURRENT.with(|thread| thread.get().expect("a model starts its threads through `Builder`").clone())
}

pub(crate) fn park(until: Option<Instant>) {
    let Thread(me) = current();
    if !me.token.swap(false, Acquire) && until.is_none_or(|until| world::now() < until) {
        world::wait(Wait::Unpark(me.number, until));
        me.token.swap(false, Acquire);
    }
}

#[derive(Debug)]
pub struct Builder(checker::thread::Builder);

impl Builder {
    pub(crate) fn new() -> Self {
        Self(checker::thread::Builder::new().stack_size(STACK_SIZE))
    }

    pub(crate) fn name(self, name: String) -> Self {
        Self(self.0.name(name))
    }

    pub(crate) fn stack_size(self, _: usize) -> Self {
        self
    }

    pub(crate) fn spawn<T: Send + 'static>(self, f: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
        let (token, has_ended) = (AtomicBool::new(false), AtomicBool::new(false));
        let thread = Thread(Arc::new(Flags { number: world::add_thread(), token, has_ended }));
        let me = thread.clone();
        let inner = self.0.spawn(move || {
            CURRENT.with(|thread| _ = thread.set(me.clone()));
            let result = f();
            me.0.has_ended.store(true, SeqCst);
            world::wake(|wait| wait == Wait::End(me.0.number));
            world::step_aside();
            result
        })?;
        Ok(JoinHandle { inner, thread })
    }
}

#[derive(Debug)]
pub struct JoinHandle<T> {
    inner: checker::thread::JoinHandle<T>,
    thread: Thread,
}

impl<T> JoinHandle<T> {
    pub(crate) fn join(self) -> std::thread::Result<T> {
        if !has_finished(&self) {
            world::wait(Wait::End(self.thread.0.number));
        }
        self.inner.join()
    }
}

pub(crate) fn has_finished<T>(handle: &JoinHandle<T>) -> bool {
    handle.thread.0.has_ended.load(SeqCst)
}
