//! A finding, whole.

use super::page::{Page, Tone};
use crate::record::model::{self, Culprit, Finding};
use crate::stacks::{Frame, Origin, Stack};

pub(crate) fn finding(page: &mut Page, indent: usize, pool: &str, finding: &Finding) {
    page.line(Tone::Bad, indent, &format!("{pool}: {}: {}", finding.code, finding.summary));
    let mut line = |further: usize, text: &str| page.line(Tone::Plain, indent + 2 + further, text);
    finding.evidence.iter().for_each(|fact| line(0, &format!("- {fact}")));
    for Culprit { name, call_site, running, queued, labels } in &finding.culprits {
        let labels = if labels.is_empty() { String::new() } else { format!(" {labels:?}") };
        line(0, &format!("look at: {name:?} from {call_site} ({running} running, {queued} queued){labels}"));
    }
    finding.tenants.iter().for_each(|tenant| line(0, &format!("tenant: {tenant}")));
    for stack in &finding.stacks {
        for text in format!("stack: {}", as_printed(stack)).lines() {
            line(text.len() - text.trim_start().len(), text.trim_start());
        }
    }
    line(0, &format!("advice: {}", finding.advice));
}

/// As a live stack, which knows which frames to fold. Its lines are then split, so no name may hold a newline.
fn as_printed(stack: &model::Stack) -> Stack {
    let in_one_line = |name: &String| name.replace('\n', "\\n");
    let frame = |frame: &model::Frame| Frame {
        function: frame.function.as_ref().map(in_one_line),
        aliases: frame.aliases.iter().map(in_one_line).collect(),
        file: frame.file.clone(),
        line: frame.line,
        origin: match frame.origin {
            model::Origin::Own => Origin::Own,
            model::Origin::Library => Origin::Library,
            model::Origin::Std => Origin::Std,
            model::Origin::Pool => Origin::Pool,
            model::Origin::Unknown => Origin::Unknown,
        },
        is_inlined: frame.is_inlined,
        module: frame.module.clone(),
        build_id: frame.build_id.as_ref().map(in_one_line),
        offset: frame.offset,
    };
    Stack {
        headline: in_one_line(&stack.headline),
        count: stack.count,
        threads: stack.threads.clone(),
        frames: stack.frames.iter().map(frame).collect(),
        is_whole: stack.is_whole,
    }
}
