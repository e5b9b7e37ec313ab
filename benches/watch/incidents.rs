//! Each incident begins in a service that has been busy and well, and is timed until `health()` names it.

use std::net::TcpStream;
use std::process::{self, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use glasspool::FindingCode::{self, ExecutorStalled, RuntimeBlocked};

use crate::service::{BLOCKING_THREADS, HEALTHY, Load, RAYON_THREADS, Service, send};

const LIMIT: Duration = Duration::from_secs(5);

struct Incident {
    name: &'static str,
    path: &'static str,
    /// How many requests set it off. With none, clients keep sending them.
    requests: usize,
    executor: &'static str,
    code: FindingCode,
    /// What the summary must say. `UPSTREAM` and `TEMPLATE` stand for the address and the path.
    words: &'static [&'static str],
}

const fn blocks(name: &'static str, path: &'static str, requests: usize, words: &'static [&'static str]) -> Incident {
    Incident { name, path, requests, executor: "main", code: RuntimeBlocked, words }
}

const INCIDENTS: [Incident; 8] = [
    blocks("std::fs", "/fs", 1, &["1 of 4", "load_template", "TEMPLATE"]),
    blocks("blocking HTTP call", "/http", 1, &["1 of 4", "fetch_rates > ureq::", "UPSTREAM"]),
    blocks("thread::sleep", "/sleep", 1, &["1 of 4", "back_off", "timed sleep"]),
    blocks("many short sleeps", "/naps", 0, &["back_off", "timed sleep"]),
    blocks("mutex across a call", "/mutex", 3, &["3 of 4", "refresh_rates", "lock", "fetch_rates", "UPSTREAM"]),
    blocks("long computation", "/compute", 1, &["1 of 4", "computed", "build_report"]),
    Incident {
        code: ExecutorStalled,
        ..blocks("full blocking pool", "/export", BLOCKING_THREADS, &["blocking pool", "export_rows", "UPSTREAM"])
    },
    Incident {
        executor: "rayon",
        code: ExecutorStalled,
        ..blocks("hung rayon pool", "/resize", RAYON_THREADS, &["4 in resize_image", "UPSTREAM"])
    },
];

pub fn stage_each() -> Result<()> {
    let mut failed = 0;
    for incident in &INCIDENTS {
        let status = Command::new(std::env::current_exe()?).args(["incidents", incident.name]).status()?;
        failed += usize::from(!status.success());
    }
    ensure!(failed == 0, "{failed} were not named rightly within {LIMIT:?}");
    Ok(())
}

/// It ends the process, since the threads that it blocks never come back.
pub fn stage(name: &str) -> Result<()> {
    let incident = INCIDENTS.iter().find(|incident| incident.name == name).context("no such incident")?;
    let service = Service::start()?;
    let template = service.shared.template.display().to_string();
    ensure!(Command::new("mkfifo").arg(&template).status()?.success(), "mkfifo failed");
    let verdict = judge(incident, &service, &template);
    std::fs::remove_file(template)?;
    verdict.as_ref().inspect_err(|error| println!("{name:<22}{error:#}")).ok();
    process::exit(verdict.is_err().into())
}

fn judge(incident: &Incident, service: &Service, template: &str) -> Result<()> {
    let _watches = service.watch(incident.path == "/compute")?;
    let _load = Load::start(service, &HEALTHY, 6, Duration::from_millis(10));
    // So that the incident falls anywhere between two pings.
    sleep(Duration::from_millis(2_000 + fastrand::u64(..1_000)));
    ensure!(service.registry.health().is_healthy(), "a finding came before it");

    let (start, upstream) = (Instant::now(), service.shared.upstream.local_addr()?.to_string());
    let _naps = (incident.requests == 0).then(|| Load::start(service, &["/naps"], 1, Duration::from_millis(5)));
    let mut clients = Vec::new();
    for _ in 0..incident.requests {
        let mut client = TcpStream::connect(service.address)?;
        send(&mut client, incident.path)?;
        clients.push(client);
    }
    let words = incident.words.iter().map(|word| word.replace("UPSTREAM", &upstream).replace("TEMPLATE", template));
    loop {
        let health = service.registry.health();
        let named = health.findings().find(|(name, finding)| {
            (*name, finding.code) == (incident.executor, incident.code)
                && words.clone().all(|word| finding.summary.contains(&word))
        });
        if let Some((_, finding)) = named {
            println!("{:<22}{:.1} s  {}", incident.name, start.elapsed().as_secs_f64(), finding.summary);
            ensure!(health.findings().count() == 1, "it has other findings too: {health}");
            ensure!(start.elapsed() <= LIMIT, "that is too late");
            return Ok(());
        }
        ensure!(start.elapsed() < 3 * LIMIT, "not named: {health}");
        sleep(Duration::from_millis(10));
    }
}
