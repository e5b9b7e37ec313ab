//! From the monitor's types to the record's.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::EpisodeUpdate;
use super::model::{self, time};
use crate::diagnosis::{Culprit, Finding, HeavyTenant};
use crate::monitor::{Episode, LostWork, Point, WorkerTime};
use crate::stacks::{Frame, Origin, Stack};

/// How much of the history before an episode is kept, to show what was usual.
const LEAD_IN: Duration = Duration::from_secs(60);

impl EpisodeUpdate {
    pub(crate) fn now(pool: Arc<str>, kind: &'static str, episode: Episode, history: Vec<Point>) -> Self {
        let history =
            history.into_iter().filter(|point| point.time + LEAD_IN > episode.start).map(Into::into).collect();
        Self { pool, kind, last_seen: time(SystemTime::now()), episode: episode.into(), history }
    }
}

fn each<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

impl From<Episode> for model::Episode {
    fn from(episode: Episode) -> Self {
        Self {
            start: time(episode.start),
            end: episode.end.map(time),
            findings: each(episode.findings),
            lost: each(episode.lost),
            longest_wait_seconds: episode.longest_wait.as_secs_f64(),
            holders: each(episode.holders),
            tenants: each(episode.tenants),
        }
    }
}

impl From<Finding> for model::Finding {
    fn from(
        Finding { code, summary, evidence, culprits, tenants, stacks, advice, suggested_threads, .. }: Finding,
    ) -> Self {
        let (code, culprits, stacks) = (code.to_string(), each(culprits), each(stacks));
        Self { code, summary, evidence, culprits, tenants: each(tenants), stacks, advice, suggested_threads }
    }
}

impl From<Culprit> for model::Culprit {
    fn from(Culprit { name, call_site, running, queued, labels, .. }: Culprit) -> Self {
        Self { name, call_site: call_site.to_string(), running, queued, labels }
    }
}

impl From<HeavyTenant> for model::Tenant {
    fn from(HeavyTenant { name, arrived, refused, busy, share, .. }: HeavyTenant) -> Self {
        Self { name, arrived, refused, busy_seconds: busy.as_secs_f64(), share }
    }
}

impl From<Stack> for model::Stack {
    fn from(Stack { headline, count, threads, frames, is_whole, .. }: Stack) -> Self {
        Self { headline, count, threads, frames: each(frames), is_whole }
    }
}

impl From<Frame> for model::Frame {
    fn from(frame: Frame) -> Self {
        let Frame { function, aliases, file, line, is_inlined, module, build_id, offset, .. } = frame;
        let origin = match frame.origin {
            Origin::Own => model::Origin::Own,
            Origin::Library => model::Origin::Library,
            Origin::Std => model::Origin::Std,
            Origin::Pool => model::Origin::Pool,
            Origin::Unknown => model::Origin::Unknown,
        };
        Self { function, aliases, file, line, origin, is_inlined, module, build_id, offset }
    }
}

impl From<LostWork> for model::LostWork {
    fn from(LostWork { task, rejected, evicted, expired, failed, .. }: LostWork) -> Self {
        Self { task, rejected, evicted, expired, failed }
    }
}

impl From<WorkerTime> for model::Holder {
    fn from(WorkerTime { task, busy, share, .. }: WorkerTime) -> Self {
        Self { task, busy_seconds: busy.as_secs_f64(), share }
    }
}

impl From<Point> for model::Point {
    fn from(point: Point) -> Self {
        let Point { threads, size, busy, queued, held, finished, failed, rejected, diverted, dropped, cpu, .. } = point;
        let (time, wait_seconds) = (time(point.time), point.wait.as_secs_f32());
        Self {
            time,
            threads,
            size,
            busy,
            queued,
            held,
            finished,
            failed,
            rejected,
            diverted,
            dropped,
            wait_seconds,
            cpu,
        }
    }
}
