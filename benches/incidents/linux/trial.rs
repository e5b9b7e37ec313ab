//! Runs each incident in a process of its own, and checks the verdict.

use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use glasspool::FindingCode::{self, *};
use glasspool::{Finding, Growth};

use super::kit::{IN_TIME, IS_FAULTY, OFFERED, Pool, nap};
use super::{changes, others, stops};

const CALM: f64 = 4_500.0;
const FAULT: f64 = 7_000.0;
const AT_ONCE: usize = 10;

#[derive(Parser)]
struct Arguments {
    /// Run only the incidents whose name contains this.
    #[arg(default_value = "")]
    filter: String,
    /// Let each pool size itself, and check that it does so well.
    #[arg(long)]
    adaptive: bool,
    /// Leave the process unable to read what its threads wait on, and check that nothing is invented.
    #[arg(long)]
    blind: bool,
    /// Print the findings.
    #[arg(long)]
    verbose: bool,
    /// Run the one incident of exactly this name, in this process.
    #[arg(long, hide = true)]
    here: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    Unjudged,
    /// This many keep up.
    Cure(usize),
    Useless,
    /// Useless, which only trying them can show.
    UselessInTheEnd,
}

pub struct Incident {
    pub name: &'static str,
    pub stage: fn() -> Pool,
    /// `None` for a near miss, which must have no finding and no episode.
    pub cause: Option<FindingCode>,
    pub also: &'static [FindingCode],
    pub blames: &'static str,
    /// Words of the finding that come from the pool, and those that come from the OS.
    pub says: [&'static str; 2],
    pub threads: Threads,
    pub uses_the_cores: bool,
}

/// `incidents![stage: Cause { field: value }, near_miss, ..]`
macro_rules! incidents {
    ($($stage:ident $(: $cause:ident { $($field:ident: $value:expr),* })?),* $(,)?) => {
        vec![$({
            let plain = Incident {
                name: stringify!($stage), stage: $stage, cause: None, also: &[], blames: "", says: [""; 2],
                threads: Threads::Unjudged, uses_the_cores: false,
            };
            $(let plain = Incident { cause: Some($cause), $($field: $value,)* ..plain };)?
            plain
        }),*]
    };
}
pub(crate) use incidents;

pub fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut all = [stops::all(), changes::all(), others::all()].into_iter().flatten();
    if arguments.here {
        let incident = all.find(|incident| incident.name == arguments.filter).context("no such incident")?;
        let verdict = run(&incident, &arguments);
        println!("{:44}{}", incident.name, verdict.as_ref().map_or_else(ToString::to_string, |()| "ok".into()));
        std::process::exit(verdict.is_err().into());
    }
    let is_wanted = |incident: &Incident| {
        incident.name.contains(&arguments.filter) && !(arguments.adaptive && incident.threads == Threads::Unjudged)
    };
    let (apart, together): (Vec<_>, Vec<_>) = all.filter(is_wanted).partition(|incident| incident.uses_the_cores);
    let (flags, mut right) = (Vec::from_iter(std::env::args().filter(|word| word.starts_with("--"))), 0);
    for group in together.chunks(AT_ONCE).chain(apart.chunks(1)) {
        let start = |incident: &Incident| {
            Command::new(std::env::current_exe()?).args([incident.name, "--here"]).args(&flags).spawn()
        };
        for mut child in group.iter().map(start).collect::<Result<Vec<_>, _>>()? {
            right += usize::from(child.wait()?.success());
        }
    }
    let count = together.len() + apart.len();
    println!("{right} of {count} right");
    std::process::exit((right < count).into())
}

fn run(incident: &Incident, arguments: &Arguments) -> Result<()> {
    std::panic::set_hook(Box::new(|_| ()));
    if arguments.blind {
        go_blind()?;
    }
    let pool = (incident.stage)();
    if arguments.adaptive {
        pool.reconfigure(|config| (config.growth, config.max_threads) = (Growth::Adaptive, 512))?;
    }
    nap(CALM);
    let calm_episodes = pool.episodes().iter().filter(|episode| episode.end.is_some()).count();
    IS_FAULTY.store(true, Relaxed);
    nap(FAULT);
    if arguments.adaptive {
        return check_size(incident, pool);
    }
    let findings = pool.diagnose();
    if arguments.verbose {
        findings.iter().for_each(|finding| println!("{finding}"));
    }
    check(incident, &findings, arguments.blind)?;
    let episodes = pool.episodes().split_off(calm_episodes);
    match episodes.last() {
        Some(episode) if incident.cause.is_some() => check(incident, &episode.findings, arguments.blind)
            .context("remembered")
            .map_err(|e| anyhow::anyhow!("{e:#}"))?,
        episode => ensure!(episode.is_none() && incident.cause.is_none(), "episodes: {episodes:?}"),
    }
    match (incident.threads, findings.iter().find_map(|finding| finding.suggested_threads)) {
        (Threads::Useless, Some(size)) if !arguments.blind => anyhow::bail!("suggests {size} threads, to no use"),
        (Threads::Cure(needed), size) => {
            let size =
                size.filter(|size| *size <= 2 * needed).with_context(|| format!("suggests {size:?}, for {needed}"))?;
            pool.reconfigure(|config| (config.core_threads, config.max_threads) = (size, size))?;
            nap(5_000.0);
            check_cured()
        }
        _ => Ok(()),
    }
}

/// A process that is not dumpable may not read its own threads' system calls, unless it is root's.
fn go_blind() -> Result<()> {
    const NOBODY: libc::uid_t = 65_534;
    // SAFETY: none of these takes a pointer, and they act on this process alone.
    unsafe {
        ensure!(libc::geteuid() != 0 || libc::setuid(NOBODY) == 0, "cannot give up being root");
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
    }
    ensure!(std::fs::read("/proc/thread-self/syscall").is_err(), "/proc is still readable");
    Ok(())
}

fn check(incident: &Incident, findings: &[Finding], is_blind: bool) -> Result<()> {
    let codes: Vec<_> = findings.iter().map(|finding| finding.code).collect();
    let Some(cause) = incident.cause else {
        ensure!(codes.is_empty(), "a false alarm: {codes:?}");
        return Ok(());
    };
    // Without the OS, a lock shows only in that the runs are longer.
    let cause = if is_blind && cause == Contended { TasksSlowed } else { cause };
    let is_true = |code| {
        matches!(code, Saturated | SaturatedBlocked | SaturatedCpu) || code == cause || incident.also.contains(&code)
    };
    ensure!(codes.iter().copied().all(is_true), "a false cause: {codes:?}");
    let finding =
        findings.iter().find(|finding| finding.code == cause).with_context(|| format!("{codes:?}, not {cause}"))?;
    let (text, [from_pool, from_os]) = (finding.to_string(), incident.says);
    ensure!(text.contains(from_pool), "does not say {from_pool:?}: {text}");
    ensure!(from_os.is_empty() || text.contains(from_os) != is_blind, "is wrong about {from_os:?}: {text}");
    let blamed = finding.culprits.first().map_or("", |culprit| &culprit.name);
    ensure!(incident.blames.is_empty() || blamed == incident.blames, "blames {blamed:?}");
    Ok(())
}

fn check_size(incident: &Incident, pool: Pool) -> Result<()> {
    let most = match incident.threads {
        Threads::Cure(needed) => check_cured().map(|()| 2 * needed + 2)?,
        _ => 2 * pool.config().core_threads,
    };
    let threads = pool.stats().threads;
    ensure!(threads <= most, "{threads} threads, where at most {most} are of use");
    Ok(())
}

fn check_cured() -> Result<()> {
    let score = || [&OFFERED, &IN_TIME].map(|count| count.swap(0, Relaxed));
    let (_, (), [offered, in_time]) = (score(), nap(3_000.0), score());
    ensure!(10 * in_time >= 9 * offered, "only {in_time} of {offered} began in time");
    Ok(())
}
