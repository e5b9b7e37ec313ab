//! One process at a glance: what is wrong now, what was lately, and a line for each pool.

use super::episode;
use super::finding::finding;
use super::page::{Page, Tone};
use super::report::{Report, Source};
use super::words::{self, count, moment, plural, span};
use crate::record::model::RecordedEpisode;
use crate::sort::Sort;

const EPISODES_LISTED: usize = 10;
const CHANGES_LISTED: usize = 5;

pub(crate) fn overview(page: &mut Page, report: &Report) {
    if let Some((process, uptime)) = report.process.as_ref().zip(report.uptime_seconds) {
        page.line(Tone::Heading, 0, &format!("{}, up {}", words::process(process), span(uptime)));
    }
    let findings = report.sources().map(|source| source.findings.len()).sum();
    match findings {
        0 => page.line(Tone::Good, 0, &format!("No findings at {}", moment(report.time))),
        _ => page.line(Tone::Bad, 0, &format!("{} at {}", plural(findings, "finding"), moment(report.time))),
    }
    for source in report.troubled() {
        page.gap();
        source.findings.iter().for_each(|it| finding(page, 0, &source.name, it));
    }
    episodes(page, report);
    earlier_episodes(page, &report.earlier.episodes);
    section(
        page,
        "Settings changed in earlier processes (no longer in effect)",
        &report.earlier.changes,
        CHANGES_LISTED,
        episode::change,
    );
    section(page, "Settings changed", &report.changes, CHANGES_LISTED, episode::change);
    pools(page, &report.pools);
    section(page, "Executors", &report.executors, usize::MAX, |page, executor| {
        page.line(tone(executor), 2, &format!("{}: {}", executor.name, executor.line));
    });
    if let Some(record) = &report.record {
        page.heading(&format!("Record: {}", record.folder));
        record
            .fault
            .iter()
            .for_each(|it| page.line(Tone::Bad, 2, &format!("since {}: {}", moment(it.since), it.message)));
        record.notes.iter().for_each(|note| page.line(Tone::Warning, 2, note));
    }
}

/// The last `limit` of `items`, under a heading, unless there are none.
pub(crate) fn section<T>(page: &mut Page, title: &str, items: &[T], limit: usize, show: impl Fn(&mut Page, &T)) {
    if !items.is_empty() {
        page.heading(title);
        items[items.len().saturating_sub(limit)..].iter().for_each(|item| show(page, item));
    }
}

fn episodes(page: &mut Page, report: &Report) {
    let mut all = Vec::from_iter(report.sources().flat_map(|it| it.episodes.iter().map(|episode| (&it.name, episode))));
    all.order_by(|a, b| a.1.start.total_cmp(&b.1.start));
    section(page, "Recent episodes", &all, EPISODES_LISTED, |page, (pool, episode)| {
        episode::brief(page, pool, episode, report.time, "still ongoing");
    });
}

/// The one that most likely explains the restart is shown whole: a stall that began long ago, and not a later blip.
fn earlier_episodes(page: &mut Page, episodes: &[RecordedEpisode]) {
    let diagnosed = episodes.iter().filter(|it| !it.episode.findings.is_empty());
    let last = diagnosed.max_by(|a, b| a.last_seen.total_cmp(&b.last_seen));
    let others = Vec::from_iter(episodes.iter().filter(|it| last.is_none_or(|last| last.id != it.id)));
    section(page, "Episodes of earlier processes", &others, EPISODES_LISTED, |page, it| {
        episode::recorded_briefly(page, it)
    });
    section(page, "The last diagnosis of an earlier process", last.as_slice(), 1, |page, it| {
        episode::recorded_whole(page, it)
    });
}

fn tone(source: &Source) -> Tone {
    if source.findings.is_empty() { Tone::Plain } else { Tone::Bad }
}

fn pools(page: &mut Page, pools: &[Source]) {
    page.gap();
    if pools.is_empty() {
        return page.line(Tone::Plain, 0, "No pools");
    }
    let row = |pool: &Source| {
        let stats = &pool.stats;
        let capacity = stats.queue_capacity.map_or_else(String::new, |capacity| format!("/{}", count(capacity as u64)));
        let cells = [
            pool.name.clone(),
            pool.findings.first().map_or(&stats.state, |finding| &finding.code).clone(),
            stats.active_threads.to_string(),
            format!("{}/{}", stats.threads, stats.max_threads),
            count(stats.queued as u64) + &capacity,
            if stats.queued == 0 { "-".into() } else { span(stats.oldest_queued_seconds) },
            count(stats.succeeded),
            count(stats.failed.saturating_add(stats.panicked)),
            count(stats.rejected),
            count(stats.evicted.saturating_add(stats.expired)),
        ];
        (tone(pool), cells)
    };
    let titles = ["pool", "state", "busy", "threads", "queued", "oldest", "ok", "failed", "rejected", "dropped"];
    page.table(
        0,
        2,
        &Vec::from_iter([(Tone::Heading, titles.map(String::from))].into_iter().chain(pools.iter().map(row))),
    );
}
