//! Every figure that a judgement turns on, with its reason. A rule's own file has only its logic.
//!
//! A share is from 0 to 1. Times that are compared with measured means are in seconds.

use std::time::Duration;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// How far back the rules look for what is going on now.
pub(crate) const RECENT: Duration = millis(4_000);
/// How far back they look for whether it has lasted.
pub(crate) const LATELY: Duration = millis(8_000);
/// Trouble is still going on if it showed this recently. It is four ticks, so that one good tick does not end it.
pub(crate) const JUST_NOW: Duration = millis(1_000);
/// The same, for things that come a few to a second at most: failures, and submitters that are held.
pub(crate) const A_MOMENT_AGO: Duration = millis(1_500);
/// The most culprits, stacks, and lines about single tasks, in one finding. More would not be read.
pub(crate) const LISTED: usize = 5;

/// What is usual, and what counts as trouble.
pub(crate) mod baseline {
    use super::*;
    /// Trouble begins before it shows, so a tick is learned from only once the pool has stayed well this long after it.
    pub(crate) const PROBATION: Duration = millis(1_500);
    /// In seconds. With the probation, a baseline is usable after three.
    pub(crate) const LEAST_LEARNED: f64 = 1.4;
    /// In seconds of wellness. What was learned that long ago counts for about a third.
    pub(crate) const MEMORY: f64 = 600.0;
    /// Runs that are slow for this long, with nobody waiting, are the new usual.
    pub(crate) const LONGEST_HARMLESS: Duration = millis(300_000);
    /// Fewer runs do not show how long the long ones are.
    pub(crate) const FEWEST_RUNS: f64 = 10.0;
    /// A run this many times its usual length is a cost in itself, even if nobody waits.
    pub(crate) const MANY_TIMES: f64 = 10.0;
    /// Of one thread's time. A submitter that waits less than this for room is only being paced.
    pub(crate) const BLOCKED_SHARE: f64 = 0.25;
    /// Trouble is given a cause once there has been this much of it. Less cannot be told from the calm before it.
    pub(crate) const SHORTEST_TROUBLE: Duration = millis(1_200);
    /// With no history, a backlog this old stands in for that.
    pub(crate) const OLD_BACKLOG: Duration = millis(3_000);
}

/// A process that stood still.
pub(crate) mod pause {
    use super::*;
    /// A sleeper is not kept from a core for this long, even on a crowded machine or under a CPU quota.
    pub(crate) const SHORTEST: Duration = millis(500);
}

/// What samples of threads show.
pub(crate) mod threads {
    /// Fewer samples give no share worth stating.
    pub(crate) const FEWEST_SAMPLES: usize = 8;
    /// A place is named as the one where the time goes if this share of the samples is there, of at least so many.
    pub(crate) const MAIN_SHARE: f64 = 0.5;
    pub(crate) const FEWEST_FOR_A_PLACE: usize = 4;
    /// The threads are all said to be in one place if this share is. Of a few, one that is elsewhere may be the cause.
    pub(crate) const NEARLY_ALL: f64 = 0.95;
    /// In bytes. A `RwLock` has two words of four, and two locks are at least eight apart.
    pub(crate) const ONE_LOCK: u64 = 4;
    /// Tasks are computing if they want a core this much of the time, or together use this much of all cores.
    pub(crate) const COMPUTING_SHARE: f64 = 0.6;
    pub(crate) const CORES_FULL: f64 = 0.8;
    /// In cores. Tasks that sleep, and together use less than this, want a core only to wake up on.
    pub(crate) const CORES_UNUSED: f64 = 0.02;
    /// Tasks shorter than this are hard to catch running, but have no time to wait for anything.
    pub(crate) const SHORTEST_SLEEP: f64 = 10e-6;
    /// Watching may stop early if the computing share is below the first, or above the second in that many samples.
    /// Computing takes more proof, since on a busy machine a task that has just woken waits for a core too.
    pub(crate) const CLEARLY_ASLEEP: f64 = 0.2;
    pub(crate) const CLEARLY_COMPUTING: (f64, usize) = (0.95, 24);
}

/// Whether runs queue somewhere. The tests of `threads::pace` give the error rates.
pub(crate) mod pace {
    /// Fewer workers, or fewer runs, fall into an even pace by chance.
    pub(crate) const FEWEST_WORKERS: usize = 4;
    pub(crate) const FEWEST_RUNS: usize = 16;
    /// Over more starts than this, any pace is even.
    pub(crate) const MOST_SERVERS: usize = 4;
    /// Starts are evenly paced if no more than this share of their gaps is short, or long.
    pub(crate) const UNEVEN_GAPS: f64 = 0.15;
    /// Of the mean. Of independent runs, 45% of the gaps are shorter than the first. Gaps over several starts vary less.
    pub(crate) const EVEN_FOR_ONE: f64 = 0.6;
    pub(crate) const EVEN_FOR_SEVERAL: f64 = 0.93;
    /// With fewer samples in a run, some runs would be missed.
    pub(crate) const SAMPLES_PER_RUN: f64 = 2.4;
    /// A correlation of so many runs counts if it is this large, and so many standard errors from none.
    pub(crate) const FEWEST_TO_CORRELATE: usize = 32;
    pub(crate) const CORRELATION: f64 = 0.35;
    pub(crate) const CORRELATION_ERRORS: f64 = 3.3;
    /// Of the mean run. Less is the machine's jitter, which all runs share.
    pub(crate) const LEAST_SPREAD: f64 = 0.04;
}

pub(crate) mod contention {
    /// Of four workers, one waits this much only if the lock is nearly always taken.
    pub(crate) const LEAST_SHARE: f64 = 0.2;
    /// Three rounds of four workers. One round may catch a chance meeting at a lock.
    pub(crate) const FEWEST_SAMPLES: usize = 12;
    /// A variance takes about a second of rounds, each with enough workers for some to hold and some to wait.
    pub(crate) const FEWEST_ROUNDS: usize = 14;
    pub(crate) const FEWEST_WORKERS: usize = 3;
    /// The variance of the number of holders, as a share of what workers that wait independently would give.
    pub(crate) const STEADY: f64 = 0.35;
    /// A few rounds fall between one holder and the next.
    pub(crate) const MOST_ROUNDS_UNHELD: f64 = 0.04;
    /// Where no address shows that the waiters want one thing, this share of the workers must be waiting.
    pub(crate) const LEAST_SHARE_TO_INFER: f64 = 0.4;
    /// A holder is there whenever somebody waits, but for hand-overs. Work outside the lock comes and goes.
    pub(crate) const HOLDER_PRESENCE: f64 = 0.8;
}

pub(crate) mod stall {
    use super::*;
    /// The workers are sampled from this much silence on, so that there is evidence by the time it is a stall.
    pub(crate) const SUSPECTED: Duration = millis(1_000);
    /// Longer than a retransmission, a failover or a pause for garbage collection downstream mostly takes.
    pub(crate) const SHORTEST: Duration = millis(3_000);
    /// Where the only sign is one long run, or nothing is known of what is usual.
    pub(crate) const SHORTEST_DOUBTFUL: Duration = millis(4_500);
    /// Where nothing is known of what is usual, and the workers' waits may yet time out.
    pub(crate) const SHORTEST_BLIND: Duration = millis(60_000);
    /// A run is overdue at this many times its usual length if tasks wait, and at `baseline::MANY_TIMES` if none do.
    pub(crate) const TIMES_USUAL: f64 = 5.0;
    /// And never below this many times a run of its name that did end, since it may be another such.
    pub(crate) const TIMES_ENDED: f64 = 2.0;
    /// The runs that a stall held up stay among the recent ones for this long.
    pub(crate) const ECHO: Duration = millis(6_000);
    /// Two readings of one task's age put its start this far apart at most.
    pub(crate) const START_ERROR: Duration = millis(100);
    /// A shutdown that drains at all finishes a task in this time.
    pub(crate) const SHUTDOWN_PATIENCE: Duration = millis(3_000);
}

pub(crate) mod stuck {
    use super::*;
    /// No run is judged by its name's others before this, or before this share of `stuck_after`: the same by default.
    pub(crate) const SHORTEST: Duration = millis(5_000);
    pub(crate) const SHARE_OF_THE_LIMIT: f64 = 1.0 / 12.0;
    /// Times the 99th percentile. A heavy tail gives one run of five times that every few minutes, and never two at once.
    pub(crate) const TIMES_LONG_FOR_SEVERAL: f64 = 5.0;
    pub(crate) const TIMES_LONG_FOR_ONE: f64 = 30.0;
    /// A task that heeds its interrupt has ended this long after its run timeout.
    pub(crate) const GRACE: Duration = millis(1_000);
    /// Connecting takes less than this, even with a retry.
    pub(crate) const START_HOOK: Duration = millis(3_000);
}

pub(crate) mod change {
    /// Shorter runs are timed mostly by chance: one loss of the core makes them many times longer.
    pub(crate) const SHORTEST_TELLING_RUN: f64 = 100e-6;
    /// A change matters if it accounts for this share of the workers' time.
    pub(crate) const MATERIAL_SHARE: f64 = 0.2;
    /// A slowdown is this ratio, plus so many standard errors of the mean of runs that vary as much as they last.
    pub(crate) const LEAST_SLOWDOWN: f64 = 1.2;
    pub(crate) const SLOWDOWN_ERRORS: f64 = 3.0;
    /// Fewer are single slow runs. It is also the least rise in a count of arrivals.
    pub(crate) const FEWEST_TASKS: f64 = 3.0;
    /// A slowdown that is news even beside bursts, which slow a machine by themselves.
    pub(crate) const GROSS: f64 = 3.0;
    /// A rise by half must be seen through the noise of a few seconds' count, which is so many standard errors.
    pub(crate) const LEAST_SURGE: f64 = 1.3;
    pub(crate) const SURGE_ERRORS: f64 = 2.0;
    /// A surge harms this share of its ticks. Less is a series of bursts.
    pub(crate) const HARMED_SHARE: f64 = 0.7;
    /// Beside another change, one counts if it is at least this power of the other, taken as at most the second figure.
    pub(crate) const LEAST_POWER: f64 = 0.3;
    pub(crate) const LARGEST_RATIO: f64 = 100.0;
    /// Tasks compute more if their CPU rose this many times, by this share of the added time, and they want a core this
    /// much. A name's CPU is only its share of the pool's, so all three must agree.
    pub(crate) const MORE_CPU: f64 = 1.75;
    pub(crate) const CPU_SHARE_OF_ADDED: f64 = 0.1;
    pub(crate) const RUNNABLE_SHARE: f64 = 0.4;
    /// The added time is put down to what takes this share of it.
    pub(crate) const MOST_OF_ADDED: f64 = 0.5;
}

pub(crate) mod starvation {
    use super::*;
    /// With no baseline, a busy moment on the machine must not be taken for the cause.
    pub(crate) const SHORTEST_WITHOUT_BASELINE: Duration = millis(5_000);
    /// Of the time in tasks. Some wait for a core is normal after each sleep.
    pub(crate) const WAITING_SHARE: f64 = 0.5;
    /// A pool that gets this many times its usual cores, and this many more, has been asked for more.
    pub(crate) const MORE_THAN_USUAL: (f64, f64) = (1.3, 0.05);
    /// Of the cores that the workers could use. With one busy neighbour for each, they would still get half.
    pub(crate) const MOST_RECEIVED: f64 = 0.4;
}

pub(crate) mod size {
    use super::*;
    /// Room for bursts, and for working off the backlog.
    pub(crate) const HEADROOM: f64 = 1.25;
    /// A size has room to work off a full queue in this many seconds, but is at most doubled for that.
    pub(crate) const DRAIN: f64 = 3.5;
    /// With chance arrivals, waits grow long once the work needs this share of the threads.
    pub(crate) const FULL: f64 = 0.85;
    /// The same for cores, of which the rest of the process needs some.
    pub(crate) const CORES_FULL: f64 = 0.95;
    /// Advice that wobbles with the figures cannot be followed, so it stands while it is within these shares of them.
    pub(crate) const STILL_RIGHT: (f64, f64) = (0.9, 1.05);
    /// In threads. So small a fraction is an error of measurement, and is not rounded up.
    pub(crate) const ROUNDING: f64 = 0.05;
    /// At least so many arrivals, with under this share in the later half of the time, were a batch and are no rate.
    pub(crate) const BATCH: (f64, f64) = (20.0, 0.05);
    /// A run is not finishing at this many times its name's length, or, for short runs, after this many seconds.
    pub(crate) const UNFINISHED: (f64, f64) = (4.0, 0.5);
    /// Runs end by giving up if they are this many times longer than usual, and last this share of a timeout.
    pub(crate) const TIMING_OUT: (f64, f64) = (2.0, 0.9);
    /// Nothing that is merely slow takes this many times its usual time, and needs that many times the pool's threads.
    pub(crate) const BROKEN: (f64, f64) = (50.0, 10.0);
    /// Nor does a pool's main work take this many times its usual time.
    pub(crate) const BROKEN_FOR_ALL: f64 = 100.0;
    /// More threads have paid if throughput rose by this share of the rise in busy threads.
    pub(crate) const LEAST_RETURN: f64 = 0.25;
    /// A rise that is large enough to judge that by, and the least by which runs lengthen at a service's limit.
    pub(crate) const CLEAR_RISE: f64 = 1.5;
    /// Two measurements of one throughput are within this share of each other.
    pub(crate) const SAME_THROUGHPUT: f64 = 0.8;
    /// Throughput is first measured over this many seconds in which every worker is busy, or until enough runs have ended.
    pub(crate) const FIRST_FULL: f64 = 0.5;
    /// An even pace is not the sender's own if it is this much slower.
    pub(crate) const SLOWER_THAN_SENT: f64 = 1.15;
    /// The pool's pace is a name's if that makes up this share of the runs.
    pub(crate) const ONE_NAME: f64 = 0.8;
    /// A server on this machine is short of CPU if the machine is this busy, with this many runnable threads for each
    /// worker that waits for it.
    pub(crate) const MACHINE_FULL: (f64, f64) = (0.85, 0.7);
    /// And if that is this much busier than it was while the pool was well. A machine that is always full shows nothing.
    pub(crate) const MACHINE_RISE: f64 = 0.3;
    /// In seconds of trouble. It takes that many runs to show that slowed tasks queue at a server with several slots.
    pub(crate) const SIGNS_SHOW: f64 = 3.5;
    /// A sign that threads will not help stands for this long, since the figures behind it are noisy.
    pub(crate) const DOUBT_STANDS: Duration = LATELY;
}

pub(crate) mod tenants {
    /// A tenant is listed if it has this share of the tasks or of the workers' time. Less is one among many.
    pub(crate) const LEAST_SHARE: f64 = 0.05;
    /// The most tenants whose figures are added up at once. A pool reports up to 16 in a tick.
    pub(crate) const KEPT: usize = 32;
    /// One tenant has most of something at this share. Two that are alike have about half each.
    pub(crate) const MOST: f64 = 0.6;
    /// Its tasks are the slow ones if they run this many times as long as the others'.
    pub(crate) const FAR_LONGER: f64 = 2.0;
    /// Fewer runs give no mean.
    pub(crate) const FEWEST_RUNS: f64 = 3.0;
}

pub(crate) mod saturation {
    use super::*;
    /// The monitor judges it on this much of the past: four ticks, and some slack.
    pub(crate) const SAMPLED: Duration = millis(1_100);
    /// A pool that cannot grow is left alone while its tasks wait less than this.
    pub(crate) const BRIEF_WAIT: Duration = millis(20);
    /// A series of refusals is over after this many of its usual gaps, but within these bounds.
    pub(crate) const GAPS: u32 = 4;
    pub(crate) const SHORT_SILENCE: Duration = millis(250);
    pub(crate) const LONG_SILENCE: Duration = millis(5_000);
    /// How busy the workers must be to confirm a sign. With no queue to smooth its arrivals, a pool refuses work long
    /// before they always are. A lone refusal, or a brief wait, says little unless they are.
    pub(crate) const BUSY_WHILE_REFUSING: f64 = 0.25;
    pub(crate) const BUSY_WITH_A_BACKLOG: f64 = 0.5;
    pub(crate) const ALWAYS_BUSY: f64 = 0.9;
    /// Of one thread's time. It confirms by itself that submitters are held.
    pub(crate) const BLOCKED_SHARE: f64 = 0.5;
}

pub(crate) mod bursts {
    use super::*;
    /// From a queue that is near empty to the end of the overflow. One that lasts longer is an overload.
    pub(crate) const LONGEST: Duration = millis(1_600);
    /// Of the capacity. Steady traffic leaves this much in a queue that is keeping up.
    pub(crate) const NEAR_EMPTY: f64 = 0.2;
    /// For how long after the last burst the next is expected: their usual gap within these bounds, and two ticks.
    pub(crate) const LULL: (Duration, Duration) = (millis(2_000), millis(5_000));
    pub(crate) const LULL_SLACK: Duration = millis(500);
    /// Bursts within ticks: for this many seconds, this share of the ticks overflows and that share ends near empty.
    pub(crate) const STEADY_LOSS: (f64, f64, f64) = (2.0, 0.75, 0.25);
    /// Workers have time to spare if they are under half busy, or under the second share with work for under the third.
    pub(crate) const TIME_TO_SPARE: (f64, f64, f64) = (0.5, 0.8, 0.9);
}

pub(crate) mod failures {
    use super::*;
    /// Fewer are an accident.
    pub(crate) const FEWEST: u32 = 5;
    /// The same for a periodic job, whose runs are few.
    pub(crate) const FEWEST_OF_A_JOB: u64 = 2;
    /// In seconds. So are a handful that fail together, unless their runs took this long.
    pub(crate) const SHORTEST_STORM: f64 = 0.75;
    /// With no baseline, only a name whose every task fails is plainly wrong, and only after this many seconds.
    pub(crate) const SHORTEST_WITHOUT_BASELINE: f64 = 3.0;
    /// Far more is this many times the usual share, but at least and at most these shares above it.
    pub(crate) const FAR_MORE: (f64, f64, f64) = (3.0, 0.04, 0.3);
    /// And beyond chance: by this many standard errors, or as a series with this probability.
    pub(crate) const ERRORS: f64 = 3.0;
    pub(crate) const UNLIKELY: f64 = 1e-4;
    /// The next wave of timeouts is expected for this many times the length of the runs that failed.
    pub(crate) const NEXT_WAVE: f64 = 1.5;
    /// What sets a storm off may fail this long before the storm shows.
    pub(crate) const LEAD: Duration = millis(750);
    /// A storm is over, and a routine message forgotten, after this long.
    pub(crate) const QUIET: Duration = millis(5_000);
}

pub(crate) mod holding {
    /// In seconds. A submitter that is held for a moment is what `Block` and `CallerRuns` are for.
    pub(crate) const SHORTEST: f64 = 2.0;
    /// Of one thread's time. Less does not starve its other work.
    pub(crate) const LEAST_SHARE: f64 = 0.1;
    /// More of the time than this, with the error of measurement, is that of several threads of one name.
    pub(crate) const ONE_THREAD: f64 = 1.05;
}

pub(crate) mod waste {
    use super::*;
    /// Fewer abandoned tasks, or for fewer seconds, are one caller that has left.
    pub(crate) const FEWEST_ABANDONED: u32 = 5;
    pub(crate) const SHORTEST_ABANDONING: f64 = 1.25;
    /// Of the workers' time, in a pool in trouble. Hedged requests waste less.
    pub(crate) const ABANDONED_SHARE: f64 = 0.25;
    /// In a pool that keeps up: of the workers' time, and of the workers that are busy.
    pub(crate) const NEARLY_ALL: f64 = 0.8;
    /// Threads that start again after a longer rest than this were right to retire.
    pub(crate) const LONGEST_CHURN_GAP: Duration = millis(120_000);
    /// Fewer starts, or later runs to compare them with, give no mean.
    pub(crate) const FEWEST_RUNS: f64 = 3.0;
    /// A first run matters at this many times a later one, if it adds this share of `wait_target`.
    pub(crate) const COSTLY_START: (f64, f64) = (4.0, 0.25);
    /// The keep-alive advised, in longest gaps, so that a longer one is outlasted too.
    pub(crate) const KEEP_ALIVE_GAPS: u32 = 3;
}

pub(crate) mod episode {
    use super::*;
    /// An episode is over after this long without trouble. It is longer than any finding lingers.
    pub(crate) const QUIET: Duration = millis(5_000);
    /// Two versions of a finding are about as bad if their weights are within this share.
    pub(crate) const AS_BAD: f64 = 0.95;
    /// A finding that held for less than this share of the longest one's time does not stand for the episode. A stall
    /// is named two seconds after the saturation that it causes.
    pub(crate) const TITLE_SHARE: f64 = 0.1;
    /// Harmful advice is worse than none, so a size is dropped if there was evidence against it for this share of the
    /// time that there was evidence for it.
    pub(crate) const DOUBT: f64 = 0.5;
}

pub(crate) mod adaptive {
    use super::*;
    /// Long enough to measure, and to see a lock.
    pub(crate) const BEHIND_BEFORE_GROWING: Duration = millis(700);
    /// Longer than the gaps in most uneven loads.
    pub(crate) const CALM_BEFORE_SHRINKING: Duration = millis(3_000);
    /// Of the size. A pool that is behind with fewer busy does not lack threads.
    pub(crate) const BUSY_TO_GROW: f64 = 0.6;
    /// A backlog is given threads to be gone in about this many seconds, up to this many times the work.
    pub(crate) const DRAIN: f64 = 2.0;
    pub(crate) const MOST_FOR_A_BACKLOG: f64 = 1.8;
    /// In seconds. A pool with enough threads grows for a backlog that would take longer than the first to work off,
    /// and is catching up with one that takes longer than the second. A shorter one that stays is a sign of lumps.
    pub(crate) const BACKLOG: (f64, f64) = (3.0, 0.5);
    /// Lumps that lose nothing must go on for this many seconds. They get this many times the size.
    pub(crate) const LUMPS: (f64, f64) = (1.5, 1.5);
    /// In seconds. A step is judged once its first runs have ended, but no later than this.
    pub(crate) const LONGEST_SETTLING: f64 = 30.0;
    /// Of the size. With fewer busy, the new threads have nothing in their way.
    pub(crate) const CAUGHT_UP: f64 = 0.9;
    /// Work or throughput that has fallen to this share has clearly fallen.
    pub(crate) const CLEAR_FALL: f64 = 0.7;
    /// A smaller surplus would be needed again at once.
    pub(crate) const SURPLUS: f64 = 1.2;
    /// After a step that did not pay, doubling each time that it happens again.
    pub(crate) const FIRST_PAUSE: Duration = millis(10_000);
    pub(crate) const LONGEST_PAUSE: Duration = millis(160_000);
    /// When every worker has been blocked for this long with tasks queued, another is tried, up to this many. That
    /// serves work that has nothing to do with the blockage, and hardly adds to the load on a hung service.
    pub(crate) const BLOCKED_BEFORE_TRYING: Duration = millis(2_000);
    pub(crate) const MOST_TRIED: usize = 2;
}
