//! The demo's metrics, as Prometheus's own programs see them.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use crate::process::{Server, poll};

fn overloaded_demo() -> Server {
    let demo = Server::demo(&["--scenario", "saturated_cpu"]);
    demo.await_line("rejected (saturated)");
    demo
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault_in_the_page() {
    let (page, folder) = (overloaded_demo().text("/metrics"), tempfile::tempdir().unwrap());
    assert!(page.contains("glasspool_schedule_period_seconds{pool=\"jobs\",task=\"heartbeat\"} 1\n"), "{page}");
    let path = folder.path().join("metrics");
    fs::write(&path, page).unwrap();
    let mut promtool = Command::new("promtool");
    let checked = promtool.args(["check", "metrics"]).stdin(File::open(path).unwrap()).output().expect("promtool runs");
    assert!(checked.status.success(), "{checked:?}");
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_it_and_answers_a_query_on_rejections() {
    let (demo, folder) = (overloaded_demo(), tempfile::tempdir().unwrap());
    let job = format!("{{job_name: demo, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}", demo.address);
    fs::write(folder.path().join("prometheus.yml"), format!("scrape_configs: [{job}]")).unwrap();
    let mut child = Command::new("prometheus")
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"])
        .current_dir(&folder)
        .stderr(Stdio::piped())
        .spawn()
        .expect("prometheus runs");
    let log = child.stderr.take().unwrap();
    let prometheus = Server::adopt(child, log, "msg=\"Listening on\" address=");

    // sum by (pool, reason) (rate(glasspool_tasks_rejected_total[1m])) > 0
    let query = "/api/v1/query?query=sum+by(pool,reason)(rate(glasspool_tasks_rejected_total%5B1m%5D))%3E0";
    let rejecting = || prometheus.json(query)["data"]["result"].as_array().cloned().unwrap_or_default();
    poll("Prometheus has seen rejections rise", || !rejecting().is_empty());
    let labels: Vec<_> = rejecting().iter().map(|series| series["metric"].clone()).collect();
    assert_eq!(labels, [serde_json::json!({"pool": "cpu", "reason": "saturated"})]);
}
