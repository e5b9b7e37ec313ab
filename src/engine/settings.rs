//! Reading and changing the settings of a live pool.

use super::Core;
use crate::config::{Config, ConfigError, Fault, Queue, Rejection};
use crate::event::EventKind;
use crate::label::StartReason;
use crate::sync::AcqRel;

pub(super) fn validate(config: &Config, is_single: bool) -> Result<(), ConfigError> {
    match (config.core_threads, config.max_threads) {
        (core, _) if is_single && core != 1 => Err(Fault::SingleResized("core_threads").into()),
        (_, max) if is_single && max != 1 => Err(Fault::SingleResized("max_threads").into()),
        _ => config.validate(),
    }
}

impl Core {
    pub(crate) fn config(&self) -> Config {
        self.config.lock().clone()
    }

    pub(crate) fn rejection(&self) -> Rejection {
        self.config.lock().rejection.clone()
    }

    pub(crate) fn reconfigure(&self, change: impl FnOnce(&mut Config)) -> Result<(), ConfigError> {
        // The closure works on a copy, outside the lock. Only what it changed is merged, so that two callers who change
        // different settings do not undo each other.
        let before = self.config();
        let mut after = before.clone();
        change(&mut after);

        let mut config = self.config.lock();
        let mut new = config.clone();
        new.merge_changes(&before, &after);
        if (new.queue == Queue::Handoff) != (config.queue == Queue::Handoff) {
            return Err(Fault::HandoffSwitched.into());
        }
        validate(&new, self.is_single)?;
        if new == *config {
            return Ok(());
        }
        let old = std::mem::replace(&mut *config, new.clone());
        self.limits.store(&new);
        self.ledger.rare().reconfigurations.fetch_add(1, AcqRel);
        let added_core = new.core_threads.saturating_sub(old.core_threads);
        let posted = self.hub.post(EventKind::Reconfigured { old: Box::new(old), new: Box::new(new) });
        drop(config);

        self.idle.wake_all();
        self.room.wake_all(&self.shield);
        // These may hold the last references to the old rejection handler.
        self.shield.call(|| self.announce([posted]));
        self.shield.discard((before, after));
        for _ in 0..added_core.min(self.gate.depth() + self.scheduled().unwrap_or(0)) {
            if self.add_worker(StartReason::Backlog, self.limits.load().core(), &mut None).is_err() {
                break;
            }
        }
        Ok(())
    }
}
