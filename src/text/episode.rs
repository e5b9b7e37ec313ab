//! Episodes and changes of settings.

use super::finding::finding;
use super::page::{Page, Tone};
use super::words::{self, count, moment, span};
use crate::record::model::{Change, Episode, LostWork, Point, RecordedEpisode, Time};

const HISTORY_ROWS: usize = 12;

/// When it was, its cause and its losses. `open` says what is known of one that has no end, as of `until`.
pub(super) fn brief(page: &mut Page, pool: &str, episode: &Episode, until: Time, open: &str) {
    let length = span(episode.end.unwrap_or(until) - episode.start);
    let length = if episode.end.is_some() { length } else { format!("{length} and {open}") };
    page.line(Tone::Warning, 2, &format!("{}  {pool}, for {length}", moment(episode.start)));
    episode.findings.first().inspect(|it| page.line(Tone::Plain, 4, &format!("{}: {}", it.code, it.summary)));
    losses(page, 4, episode);
}

pub(crate) fn recorded_briefly(page: &mut Page, recorded: &RecordedEpisode) {
    let pool = format!("{} (pid {} on {})", recorded.pool, recorded.process.pid, recorded.process.host);
    brief(page, &pool, &recorded.episode, recorded.last_seen, "still ongoing when last recorded");
}

pub(crate) fn recorded_whole(page: &mut Page, recorded: &RecordedEpisode) {
    let RecordedEpisode { process, pool, last_seen, episode, .. } = recorded;
    page.line(Tone::Plain, 2, &words::process(process));
    let (start, length) = (moment(episode.start), span(episode.end.unwrap_or(*last_seen) - episode.start));
    let ending = if episode.end.is_some() {
        String::new()
    } else {
        format!(", and still ongoing when last recorded at {}", moment(*last_seen))
    };
    page.line(Tone::Warning, 2, &format!("{pool}: from {start} for {length}{ending}"));
    episode.findings.iter().for_each(|it| finding(page, 2, pool, it));
    losses(page, 2, episode);
    if !episode.holders.is_empty() {
        let holders = episode.holders.iter().map(|holder| format!("{:?} {:.0}%", holder.task, 100.0 * holder.share));
        page.line(Tone::Plain, 2, &format!("workers held by: {}", Vec::from_iter(holders).join(", ")));
    }
    episode.tenants.iter().for_each(|tenant| page.line(Tone::Plain, 2, &format!("tenant: {tenant}")));
    page.line(Tone::Plain, 2, &format!("longest wait: {}", span(episode.longest_wait_seconds)));
    history(page, &recorded.history);
}

fn losses(page: &mut Page, indent: usize, episode: &Episode) {
    let describe = |lost: &LostWork| {
        let all = [
            (lost.rejected, "rejected"),
            (lost.evicted, "evicted"),
            (lost.expired, "expired"),
            (lost.failed, "failed"),
        ];
        let counts = all.into_iter().filter(|&(number, _)| number > 0).map(|(number, how)| format!("{number} {how}"));
        format!("{:?} {}", lost.task, Vec::from_iter(counts).join(", "))
    };
    if !episode.lost.is_empty() {
        page.line(
            Tone::Plain,
            indent,
            &format!("lost: {}", Vec::from_iter(episode.lost.iter().map(describe)).join("; ")),
        );
    }
}

/// Each row has the means of its rates, and the peaks of its sizes and waits.
fn history(page: &mut Page, points: &[Point]) {
    if points.is_empty() {
        return;
    }
    let row = |points: &[Point]| {
        let mean = |of: fn(&Point) -> f64| format!("{:.1}", points.iter().map(of).sum::<f64>() / points.len() as f64);
        let peak = |of: fn(&Point) -> f64| points.iter().map(of).fold(0.0, f64::max);
        let cells = [
            moment(points[points.len() - 1].time),
            count(peak(|it| it.threads as f64) as u64),
            mean(|it| it.busy.into()),
            count(peak(|it| it.queued.into()) as u64),
            span(peak(|it| it.wait_seconds.into())),
            mean(|it| it.finished.into()),
            mean(|it| it.failed.into()),
            mean(|it| f64::from(it.rejected) + f64::from(it.dropped)),
        ];
        (Tone::Plain, cells)
    };
    let titles = ["until", "threads", "busy", "queued", "wait", "finished/s", "failed/s", "lost/s"].map(String::from);
    // A long episode has a gap, which no row may span.
    let stretches = points.chunk_by(|a, b| b.time - a.time < 1.5);
    let rows = stretches.flat_map(|stretch| stretch.chunks(points.len().div_ceil(HISTORY_ROWS))).map(row);
    page.table(2, 1, &Vec::from_iter([(Tone::Heading, titles)].into_iter().chain(rows)));
}

pub(crate) fn change(page: &mut Page, change: &Change) {
    let Change { time, process, pool, peer, forwarded_for, settings } = change;
    let peer = peer.as_deref().unwrap_or("an unknown peer");
    let origin = forwarded_for.as_ref().map_or_else(String::new, |origin| format!(", forwarded for {origin}"));
    let place = format!("{pool} (pid {} on {})", process.pid, process.host);
    page.line(Tone::Warning, 2, &format!("{}  {place}, by {peer}{origin}", moment(*time)));
    settings.iter().for_each(|setting| page.line(Tone::Plain, 4, &setting.to_string()));
}
