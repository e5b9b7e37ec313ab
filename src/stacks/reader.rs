//! The stand-in for builds that cannot read stacks.

use std::ops::RangeInclusive;

use super::Stack;
use crate::raw::ThreadProbe;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Trace {}

#[derive(Debug, Default)]
pub(crate) struct StackReader(());

impl StackReader {
    pub(crate) fn read(&mut self, _: ThreadProbe) -> Option<Trace> {
        None
    }

    pub(crate) fn guards(&mut self, _: ThreadProbe, _: &[RangeInclusive<u64>], _: bool) -> Vec<RangeInclusive<u64>> {
        Vec::new()
    }

    pub(crate) fn sample(&mut self, threads: &[ThreadProbe]) -> Vec<Option<Trace>> {
        vec![None; threads.len()]
    }

    pub(crate) fn name(&mut self, traces: &[Trace]) -> Vec<Stack> {
        traces.iter().map(|trace| match *trace {}).collect()
    }
}
