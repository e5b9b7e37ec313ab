//! Running a function on each item of an iterator, with a bounded number in flight.

use std::collections::VecDeque;
use std::iter::Fuse;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::batch::{self, Offer, TASKS_TRIED};
use super::{Description, InvokeError, TaskBuilder, ThreadPool, Verdict};
use crate::clock::{Clock, Stamp};
use crate::config::{Config, Rejection};
use crate::engine::admission::{self, Refused};
use crate::engine::{help, waiting};
use crate::host_thread::PoolCall;
use crate::sync::{CachePadded, Deadline, Waiter};
use crate::task::{Rejected, RunContext, Site, TaskHandle, with_handle};

/// # Running many
impl ThreadPool {
    /// Runs `f` on each item, as a task of its own, and yields one result for each, in the items' order.
    ///
    /// It is lazy. Items are read as results are asked for, and ahead of them by four for each thread. While items take
    /// only microseconds that grows, to at most 128 for each thread. So the input may be endless. If it is slow,
    /// a result is given before the next item is read, unless its task takes more than half as long as a read. The input
    /// is read on the caller's thread, which can give no result meanwhile, so it must not wait for the map's own results.
    ///
    /// A full queue is waited for, whatever the pool's rejection policy. A panic is that item's error, and the others go
    /// on. Dropping the iterator cancels the items that have not started, and [interrupts](crate::current) the rest.
    /// Inside one of the pool's own tasks, it runs items on that worker while it waits. Inside any task, it puts one
    /// item over a full queue's capacity and does not wait for room, since that may depend on the task's own end.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("maths", 4).build()?;
    /// let squares: Vec<u64> = pool.map(1.., |n: u64| n * n).take(4).collect::<Result<_, _>>()?;
    /// assert_eq!(squares, [1, 4, 9, 16]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn map<I, F, T>(&self, items: I, f: F) -> impl Iterator<Item = Result<T, InvokeError>> + use<I, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        self.describe(Description::default()).map(items, f)
    }

    /// Like [`map`](Self::map), but yields each result when it is ready, so that a slow item holds up no other.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("maths", 4).build()?;
    /// assert_eq!(pool.map_unordered(1..=4, |n: u64| n * n).sum::<Result<u64, _>>()?, 30);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn map_unordered<I, F, T>(&self, items: I, f: F) -> impl Iterator<Item = Result<T, InvokeError>> + use<I, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        self.describe(Description::default()).map_unordered(items, f)
    }
}

impl<R> TaskBuilder<'_, R> {
    /// As [`ThreadPool::map`]. Each item's task has this name and these options. A [`rejection`](Self::rejection)
    /// policy that is given here applies in place of the wait for room.
    #[track_caller]
    pub fn map<I, F, T>(self, items: I, f: F) -> impl Iterator<Item = Result<T, InvokeError>> + use<I, F, T, R>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
        R: Verdict<T>,
    {
        Map::new(self, items.into_iter(), move |item| R::record(f(item)), Order::OfItems)
    }

    /// As [`ThreadPool::map_unordered`], with the options of [`map`](Self::map).
    #[track_caller]
    pub fn map_unordered<I, F, T>(
        self,
        items: I,
        f: F,
    ) -> impl Iterator<Item = Result<T, InvokeError>> + use<I, F, T, R>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
        R: Verdict<T>,
    {
        Map::new(self, items.into_iter(), move |item| R::record(f(item)), Order::OfEnding)
    }
}

#[derive(Clone, Copy)]
enum Order {
    OfItems,
    OfEnding,
}

/// How many items may be in flight.
///
/// Few are best for memory. But waking the caller costs as much as a short item, so while items are short there must be
/// enough for the caller to sleep through many.
struct Window {
    size: usize,
    smallest: usize,
    /// The results that have been yielded since `size` was last judged, and when that was.
    yielded: usize,
    since: Stamp,
}

impl Window {
    const SMALLEST_PER_THREAD: usize = 4;
    const LARGEST_PER_THREAD: usize = 128;
    /// Of the threads above its core size, a pool counts as having no more than brings it to this. A cached pool would
    /// otherwise start thousands.
    const MOST_THREADS: usize = 64;
    /// A window that turns over in less time than this doubles, and one that takes four times as long halves.
    const QUICK_TURN: Duration = Duration::from_millis(1);

    fn new(config: &Config, now: Stamp) -> Self {
        let smallest = Self::SMALLEST_PER_THREAD * config.max_threads.min(Self::MOST_THREADS).max(config.core_threads);
        Self { size: smallest, smallest, yielded: 0, since: now }
    }

    fn has_short_items(&self) -> bool {
        self.size > self.smallest
    }

    fn count_result(&mut self, clock: &Clock) {
        self.yielded += 1;
        if self.yielded < self.size {
            return;
        }
        let size = match clock.now().since(self.since) {
            turn if turn < Self::QUICK_TURN => self.size * 2,
            turn if turn > 4 * Self::QUICK_TURN => self.size / 2,
            _ => self.size,
        };
        let largest = self.smallest / Self::SMALLEST_PER_THREAD * Self::LARGEST_PER_THREAD;
        (self.size, self.yielded, self.since) = (size.clamp(self.smallest, largest), 0, clock.now());
    }
}

/// The task of one item. With its result it gives its reference to the function back, and the time that it ended.
struct Item<T, F> {
    handle: TaskHandle<(T, Arc<CachePadded<F>>, Stamp)>,
    read_at: Stamp,
}

impl<T, F> Item<T, F> {
    fn has_ended(&self) -> bool {
        self.handle.control().is_published()
    }

    /// Has the task's end unpark this thread.
    fn listen(&self) {
        self.handle.control().set_waiter(Some(Waiter::this_thread()));
    }
}

/// Whether to wait for a result before reading another item. A read cannot be broken off, so the result would have to wait
/// for it.
struct Patience {
    /// How long such waits may still take. It is earned by slow reads, so a fast input is never held up.
    credit: Duration,
    /// How long the last item took, from being read to its end.
    latency: Duration,
}

impl Patience {
    /// Less than this is not worth a wait.
    const LEAST: Duration = Duration::from_micros(500);
    /// For an input that does not promise any item, as a channel does not: its next read may be its first slow one.
    const AT_FIRST: Duration = Duration::from_millis(10);
}

struct Map<I, F, T> {
    items: Fuse<I>,
    /// Apart from its reference count, which only this thread writes.
    f: Arc<CachePadded<F>>,
    pool: ThreadPool,
    rejection: Option<Rejection>,
    description: Description,
    site: Site,
    order: Order,
    window: Window,
    patience: Patience,
    /// In the items' order.
    in_flight: VecDeque<Result<Item<T, F>, Rejected>>,
    /// The next item, if it has been read and has found no room.
    unplaced: Option<(Item<T, F>, Refused)>,
}

impl<I, F, T> Map<I, F, T>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    #[track_caller]
    fn new<R>(task: TaskBuilder<'_, R>, items: I, f: F, order: Order) -> Self {
        let credit = if items.size_hint().0 == 0 { Patience::AT_FIRST } else { Duration::ZERO };
        Self {
            items: items.fuse(),
            f: Arc::new(f.into()),
            window: Window::new(&task.pool.config(), task.pool.0.now()),
            patience: Patience { credit, latency: Duration::ZERO },
            pool: task.pool.clone(),
            rejection: task.rejection,
            description: task.description,
            site: Location::caller(),
            order,
            in_flight: VecDeque::new(),
            unplaced: None,
        }
    }

    /// The items whose result may be yielded next.
    fn candidates(&self) -> impl Iterator<Item = &Result<Item<T, F>, Rejected>> {
        self.in_flight.iter().take(match self.order {
            Order::OfItems => 1,
            Order::OfEnding => usize::MAX,
        })
    }

    fn first_ready(&self) -> Option<usize> {
        self.candidates().position(|item| item.as_ref().map_or(true, Item::has_ended))
    }

    /// Offers items until the window is full, or there is a result that a read could hold up. It waits for room only while
    /// there is no result to yield.
    fn fill(&mut self) {
        while self.in_flight.len() < self.window.size {
            let (item, entry) = match self.unplaced.take() {
                Some((item, refused)) => (item, refused.entry),
                None if self.has_result_in_time() => return,
                None => {
                    let (asked_at, clock) = (self.pool.0.now(), self.pool.0.clock.clone());
                    let Some((input, f)) = self.items.next().map(|input| (input, self.f.clone())) else { return };
                    let ((body, handle), read_at) =
                        (with_handle(move || (f(input), f, clock.now())), self.pool.0.now());
                    self.patience.credit = self.patience.credit.max(read_at.since(asked_at) / 2);
                    (Item { handle, read_at }, batch::entry(&self.pool.0, self.description.clone(), body, self.site))
                }
            };
            let offer = match batch::offer(&self.pool, entry, self.rejection.as_ref()) {
                Offer::NoRoom(refused) if self.first_ready().is_none() => self.wait_for_room(refused),
                offer => offer,
            };
            match offer {
                Offer::Taken => self.in_flight.push_back(Ok(item)),
                Offer::Rejected(rejected) => self.in_flight.push_back(Err(rejected)),
                Offer::NoRoom(refused) => return self.unplaced = Some((item, refused)),
            }
        }
    }

    fn has_result_in_time(&mut self) -> bool {
        let Patience { credit, latency } = self.patience;
        if credit < Patience::LEAST || self.in_flight.is_empty() {
            return false;
        }
        let start = self.pool.0.now();
        self.wait(Deadline::after(if latency <= credit { credit } else { Duration::ZERO }));
        self.patience.credit = credit.saturating_sub(self.pool.0.now().since(start));
        self.first_ready().is_some()
    }

    /// A task cannot wait, since its end may be all that could make room.
    fn wait_for_room(&self, refused: Refused) -> Offer {
        let engine = &self.pool.0;
        match batch::is_in_task() {
            true if self.in_flight.is_empty() => batch::judge(engine, admission::insist(engine, refused.entry)),
            true => Offer::NoRoom(refused),
            false => {
                self.candidates().flatten().for_each(Item::listen);
                let cutoff = || self.first_ready().map_or(Deadline::Never, |_| Deadline::now());
                batch::judge(engine, waiting::offer_blocking(engine, refused, cutoff))
            }
        }
    }

    /// Blocks until a result may be yielded, or the deadline.
    fn wait(&self, deadline: Deadline) {
        let listen = || self.candidates().flatten().for_each(Item::listen);
        let tasks = || self.candidates().flatten().map(|item| item.handle.task());
        let unstarted = || tasks().filter(|task| !task.control().has_started());
        let help =
            || unstarted().take(TASKS_TRIED).chain(tasks().take(1)).any(|task| help::towards(&self.pool.0, &*task));
        batch::wait(deadline, || self.first_ready().is_some(), help, || (listen(), tasks().collect()));
    }

    /// Sleeps through most of a window of short items, so as to be woken once for all of them.
    fn nap(&self) {
        // The last quarter keeps the workers busy while this thread wakes.
        let late = self.in_flight.get(self.in_flight.len() * 3 / 4).and_then(|item| item.as_ref().ok());
        let could_help = || RunContext::current_worker().is_some_and(|worker| worker.pool == self.pool.0.id);
        if let Some(item) = late.filter(|_| self.window.has_short_items() && !could_help()) {
            item.listen();
            let _call = PoolCall::Join.enter();
            Deadline::after(batch::LONGEST_NAP).park_until(|| item.has_ended().then_some(()));
        }
    }
}

impl<I, F, T> Iterator for Map<I, F, T>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    type Item = Result<T, InvokeError>;

    fn next(&mut self) -> Option<Self::Item> {
        let _driving = self.pool.0.begin_wait();
        self.fill();
        if !self.in_flight.is_empty() && self.first_ready().is_none() {
            self.nap();
            self.wait(Deadline::Never);
        }
        let item = self.in_flight.remove(self.first_ready()?)?;
        self.window.count_result(&self.pool.0.clock);
        Some(item.map_err(InvokeError::Rejected).and_then(|Item { handle, read_at }| {
            let (result, _, ended_at) = handle.join().map_err(InvokeError::Join)?;
            self.patience.latency = ended_at.since(read_at);
            Ok(result)
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let ((least, most), read) =
            (self.items.size_hint(), self.in_flight.len() + usize::from(self.unplaced.is_some()));
        (least.saturating_add(read), most.and_then(|most| most.checked_add(read)))
    }
}

impl<I, F, T> Drop for Map<I, F, T> {
    fn drop(&mut self) {
        // The last first, or interrupting a running task would let a queued one start.
        self.in_flight.iter().rev().flatten().for_each(|item| item.handle.interrupt());
    }
}
