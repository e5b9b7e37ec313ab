//! `glasspool status`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::address::Address;
use super::client::{Client, Failure};
use super::{FAILED, HAS_FINDINGS, output};
use crate::parallel;
use crate::text::{self, Page, Report, Source, Tone, plural};

/// Each takes a descriptor, of which macOS allows 256 by default.
const AT_ONCE: usize = 128;

struct Replica {
    address: Address,
    /// As it was sent, and as it was understood.
    answer: Result<(Value, Report), Failure>,
}

/// What replicas must have in common to have the same cause. It is of a pool's first finding, which explains the others.
#[derive(PartialEq)]
struct Cause<'a> {
    pool: &'a str,
    code: &'a str,
    task: Option<&'a str>,
    /// The headline of the commonest stack. Tasks of one name can hang in two places for two reasons.
    place: Option<&'a str>,
}

struct Group<'a> {
    cause: Cause<'a>,
    members: Vec<(&'a Replica, &'a Source)>,
}

/// Gives the exit code.
pub(super) fn run(client: &Client, addresses: &[String], as_json: bool) -> Result<u8, String> {
    let replicas = ask_all(client, Address::parse_all(addresses)?);
    let groups = group(&replicas);
    if as_json {
        output::print_json(&to_json(&replicas, &groups))?;
    } else {
        let mut page = output::page();
        match &replicas[..] {
            [Replica { answer: Ok((_, report)), .. }] => text::overview(&mut page, report),
            _ => fleet(&mut page, &replicas, &groups),
        }
        output::print(page)?;
    }
    Ok(match replicas.iter().any(|replica| replica.answer.is_err()) {
        true => FAILED,
        false if groups.is_empty() => 0,
        false => HAS_FINDINGS,
    })
}

fn ask_all(client: &Client, addresses: Vec<Address>) -> Vec<Replica> {
    let ask = |address: &Address| {
        let json = client.get(address, "/pools.json")?;
        let report = Report::deserialize(&json);
        Ok((json, report.map_err(|error| Failure::Other(format!("answered, but not with glasspool's data: {error}")))?))
    };
    let answers = parallel::map("glasspool-ask", AT_ONCE, &addresses, ask);
    addresses.into_iter().zip(answers).map(|(address, answer)| Replica { address, answer }).collect()
}

impl Replica {
    fn report(&self) -> Option<&Report> {
        self.answer.as_ref().ok().map(|(_, report)| report)
    }

    fn label(&self) -> String {
        let Some(Report { process: Some(process), uptime_seconds: Some(uptime), .. }) = self.report() else {
            return self.address.to_string();
        };
        format!("{} ({}, up {})", self.address, process.host, text::span(*uptime))
    }
}

/// The largest first.
fn group(replicas: &[Replica]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    for replica in replicas {
        for source in replica.report().into_iter().flat_map(Report::troubled) {
            let finding = &source.findings[0];
            let task = finding.culprits.first().map(|culprit| &*culprit.name);
            let place = finding.stacks.first().map(|stack| &*stack.headline).filter(|headline| !headline.is_empty());
            let cause = Cause { pool: &source.name, code: &finding.code, task, place };
            match groups.iter_mut().find(|group| group.cause == cause) {
                Some(group) => group.members.push((replica, source)),
                None => groups.push(Group { cause, members: vec![(replica, source)] }),
            }
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.members.len()));
    groups
}

fn fleet(page: &mut Page, replicas: &[Replica], groups: &[Group]) {
    let is_well = |replica: &&Replica| replica.report().is_some_and(|report| report.troubled().next().is_none());
    let well = Vec::from_iter(replicas.iter().filter(is_well));
    let unread = Vec::from_iter(replicas.iter().filter_map(|it| Some((&it.address, it.answer.as_ref().err()?))));
    let (all, troubled) = (replicas.len(), replicas.len() - well.len() - unread.len());
    page.heading(&format!("{troubled} with findings, {} healthy, {} not read", well.len(), unread.len()));
    for Group { cause, members } in groups {
        page.heading(&format!("{} of {all}: {} in {}", members.len(), cause.code, cause.pool));
        for (replica, source) in members {
            let further = Vec::from_iter(source.findings[1..].iter().map(|finding| &*finding.code)).join(", ");
            let further = if further.is_empty() { further } else { format!(", also {further}") };
            page.line(Tone::Warning, 2, &(replica.label() + &further));
        }
        if members.len() > 1 {
            page.line(Tone::Plain, 2, "The first of them reports:");
        }
        members[0].1.findings.iter().for_each(|finding| text::finding(page, 2, cause.pool, finding));
    }
    text::section(page, "Healthy", &well, usize::MAX, |page, replica| {
        let own = replica.report().map_or(0, |it| it.sources().map(|source| source.episodes.len()).sum());
        let earlier = replica.report().map_or(0, |it| it.earlier.episodes.len());
        let counts = [(own, ""), (earlier, " of earlier processes")].into_iter().filter(|&(count, _)| count > 0);
        let past = String::from_iter(counts.map(|(count, whose)| format!(", {}{whose}", plural(count, "episode"))));
        page.line(Tone::Good, 2, &(replica.label() + &past));
    });
    let fault = |replica: &Replica| {
        Some(format!("{}: {}", replica.address, replica.report()?.record.as_ref()?.fault.as_ref()?.message))
    };
    let faults = Vec::from_iter(replicas.iter().filter_map(fault));
    text::section(page, "Not recording", &faults, usize::MAX, |page, fault| page.line(Tone::Warning, 2, fault));
    text::section(page, "Not read", &unread, usize::MAX, |page, (address, failure)| {
        page.line(Tone::Bad, 2, &format!("{address} {failure}"));
    });
}

fn to_json(replicas: &[Replica], groups: &[Group]) -> Value {
    let replica = |replica: &Replica| {
        let state = match &replica.answer {
            Ok((_, report)) if report.troubled().next().is_none() => "well",
            Ok(_) => "findings",
            Err(Failure::TimedOut(_)) => "timed_out",
            Err(_) => "failed",
        };
        let (data, error) = (replica.answer.as_ref().ok().map(|(json, _)| json), replica.answer.as_ref().err());
        json!({"address": replica.address.to_string(), "state": state, "error": error.map(Failure::to_string), "data": data})
    };
    let cause = |Group { cause: Cause { pool, code, task, place }, members }: &Group| {
        let addresses = Vec::from_iter(members.iter().map(|(replica, _)| replica.address.to_string()));
        json!({"pool": pool, "code": code, "task": task, "place": place, "addresses": addresses, "findings": members[0].1.findings})
    };
    json!({"causes": Vec::from_iter(groups.iter().map(cause)), "replicas": Vec::from_iter(replicas.iter().map(replica))})
}
