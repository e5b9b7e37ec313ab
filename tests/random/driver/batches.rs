//! Fallible tasks, alone and in maps and scopes.

use std::sync::Arc;

use glasspool::{InvokeError, JoinError, ThreadPool};

use super::Driver;
use super::leftovers::Offer;
use crate::plan::pick;
use crate::probe::{Act, Probe, Record, Token};
use crate::scope::{SCOPED, run_in_scope};
use crate::turns::{ALWAYS_LIMITED, KEYS, Turn};

type Verdict = Result<Token, &'static str>;

fn audit(record: &Record, result: Result<Verdict, JoinError>) {
    match result {
        Ok(Err(_)) => assert!(record.act == Act::ReturnError && record.runs() == 1, "{record:?}"),
        result => record.audit_result(&result.map(Result::unwrap)),
    }
}

impl Driver<'_> {
    pub(super) fn offer_batch(&mut self, pool: &ThreadPool) {
        let (plan, books, rng) = (&self.stage.plan, &self.stage.books, &mut self.rng);
        let (way, key) = (rng.u8(..4), (plan.has_keys && rng.bool()).then(|| rng.usize(..KEYS)));
        let name = if way == 0 { SCOPED } else { ALWAYS_LIMITED };
        let turn = Turn { key, limit: plan.highest_limit.filter(|_| name == ALWAYS_LIMITED), limited_tenant: None };
        let size = if way == 1 { 1 } else { pick(rng, [0, 2, 30]) };
        let new_probe = |_| {
            let worst = if plan.has_panics { Act::Panic } else { Act::Sleep };
            let act = pick(rng, [Act::Return, Act::Return, Act::Return, Act::ReturnError, worst]);
            let (probe, record) = Probe::new(books, act, plan.has_timeouts);
            record.turn.get_or_init(|| turn);
            (probe, record)
        };
        let (mut probes, records): (Vec<_>, Vec<Arc<Record>>) = (0..size).map(new_probe).unzip();
        let task = key.into_iter().fold(pool.task(name), |task, key| task.key(key));

        match way {
            0 => run_in_scope(task, probes, books),
            1 => {
                let probe = probes.remove(0);
                drop(books.offer(|| task.fallible().execute(|| probe.into_verdict())));
                return self.leftovers.add(Offer::new(records[0].clone()));
            }
            _ => {
                let task = task.fallible();
                let results: Vec<_> = match way {
                    2 => task.map(probes, Probe::into_verdict).collect(),
                    _ => task.map_unordered(probes, Probe::into_verdict).collect(),
                };
                assert_eq!(results.len(), size);
                for (record, result) in records.iter().zip(results) {
                    books.offered.bump();
                    match result {
                        Err(InvokeError::Rejected(_)) => _ = books.returned.bump(),
                        _ if way != 2 => {}
                        Ok(verdict) => audit(record, Ok(verdict)),
                        Err(InvokeError::Join(error)) => audit(record, Err(error)),
                        Err(other) => panic!("{other}"),
                    }
                }
            }
        }
        records.into_iter().for_each(|record| self.leftovers.add(Offer { ordered_key: key, ..Offer::new(record) }));
    }
}
