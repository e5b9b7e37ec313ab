//! Clients that arrive at random, however the server is doing, and what they get.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::servers::Submit;
use crate::{RUN, WORKERS};

/// In seconds. A retry comes between a half and one and a half times this after the loss is known.
const BACK_OFF: f64 = 0.1;

/// Times are in seconds from its start.
pub struct Load {
    /// In multiples of what the workers can serve.
    pub level: f64,
    /// How long a client waits for the answer to one attempt.
    pub patience: f64,
    /// How often it tries again after a refusal or a timeout. It heeds no `Retry-After`.
    pub retries: u32,
    /// From this time on, runs are so many times longer.
    pub slowdown: (f64, f64),
    /// This often, so many more arrive at once.
    pub burst: Option<(f64, usize)>,
    pub judged: Range<f64>,
}

pub struct Score {
    /// The share of the workers' time that went on answers which came in time.
    pub useful: f64,
    /// The share of the requests that got such an answer.
    pub served: f64,
    /// Of those, in seconds from their first attempt.
    pub median: Option<f64>,
    pub p99: Option<f64>,
    /// The median time that an attempt took to be refused or given up.
    pub told_after: Option<f64>,
}

/// One attempt at a request. To drop it is to refuse it.
pub struct Job {
    /// When its client gives up.
    pub deadline: Instant,
    length: Duration,
    ran_for: Option<Duration>,
    attempt: usize,
    answers: mpsc::Sender<(usize, Instant, Option<Duration>)>,
}

impl Job {
    pub fn run(mut self) {
        let start = Instant::now();
        std::thread::sleep(self.length);
        self.ran_for = Some(start.elapsed());
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = self.answers.send((self.attempt, Instant::now(), self.ran_for));
    }
}

#[derive(Clone, Copy)]
struct Attempt {
    first_sent: f64,
    sent: f64,
    retries_left: u32,
}

impl Load {
    pub fn steady(level: f64) -> Self {
        Self { level, patience: 0.5, retries: 0, slowdown: (0.0, 1.0), burst: None, judged: 3.0..7.0 }
    }

    /// They go on until every request that is judged has had its last chance.
    fn end(&self) -> f64 {
        self.judged.end + f64::from(self.retries + 1) * (self.patience + 1.5 * BACK_OFF)
    }

    fn arrivals(&self) -> Vec<f64> {
        let (mut random, gap) = (fastrand::Rng::with_seed(1), RUN.as_secs_f64() / WORKERS as f64 / self.level);
        let steady = std::iter::successors(Some(0.0), |time| Some(time - gap * (1.0 - random.f64()).ln()));
        let mut times: Vec<_> = steady.take_while(|time| *time < self.end()).collect();
        if let Some((period, count)) = self.burst {
            let starts = (0..).map(|number| period * f64::from(number)).take_while(|time| *time < self.end());
            times.extend(starts.flat_map(|time| std::iter::repeat_n(time, count)));
        }
        times
    }
}

pub fn play(load: &Load, submit: Submit) -> Score {
    // Attempts by when they are due. Then those that wait for an answer, by their numbers, which go up with time.
    let (mut due, mut open, mut count) = (BTreeMap::new(), BTreeMap::<usize, Attempt>::new(), 0);
    let mut plan = |due: &mut BTreeMap<_, _>, attempt: Attempt| {
        count += 1;
        due.insert((Duration::from_secs_f64(attempt.sent), count), attempt);
    };
    let arrivals = load.arrivals();
    for &sent in &arrivals {
        plan(&mut due, Attempt { first_sent: sent, sent, retries_left: load.retries });
    }
    let (mut random, (answers, answered), mut numbers) = (fastrand::Rng::with_seed(2), mpsc::channel(), 0..);
    let (mut useful, mut latencies, mut losses) = (0.0, Vec::new(), Vec::new());
    let start = Instant::now();
    while start.elapsed().as_secs_f64() < load.end() {
        while let Some(next) = due.first_entry().filter(|next| next.key().0 <= start.elapsed()) {
            let (attempt, number) = (next.remove(), numbers.next().expect("the range has no end"));
            let slowdown = if attempt.sent >= load.slowdown.0 { load.slowdown.1 } else { 1.0 };
            let length = RUN.mul_f64(slowdown * (0.5 + random.f64()));
            let deadline = start + Duration::from_secs_f64(attempt.sent + load.patience);
            open.insert(number, attempt);
            submit(Job { deadline, length, ran_for: None, attempt: number, answers: answers.clone() });
        }
        let (now, mut ended) = (start.elapsed().as_secs_f64(), Vec::new());
        for (number, at, ran_for) in answered.try_iter() {
            ended.extend(open.remove(&number).map(|attempt| (attempt, (at - start).as_secs_f64(), ran_for)));
        }
        while let Some(oldest) = open.first_entry().filter(|oldest| oldest.get().sent + load.patience < now) {
            ended.push((oldest.remove(), now, None));
        }
        for (attempt, at, ran_for) in ended {
            let (is_judged, gives_up) = (load.judged.contains(&attempt.first_sent), attempt.sent + load.patience);
            if let Some(run) = ran_for.filter(|_| at <= gives_up) {
                useful += (at.min(load.judged.end) - (at - run.as_secs_f64()).max(load.judged.start)).max(0.0);
                latencies.extend(is_judged.then_some(at - attempt.first_sent));
                continue;
            }
            losses.extend(is_judged.then_some(at.min(gives_up) - attempt.sent));
            if let Some(retries_left) = attempt.retries_left.checked_sub(1) {
                plan(&mut due, Attempt { sent: now + BACK_OFF * (0.5 + random.f64()), retries_left, ..attempt });
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Score {
        useful: useful / WORKERS as f64 / (load.judged.end - load.judged.start),
        served: latencies.len() as f64 / arrivals.iter().filter(|sent| load.judged.contains(sent)).count() as f64,
        median: quantile(&mut latencies, 0.5),
        p99: quantile(&mut latencies, 0.99),
        told_after: quantile(&mut losses, 0.5),
    }
}

fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get((share * values.len() as f64) as usize).copied()
}
