//! The metrics as Prometheus exposition text.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use metrics_exporter_prometheus::formatting::{sanitize_label_value, write_help_line, write_type_line};

use super::catalogue::CATALOGUE;
use super::metric::{Labels, Value};
use crate::registry::Registry;
use crate::stats::BUCKETS;

/// The `Content-Type` to serve [`render`]'s text with. Prometheus 3 refuses a page without one.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Each bucket's `le`, spelled as the facade's exporter spells it, so that both give the same series.
static BOUNDS: LazyLock<Vec<String>> =
    LazyLock::new(|| BUCKETS.iter().map(f64::to_string).chain(["+Inf".to_owned()]).collect());

/// Every metric of every pool in `registry`, as of now.
///
/// The text is empty or ends in a newline, and may be appended to another page of metrics. Use this or a
/// [`Publisher`](crate::Publisher) for one page, not both. Its cost does not depend on how many tasks have run.
///
/// ```
/// use glasspool::{Registry, ThreadPool, prometheus};
///
/// let pool = ThreadPool::fixed("images", 2).build()?;
/// pool.task("resize").submit(|| ())?.join()?;
///
/// let page = prometheus::render(Registry::global());
/// assert!(page.contains(r#"glasspool_tasks_finished_total{pool="images",task="resize",outcome="succeeded"} 1"#));
/// # anyhow::Ok(())
/// ```
pub fn render(registry: &Registry) -> String {
    let pools = registry.snapshot();
    let (mut page, mut spelled) = (String::new(), String::new());
    for metric in CATALOGUE {
        let mut header = Some(metric);
        for pool in &pools {
            metric.each_series(pool, |labels, value| {
                if let Some(metric) = header.take() {
                    write_help_line(&mut page, metric.name, None, None, metric.help);
                    write_type_line(&mut page, metric.name, None, None, metric.kind.as_str());
                }
                spell(&mut spelled, labels);
                write_series(&mut page, metric.name, &spelled, value).expect("a String takes any text");
            });
        }
    }
    page
}

/// Replaces `text` with `{a="x",b="y"`, left open for a bucket's bound.
fn spell(text: &mut String, labels: Labels<'_>) {
    text.clear();
    for &(key, value) in labels {
        text.extend([if text.is_empty() { "{" } else { "," }, key, "=\""]);
        // Escaping allocates, and few values need it.
        if value.bytes().any(|byte| matches!(byte, b'"' | b'\\' | b'\n')) {
            text.push_str(&sanitize_label_value(value));
        } else {
            text.push_str(value);
        }
        text.push('"');
    }
}

fn write_series(page: &mut String, name: &str, labels: &str, value: Value<'_>) -> fmt::Result {
    match value {
        Value::Whole(count) => writeln!(page, "{name}{labels}}} {count}"),
        Value::Seconds(seconds) => writeln!(page, "{name}{labels}}} {seconds}"),
        Value::Histogram(histogram) => {
            for (bound, (_, count)) in BOUNDS.iter().zip(histogram.buckets()) {
                page.extend([name, "_bucket", labels, ",le=\"", bound, "\"} "]);
                writeln!(page, "{count}")?;
            }
            writeln!(page, "{name}_sum{labels}}} {}", histogram.sum().as_secs_f64())?;
            writeln!(page, "{name}_count{labels}}} {}", histogram.count())
        }
    }
}
