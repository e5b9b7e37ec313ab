//! Running a function on each item of an iterator, with a bounded number in flight.

use std::collections::VecDeque;
use std::iter::Fuse;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::batch::{Batch, Help, Member, Offer};
use super::{Description, InvokeError, TaskBuilder, ThreadPool, Verdict};
use crate::clock::Stamp;
use crate::config::Config;
use crate::engine::admission::Refused;
use crate::sync::{CachePadded, Deadline, now};
use crate::task::{Rejected, Site, with_handle};

/// # Running many
impl ThreadPool {
    /// Runs `f` on each item, as a task of its own, and yields one result for each, in the items' order.
    ///
    /// It is lazy. Items are read as results are asked for, and ahead of them by four for each thread. While items take
    /// only microseconds that grows, to at most 128 for each thread. So the input may be endless. If reading an item
    /// blocks, so does the result that was asked for.
    ///
    /// A full queue is waited for, whatever the pool's rejection policy. A panic is that item's error, and the others go
    /// on. Dropping the iterator cancels the items that have not started, and [interrupts](crate::current) the rest.
    /// Inside one of the pool's own tasks, it runs items on that worker while it waits.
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

    fn new(config: &Config) -> Self {
        let smallest = Self::SMALLEST_PER_THREAD * config.max_threads.min(Self::MOST_THREADS).max(config.core_threads);
        Self { size: smallest, smallest, yielded: 0, since: Stamp::now() }
    }

    fn has_short_items(&self) -> bool {
        self.size > self.smallest
    }

    fn count_result(&mut self) {
        self.yielded += 1;
        if self.yielded < self.size {
            return;
        }
        let size = match self.since.elapsed() {
            turn if turn < Self::QUICK_TURN => self.size * 2,
            turn if turn > 4 * Self::QUICK_TURN => self.size / 2,
            _ => self.size,
        };
        let largest = self.smallest / Self::SMALLEST_PER_THREAD * Self::LARGEST_PER_THREAD;
        (self.size, self.yielded, self.since) = (size.clamp(self.smallest, largest), 0, Stamp::now());
    }
}

/// The task of one item. It gives its reference to the function back with its result.
type Item<T, F> = Member<(T, Arc<CachePadded<F>>)>;

struct Map<I, F, T> {
    items: Fuse<I>,
    /// Apart from its reference count, which only this thread writes.
    f: Arc<CachePadded<F>>,
    batch: Batch,
    description: Description,
    site: Site,
    order: Order,
    window: Window,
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
        Self {
            items: items.fuse(),
            f: Arc::new(f.into()),
            window: Window::new(&task.pool.config()),
            batch: Batch::new(task.pool, task.rejection),
            description: task.description,
            site: Location::caller(),
            order,
            in_flight: VecDeque::new(),
            unplaced: None,
        }
    }

    /// The items whose result may be yielded next.
    fn candidates(&self) -> impl Iterator<Item = &Result<Item<T, F>, Rejected>> + Clone {
        self.in_flight.iter().take(match self.order {
            Order::OfItems => 1,
            Order::OfEnding => usize::MAX,
        })
    }

    fn first_ready(&self) -> Option<usize> {
        self.candidates().position(|item| item.as_ref().map_or(true, Member::has_ended))
    }

    /// Offers items until the window is full. It waits for room only while there is no result to yield.
    fn fill(&mut self) {
        while self.in_flight.len() < self.window.size {
            let (member, entry) = match self.unplaced.take() {
                Some((member, refused)) => (member, refused.entry),
                None => {
                    let Some((item, f)) = self.items.next().map(|item| (item, self.f.clone())) else { return };
                    let (body, handle) = with_handle(move || (f(item), f));
                    let entry = self.description.clone().entry_in_context(self.batch.engine(), body, self.site);
                    (Member::new(handle, self.site), entry)
                }
            };
            let offer = match self.batch.offer(&member, entry) {
                Offer::NoRoom(refused) if self.first_ready().is_none() => {
                    self.candidates().flatten().for_each(Member::listen);
                    let cutoff = || self.first_ready().map_or(Deadline::Never, |_| Deadline::At(now()));
                    self.batch.wait_for_room(&member, refused, &cutoff)
                }
                offer => offer,
            };
            match offer {
                Offer::Taken => self.in_flight.push_back(Ok(member)),
                Offer::Rejected(rejected) => self.in_flight.push_back(Err(rejected)),
                Offer::NoRoom(refused) => return self.unplaced = Some((member, refused)),
            }
        }
    }

    /// Blocks until a result may be yielded.
    fn wait(&self) {
        if self.window.has_short_items() && !self.batch.is_on_worker() {
            // The last quarter keeps the workers busy while this thread wakes.
            self.in_flight.get(self.in_flight.len() * 3 / 4).into_iter().flatten().for_each(Member::nap);
        }
        self.batch.wait_for_any(self.candidates().flatten(), Help::All);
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
        self.fill();
        while !self.in_flight.is_empty() {
            if let Some(item) = self.first_ready().and_then(|place| self.in_flight.remove(place)) {
                self.window.count_result();
                let join =
                    |member: Item<T, F>| member.handle.join().map(|(result, _)| result).map_err(InvokeError::Join);
                return Some(item.map_err(InvokeError::Rejected).and_then(join));
            }
            self.wait();
        }
        None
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
        self.in_flight.iter().rev().flatten().for_each(|member| member.handle.interrupt());
    }
}
