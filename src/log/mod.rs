//! Findings, episodes and the record's troubles as `tracing` events, whole enough that a log alone tells the story.
//!
//! A subscriber is the host's code, and may block on the very disk or lock that is the trouble. So these functions only
//! queue their event, and a thread of its own emits it. Without the feature `tracing` they do nothing.
#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

#[cfg(feature = "tracing")]
mod queue;

use std::sync::Arc;
use std::time::Duration;

use crate::diagnosis::Finding;
use crate::label::FindingCode;
use crate::monitor::Episode;

#[cfg(feature = "tracing")]
macro_rules! later {
    ($level:ident, $($event:tt)+) => { queue::push(move || tracing::$level!(target: "glasspool", $($event)+)) };
}
#[cfg(not(feature = "tracing"))]
macro_rules! later {
    ($($event:tt)+) => {
        ()
    };
}

/// Starts the thread if there is a subscriber. By the time of a finding, the OS may have no thread to give.
pub(crate) fn prepare() {
    #[cfg(feature = "tracing")]
    queue::with_thread(|_| ());
}

/// Whether an event has yet to reach the subscriber.
pub(crate) fn is_behind() -> bool {
    #[cfg(feature = "tracing")]
    return queue::is_behind();
    #[cfg(not(feature = "tracing"))]
    false
}

/// `news` is what has happened to it, such as "began".
pub(crate) fn finding(pool: Arc<str>, kind: &'static str, news: &'static str, finding: Finding) {
    later!(
        warn,
        pool = &*pool,
        kind,
        code = finding.code.as_str(),
        task = finding.culprits.first().map(|culprit| &*culprit.name),
        summary = finding.summary,
        evidence = joined(&finding.evidence, "; "),
        culprits = joined(&finding.culprits, "; "),
        tenants = joined(&finding.tenants, "; "),
        stacks = joined(&finding.stacks, "\n"),
        advice = finding.advice,
        suggested_threads = finding.suggested_threads,
        "{} {news}: {}",
        finding.code,
        finding.summary
    );
}

pub(crate) fn finding_ended(pool: Arc<str>, kind: &'static str, code: FindingCode, lasted: Duration) {
    later!(
        info,
        pool = &*pool,
        kind,
        code = code.as_str(),
        lasted_seconds = lasted.as_secs_f64(),
        "{code} ended after {lasted:.1?}"
    );
}

/// It has ended after `lasted`. The fields of its first finding are as they were at its worst.
pub(crate) fn episode(pool: Arc<str>, kind: &'static str, episode: Episode, lasted: Duration) {
    later!(
        warn,
        pool = &*pool,
        kind,
        start = crate::clock::unix_seconds(episode.start),
        lasted_seconds = lasted.as_secs_f64(),
        codes = joined(episode.findings.iter().map(|finding| finding.code), ","),
        task = episode.findings.first().and_then(|finding| finding.culprits.first()).map(|culprit| &*culprit.name),
        summary = episode.findings.first().map(|finding| &*finding.summary),
        advice = episode.findings.first().map(|finding| &*finding.advice),
        rejected = episode.lost.iter().map(|lost| lost.rejected).sum::<u64>(),
        evicted = episode.lost.iter().map(|lost| lost.evicted).sum::<u64>(),
        expired = episode.lost.iter().map(|lost| lost.expired).sum::<u64>(),
        failed = episode.lost.iter().map(|lost| lost.failed).sum::<u64>(),
        tenants = joined(&episode.tenants, "; "),
        lost = joined(
            episode.lost.iter().map(|it| format!(
                "{:?} {}",
                it.task,
                it.rejected + it.evicted + it.expired + it.failed
            )),
            "; "
        ),
        longest_wait_seconds = episode.longest_wait.as_secs_f64(),
        holders = joined(episode.holders.iter().map(|it| format!("{:?} {:.0}%", it.task, 100.0 * it.share)), "; "),
        "an episode ended after {lasted:.1?}: {}",
        episode.findings.first().map_or("work was lost", |finding| &finding.summary)
    );
}

#[cfg(feature = "http")]
pub(crate) fn change(pool: String, peer: Option<String>, forwarded_for: Option<String>, settings: String) {
    later!(warn, pool, peer, forwarded_for, settings, "settings were changed over HTTP");
}

#[cfg(feature = "serde")]
pub(crate) fn record_fault(message: String) {
    later!(error, "{message}");
}

#[cfg(feature = "serde")]
pub(crate) fn record_loss(losses: u64) {
    later!(error, losses, "the record has had to leave out an episode or a change");
}

#[cfg(feature = "serde")]
pub(crate) fn record_recovered() {
    later!(info, "the record can be written again");
}

#[cfg(feature = "serde")]
pub(crate) fn record_note(note: String) {
    later!(warn, note, "the record's folder has a file that cannot be used");
}

/// `None` leaves the field out.
#[cfg(feature = "tracing")]
fn joined(items: impl IntoIterator<Item: ToString>, separator: &str) -> Option<String> {
    Some(Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)).filter(|all| !all.is_empty())
}
