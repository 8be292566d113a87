//! The rules of engines. No clock and no I/O: an input notes what happened, and [`Machine::advance`] takes every step
//! that is due.
//!
//! An engine starts only for an asker that waits, or after a crash under a lease. Between a [`Effect::Start`] and the
//! [`Machine::on_down`] that follows it there is no other, and only a forced stop ends one that has a lease.
//!
//! The machine is stored as JSON: add defaulted fields, and rename none.

mod admission;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use apiary_config::engines::Engine;
use apiary_os::{Memory, Process};
use apiary_protocol::{Error, Id, Millis};
use serde::{Deserialize, Serialize};

const QUARANTINE: Millis = 30_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Machine {
    boot: String,
    pub slots: BTreeMap<String, Slot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    /// What runs, or ran last.
    pub engine: Engine,
    /// What the last asker's file said, for the next start.
    next: Engine,
    pub phase: Phase,
    pub leases: Vec<Lease>,
    crashes: Vec<Millis>,
    /// It was quarantined, and has not been ready since.
    on_trial: bool,
    /// How it last ended, unless that was asked for or it has been ready since.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Cold,
    Starting,
    Serving,
    Lingering {
        until: Millis,
    },
    Draining,
    /// It has crashed, and keeps its memory for the restart.
    Backoff {
        until: Millis,
    },
    Quarantined {
        until: Millis,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub holder: Holder,
    /// `None` while the holder waits.
    pub granted_at: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Holder {
    Session(Id),
    Process(Process),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    Start(Engine),
    Stop(String),
    Answer { engine: String, holder: Holder, answer: Result<(), Error> },
}

/// How a server ended.
#[derive(Debug)]
pub(crate) struct Down {
    /// Neither Apiary nor a person ended it.
    pub crashed: bool,
    /// A clause, and after it any last words.
    pub how: String,
}

fn after(now: Millis, wait: Duration) -> Millis {
    now.saturating_add(wait.as_millis().try_into().unwrap_or(Millis::MAX))
}

impl Phase {
    fn has_program(self) -> bool {
        matches!(self, Self::Starting | Self::Serving | Self::Lingering { .. } | Self::Draining)
    }

    fn has_memory(self) -> bool {
        !matches!(self, Self::Cold | Self::Quarantined { .. })
    }
}

impl Slot {
    fn is_awaited(&self) -> bool {
        self.leases.iter().any(|lease| lease.granted_at.is_none())
    }

    fn drain(&mut self, effects: &mut Vec<Effect>) {
        self.phase = Phase::Draining;
        effects.push(Effect::Stop(self.engine.name.clone()));
    }

    fn start(&mut self, effects: &mut Vec<Effect>) {
        self.phase = Phase::Starting;
        effects.push(Effect::Start(self.engine.clone()));
    }

    fn refuse_waiting(&mut self, error: &Error, effects: &mut Vec<Effect>) {
        for Lease { holder, .. } in self.leases.extract_if(.., |lease| lease.granted_at.is_none()) {
            effects.push(Effect::Answer { engine: self.engine.name.clone(), holder, answer: Err(error.clone()) });
        }
    }

    fn grant_waiting(&mut self, now: Millis, effects: &mut Vec<Effect>) {
        self.phase = Phase::Serving;
        for lease in self.leases.iter_mut().filter(|lease| lease.granted_at.is_none()) {
            lease.granted_at = Some(now);
            effects.push(Effect::Answer {
                engine: self.engine.name.clone(),
                holder: lease.holder.clone(),
                answer: Ok(()),
            });
        }
    }

    /// A wait that ends further ahead than it is long was set before the clock went back. It begins again.
    fn follow_clock(&mut self, now: Millis) {
        let (until, latest) = match &mut self.phase {
            Phase::Lingering { until } => (until, after(now, self.engine.linger)),
            Phase::Backoff { until } => (until, after(now, self.engine.supervision.delay)),
            Phase::Quarantined { until } => (until, now + QUARANTINE),
            Phase::Cold | Phase::Starting | Phase::Serving | Phase::Draining => return,
        };
        *until = latest.min(*until);
    }

    fn advance(&mut self, now: Millis, effects: &mut Vec<Effect>) {
        self.follow_clock(now);
        match (self.phase, self.leases.is_empty()) {
            (Phase::Serving | Phase::Lingering { .. }, false) => self.grant_waiting(now, effects),
            (Phase::Serving, true) if self.engine.linger.is_zero() => self.drain(effects),
            (Phase::Serving, true) => self.phase = Phase::Lingering { until: after(now, self.engine.linger) },
            (Phase::Lingering { until }, true) if until <= now => self.drain(effects),
            (Phase::Backoff { .. }, true) => self.phase = Phase::Cold,
            (Phase::Backoff { until }, false) if until <= now => self.start(effects),
            (Phase::Quarantined { until }, _) if until <= now => self.phase = Phase::Cold,
            (Phase::Cold | Phase::Starting | Phase::Draining, _)
            | (Phase::Lingering { .. } | Phase::Backoff { .. } | Phase::Quarantined { .. }, _) => {}
        }
    }
}

impl Machine {
    /// Takes up a stored machine. Those who waited ask again, and no lease outlives a reboot.
    pub(crate) fn restore(&mut self, boot: &str) {
        let is_same_boot = std::mem::replace(&mut self.boot, boot.into()) == boot;
        self.slots.values_mut().for_each(|slot| slot.leases.retain(|lease| is_same_boot && lease.granted_at.is_some()));
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = (&Engine, Phase)> {
        self.slots.values().filter(|slot| slot.phase.has_program()).map(|slot| (&slot.engine, slot.phase))
    }

    pub(crate) fn is_draining(&self, engine: &str) -> bool {
        self.slots.get(engine).is_some_and(|slot| slot.phase == Phase::Draining)
    }

    pub(crate) fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.slots.values().flat_map(|slot| &slot.leases)
    }

    /// Why it cannot be had now, whatever memory there is.
    pub(crate) fn objection(&self, engine: &Engine, now: Millis) -> Option<Error> {
        let (name, slot) = (&engine.name, self.slots.get(&engine.name)?);
        let is_other = (engine.port, &engine.model_id) != (slot.engine.port, &slot.engine.model_id);
        let is_held = slot.phase.has_memory() && slot.phase != Phase::Draining;
        let error = match slot.phase {
            Phase::Quarantined { until } if until > now && slot.engine == *engine => {
                let (seconds, how) = ((until - now).div_ceil(1000), slot.failure.as_deref().unwrap_or_default());
                format!("the engine {name} is quarantined for {seconds} s more, since it keeps failing. It {how}")
            }
            _ if is_other && is_held && (!slot.leases.is_empty() || slot.phase == Phase::Starting) => {
                format!("the engine {name} is in use with another port or model than engines.toml now gives it")
            }
            _ => return None,
        };
        Some(Error::failed(error).hint(format!("wait, or run `keeper engines stop {name} --force`")))
    }

    /// An error changes nothing. Otherwise an [`Effect::Answer`] follows, unless the lease is released first.
    pub(crate) fn ask(
        &mut self,
        engine: Engine,
        holder: Holder,
        now: Millis,
        effects: &mut Vec<Effect>,
    ) -> Result<(), Error> {
        self.objection(&engine, now).map_or(Ok(()), Err)?;
        let slot = self.slots.entry(engine.name.clone()).or_insert_with(|| Slot {
            engine: engine.clone(),
            next: engine.clone(),
            phase: Phase::Cold,
            leases: Vec::new(),
            crashes: Vec::new(),
            on_trial: false,
            failure: None,
        });
        match slot.phase {
            _ if slot.engine == engine => {}
            Phase::Serving | Phase::Lingering { .. } if slot.leases.is_empty() => slot.drain(effects),
            Phase::Backoff { .. } if slot.leases.is_empty() => slot.phase = Phase::Cold,
            Phase::Quarantined { .. } => slot.phase = Phase::Cold,
            _ => {}
        }
        slot.next = engine;
        match slot.leases.iter_mut().find(|lease| lease.holder == holder) {
            Some(_) if slot.phase == Phase::Serving => {
                effects.push(Effect::Answer { engine: slot.engine.name.clone(), holder, answer: Ok(()) });
            }
            Some(lease) => lease.granted_at = None,
            None => slot.leases.push(Lease { holder, granted_at: None }),
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, ends: impl Fn(&str, &Holder) -> bool) {
        self.slots.iter_mut().for_each(|(name, slot)| slot.leases.retain(|lease| !ends(name, &lease.holder)));
    }

    /// It also ends a quarantine. A session whose program runs keeps its lease, should someone start the engine again.
    pub(crate) fn stop(&mut self, engine: &str, force: bool, effects: &mut Vec<Effect>) -> Result<(), Error> {
        let Some(slot) = self.slots.get_mut(engine) else { return Ok(()) };
        if !force && !slot.leases.is_empty() {
            return Err(Error::refused(format!("the engine {engine} has {} lease(s)", slot.leases.len()))
                .hint("see whose with `keeper engines status`, or add --force"));
        }
        slot.refuse_waiting(&Error::failed(format!("the engine {engine} was stopped before it was ready")), effects);
        slot.leases.retain(|lease| matches!(lease.holder, Holder::Session(_)));
        (slot.crashes, slot.on_trial, slot.failure) = Default::default();
        match slot.phase {
            Phase::Starting | Phase::Serving | Phase::Lingering { .. } => slot.drain(effects),
            Phase::Cold | Phase::Backoff { .. } | Phase::Quarantined { .. } => slot.phase = Phase::Cold,
            Phase::Draining => {}
        }
        Ok(())
    }

    /// Its server has become ready, or has ceased to be although its session goes on.
    pub(crate) fn on_readiness(&mut self, engine: &str, is_ready: bool) {
        let Some(slot) = self.slots.get_mut(engine) else { return };
        match (slot.phase, is_ready) {
            (Phase::Starting, true) => (slot.phase, slot.on_trial, slot.failure) = (Phase::Serving, false, None),
            (Phase::Serving | Phase::Lingering { .. }, false) => slot.phase = Phase::Starting,
            _ => {}
        }
    }

    pub(crate) fn on_down(&mut self, engine: &str, down: Down, now: Millis, effects: &mut Vec<Effect>) {
        let Some(slot) = self.slots.get_mut(engine) else { return };
        if std::mem::replace(&mut slot.phase, Phase::Cold) == Phase::Draining {
            return;
        }
        // A start that fails mostly fails the same way again, so its askers hear at once.
        slot.refuse_waiting(&Error::failed(format!("the engine {engine} {}", down.how)), effects);
        slot.failure = Some(down.how);
        let rules = &slot.engine.supervision;
        if down.crashed {
            slot.crashes.retain(|&at| now < after(at, rules.window));
            slot.crashes.push(now);
            if slot.on_trial || slot.crashes.len() > rules.max_restarts as usize {
                (slot.phase, slot.on_trial) = (Phase::Quarantined { until: now + QUARANTINE }, true);
                slot.crashes.clear();
            } else if rules.restarts {
                slot.phase = Phase::Backoff { until: after(now, rules.delay) };
            }
        }
    }

    /// `memory` is asked only if an engine is about to start.
    pub(crate) fn advance(&mut self, now: Millis, memory: impl Fn() -> Memory, effects: &mut Vec<Effect>) {
        self.slots.values_mut().for_each(|slot| slot.advance(now, effects));
        let due = self.slots.values().filter(|slot| slot.phase == Phase::Cold && slot.is_awaited());
        for engine in due.map(|slot| slot.next.clone()).collect::<Vec<_>>() {
            let admission = self.admission(&engine, memory());
            for (name, slot) in &mut self.slots {
                match &admission {
                    Ok(first) if first.contains(name) && slot.phase != Phase::Draining => slot.drain(effects),
                    Ok(first) if first.is_empty() && *name == engine.name => {
                        if std::mem::replace(&mut slot.engine, engine.clone()) != engine {
                            (slot.crashes, slot.on_trial) = Default::default();
                        }
                        slot.start(effects);
                    }
                    Err(error) if *name == engine.name => slot.refuse_waiting(error, effects),
                    Ok(_) | Err(_) => {}
                }
            }
        }
    }

    /// When a rule next acts with no other input.
    pub(crate) fn deadline(&self) -> Option<Millis> {
        let ends = self.slots.values().filter_map(|slot| match slot.phase {
            Phase::Lingering { until } | Phase::Backoff { until } | Phase::Quarantined { until } => Some(until),
            Phase::Cold | Phase::Starting | Phase::Serving | Phase::Draining => None,
        });
        ends.min()
    }
}
