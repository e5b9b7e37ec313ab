//! The monitor's history of each pool name: its latest points for the report, and all of them on request.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use serde::Serialize;
use tokio::sync::Mutex;

use super::renderer::Renderer;
use super::{Refusal, decode, parameter};
use crate::engine::lifecycle;
use crate::monitor::{self, Point};
use crate::record::model::{Process, RecordedEpisode};
use crate::record::this_process;
use crate::registry::Group;
use crate::sort::Sort;
use crate::{Registry, RunState};

/// Pools' seconds begin together, but each reading converts them to the wall clock anew.
const SAME_SECOND: Duration = Duration::from_millis(500);

/// `/pools.json?history=NAME`, with `&kind=KIND` for a watched executor, and `?earlier=ID`.
#[derive(Clone)]
pub(super) struct Histories {
    registry: Registry,
    renderer: Renderer,
    /// One is queued at a time, so that clients who hang up leave no backlog.
    turn: Arc<Mutex<()>>,
}

pub(super) enum Wanted {
    Named(String),
    /// Of the watched executor with this name and kind.
    Executor(String, String),
    /// Of the earlier process's episode with this id.
    Earlier(String),
}

#[derive(Serialize)]
struct Answer<'a, P> {
    process: &'a Process,
    history: &'a [P],
}

impl Histories {
    pub(super) fn new(registry: &Registry, renderer: Renderer) -> Self {
        Self { registry: registry.clone(), renderer, turn: Arc::default() }
    }

    pub(super) async fn json(self, wanted: Wanted) -> Result<Vec<u8>, Refusal> {
        let turn = self.turn.lock_owned().await;
        let render = move || {
            let _turn = turn;
            let json = match &wanted {
                Wanted::Named(name) => self.registry.group(name).map(|group| {
                    serde_json::to_vec(&Answer {
                        process: &this_process().process,
                        history: &latest(&group, usize::MAX),
                    })
                }),
                Wanted::Executor(name, kind) => (self.registry.executors().history(name, kind))
                    .map(|history| serde_json::to_vec(&Answer { process: &this_process().process, history: &history })),
                Wanted::Earlier(id) => self.registry.board().recorder().and_then(|recorder| {
                    let (_, earlier) = recorder.read();
                    let RecordedEpisode { process, history, .. } = earlier.episodes.iter().find(|it| it.id == *id)?;
                    Some(serde_json::to_vec(&Answer { process, history }))
                }),
            };
            json.map(|json| json.expect("every key is a string")).ok_or_else(|| match wanted {
                Wanted::Named(name) => (StatusCode::NOT_FOUND, format!("no pool is named {name:?}\n")),
                Wanted::Executor(name, kind) => {
                    (StatusCode::NOT_FOUND, format!("no executor of the kind {kind:?} is named {name:?}\n"))
                }
                Wanted::Earlier(id) => (StatusCode::NOT_FOUND, format!("no earlier episode has the id {id:?}\n")),
            })
        };
        self.renderer.run(render).await?
    }
}

/// The history that `query` asks for. Other parameters are ignored, as they were by the first release.
pub(super) fn wanted_by(query: &str) -> Result<Option<Wanted>, Refusal> {
    let refuse = |why: &str| (StatusCode::BAD_REQUEST, format!("{why}\n"));
    match (&parameter(query, "history")[..], &parameter(query, "earlier")[..]) {
        ([], []) => Ok(None),
        ([""], []) => Err(refuse("history needs a pool's name, as in ?history=images")),
        ([name], []) => {
            let name = decode(&name.replace('+', " ")).ok_or_else(|| refuse("history is not percent-encoded UTF-8"))?;
            match parameter(query, "kind")[..] {
                [] | ["pool"] => Ok(Some(Wanted::Named(name))),
                [kind] => Ok(Some(Wanted::Executor(name, kind.to_owned()))),
                _ => Err(refuse("kind is given more than once: ask for one executor at a time")),
            }
        }
        ([], [id]) => Ok(Some(Wanted::Earlier((*id).to_owned()))),
        _ => Err(refuse("history is given more than once: ask for one pool at a time")),
    }
}

/// Up to `limit` points, oldest first, with the pools of `group` added up.
pub(super) fn latest(group: &Group, limit: usize) -> Vec<Point> {
    let histories = group.pools.iter().filter(|pool| pool.config().monitor).map(|pool| {
        let mut own = monitor::history(pool);
        // The size of a pool that has ended would only dilute its successor's.
        if group.pools.len() > 1 && lifecycle::state(pool) == RunState::Terminated {
            own.iter_mut().rev().take_while(|point| point.threads == 0).for_each(|point| point.size = 0);
        }
        own
    });
    add_up(histories.collect(), limit)
}

/// The last `limit` sums, up to the latest second that every history has reached. The monitor looks at one pool after
/// another, so a later sum would lack some, and show as a dip.
fn add_up(histories: Vec<Vec<Point>>, limit: usize) -> Vec<Point> {
    let Some(end) = histories.iter().filter_map(|own| Some(own.last()?.time)).min() else { return Vec::new() };
    let mut points = Vec::new();
    for mut own in histories {
        own.retain(|point| point.time < end + SAME_SECOND);
        points.extend(own.drain(own.len().saturating_sub(limit)..));
    }
    points.order_by_key(|point| point.time);
    points.dedup_by(|point, total| {
        let is_same_second = point.time < total.time + SAME_SECOND;
        if is_same_second {
            add(total, point);
        }
        is_same_second
    });
    points.split_off(points.len().saturating_sub(limit))
}

fn add(total: &mut Point, point: &Point) {
    macro_rules! add_counts {
        ($($count:ident)+) => { $(total.$count = total.$count.saturating_add(point.$count);)+ };
    }
    add_counts!(threads size queued held finished failed rejected diverted dropped);
    total.busy += point.busy;
    total.wait = total.wait.max(point.wait);
    total.cpu = total.cpu.into_iter().chain(point.cpu).reduce(|a, b| a + b);
}

#[cfg(test)]
mod tests {
    use std::ops::Range;
    use std::time::SystemTime;

    use super::*;

    /// A pool of two threads, whose wall times are `skew` milliseconds late.
    fn history(seconds: Range<u64>, skew: u64) -> Vec<Point> {
        let point = |second| Point {
            time: SystemTime::UNIX_EPOCH + Duration::from_millis(1_000 * second + skew),
            threads: 2,
            size: 2,
            busy: 0.0,
            queued: 0,
            held: 0,
            finished: second as u32,
            failed: 0,
            rejected: 0,
            diverted: 0,
            dropped: 0,
            wait: Duration::ZERO,
            cpu: None,
        };
        seconds.map(point).collect()
    }

    #[test]
    fn a_second_is_left_out_until_every_pool_has_it() {
        let sums = add_up(vec![history(1..9, 3), history(5..7, 0), Vec::new()], 3);
        assert!(sums.iter().map(|sum| (sum.threads, sum.finished)).eq([(2, 4), (4, 10), (4, 12)]), "{sums:?}");
    }
}
