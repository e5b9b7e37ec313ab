//! Looking at a pool from outside.

use std::time::Duration;

use super::Core;
use crate::clock::Stamp;
use crate::config::Queue;
use crate::event::RecordedEvent;
use crate::raw::ThreadProbe;
use crate::stats::{Stats, TaskInfo};
use crate::sync::Acquire;

impl Core {
    pub(crate) fn stats(&self) -> Stats {
        // With every worker busy, nobody else would notice the backlog.
        self.promote_all_due();
        let mut stats = self.read_numbers();
        if stats.queued > 0 {
            stats.oldest_queued = self.queued_tasks(1).first().map_or(Duration::ZERO, |task| task.age);
        }
        stats
    }

    /// All of the statistics that can be had without running user code.
    pub(super) fn read_numbers(&self) -> Stats {
        // The state first: if it is Terminated, what follows is final.
        let mut stats = Stats::empty(&self.name, self.state());
        let config = self.config.lock();
        (stats.core_threads, stats.max_threads) = (config.core_threads, config.reachable_threads());
        stats.keep_alive = config.keep_alive;
        stats.queue_capacity = if let Queue::Bounded(capacity) = config.queue { Some(capacity) } else { None };
        drop(config);

        let crew = self.crew.lock();
        let blocks: Vec<_> = crew.workers().map(|worker| &worker.block).collect();
        self.ledger.read_into(&mut stats, &crew.retired, &blocks, &self.clock);
        stats.threads =
            crew.workers().filter(|worker| !worker.is_dying.load(Acquire)).count().max(stats.active_threads);
        stats.largest_threads = crew.largest;
        stats.cpu =
            ThreadProbe::SUPPORTED.then(|| crew.workers().map(|w| w.cpu_time()).sum::<Duration>() + crew.retired.cpu);
        drop(crew);

        let age = self.clock.since(self.born);
        self.peak.record(age, stats.queued);
        stats.queue_peak = self.peak.read(age);
        (stats.blocked_submitters, stats.submit_blocked) = self.room.read(&self.clock);
        stats.events_dropped = self.hub.dropped();
        stats.callback_panics = self.shield.panics();
        stats.incidents = self.incidents.count();
        self.read_schedules(&mut stats);
        stats
    }

    #[inline(never)]
    pub(super) fn sample_depth(&self, now: Stamp) {
        // The gate also counts hand-offs, and the extra ticket of an eviction.
        self.peak.record(self.clock.between(self.born, now), self.gate.depth().min(self.limits.capacity()));
    }

    pub(crate) fn queued_tasks(&self, limit: usize) -> Vec<TaskInfo> {
        self.promote_all_due();
        let (entries, husks) = self.queue.peek(limit, |entry| (entry.name(), entry.site, entry.stamp));
        self.discard_husks(husks);
        let now = self.clock.now();
        let describe =
            |(name, site, since)| TaskInfo::new(self.names().label(name), site, self.clock.between(since, now));
        entries.into_iter().map(describe).collect()
    }

    pub(crate) fn running_tasks(&self) -> Vec<TaskInfo> {
        let crew = self.crew.lock();
        let running = crew.workers().filter_map(|worker| {
            let task = worker.block.running()?;
            let info = TaskInfo::new(self.names().label(task.name), task.site, self.clock.since(task.since));
            Some(TaskInfo { thread: Some(worker.name.to_string()), ..info })
        });
        let mut tasks: Vec<_> = running.collect();
        tasks.sort_by_key(|task| std::cmp::Reverse(task.age));
        tasks
    }

    pub(crate) fn recent_events(&self) -> Vec<RecordedEvent> {
        self.hub.recent()
    }
}
