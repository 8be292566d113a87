//! Whether the machine has the memory for one more engine.

use apiary_config::engines::Engine;
use apiary_os::Memory;
use apiary_protocol::Error;

use super::{Machine, Phase, Slot};

fn need<'a>(slots: impl IntoIterator<Item = &'a &'a Slot>) -> u64 {
    slots.into_iter().fold(0, |sum, slot| sum.saturating_add(slot.engine.memory))
}

impl Machine {
    /// The engines that must have ended before this one fits. They have no lease, or are draining already.
    pub(crate) fn admission(&self, engine: &Engine, memory: Memory) -> Result<Vec<String>, Error> {
        let others = self.slots.values().filter(|slot| slot.phase.has_memory() && slot.engine.name != engine.name);
        let mut others: Vec<_> = others.collect();
        let turn_to_go = |slot: &Slot| match slot.phase {
            Phase::Draining => Some(0),
            Phase::Lingering { until } => Some(until),
            _ => None,
        };
        others.sort_by_key(|slot| turn_to_go(slot).unwrap_or(u64::MAX));
        let (mut room, may_go) = (0, others.iter().filter(|slot| turn_to_go(slot).is_some()).count());
        for (gone, kept) in (0..=may_go).map(|count| others.split_at(count)) {
            // Mapped weights look available, so the total is checked too. One that is loading has yet to take its share.
            let loading = kept.iter().filter(|slot| matches!(slot.phase, Phase::Starting | Phase::Backoff { .. }));
            let free = memory.available.saturating_add(need(gone)).saturating_sub(need(loading));
            room = free.min(memory.total.saturating_sub(need(kept)));
            if engine.memory <= room {
                return Ok(gone.iter().map(|slot| slot.engine.name.clone()).collect());
            }
        }
        let busy: Vec<_> = others[may_go..].iter().map(|slot| slot.engine.name.as_str()).collect();
        let beside = if busy.is_empty() { String::new() } else { format!(" beside {}, in use", busy.join(" and ")) };
        let (name, needs, room) = (&engine.name, engine.memory.div_ceil(1 << 20), room >> 20);
        Err(Error::refused(format!(
            "the engine {name} needs {needs} MiB of memory, and there is room for {room} MiB{beside}"
        ))
        .hint("free some, or correct its `memory` in engines.toml"))
    }
}
