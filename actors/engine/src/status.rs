//! Each engine as its callers see it: what the file says, together with what is going on.

use apiary_config::Home;
use apiary_config::engines::Engines;
use apiary_os::Memory;
use apiary_protocol::actions::{Engine, EngineState, Lease};
use apiary_protocol::{Error, Id};

use crate::machine::{self, Holder, Machine, Phase};

/// The machine's, within the file's limit.
pub(crate) fn memory(limit: Option<u64>) -> Memory {
    let memory = apiary_os::memory();
    Memory { total: memory.total.min(limit.unwrap_or(u64::MAX)), ..memory }
}

/// Those of the file, then any that still run and are no longer in it.
pub(crate) fn all(
    home: &Home,
    machine: &Machine,
    name_of: impl Fn(Id) -> Option<String>,
) -> Result<Vec<Engine>, Error> {
    let (file, now) = (Engines::load(home).map_err(Error::usage)?, apiary_protocol::now());
    let mut names: Vec<_> = file.names().collect();
    let running = machine.running().map(|(engine, _)| engine.name.as_str());
    names.extend(running.filter(|name| file.names().all(|known| known != *name)));
    let lease = |lease: &machine::Lease| Lease {
        holder: match &lease.holder {
            Holder::Session(id) => name_of(*id).unwrap_or_else(|| id.to_string()),
            Holder::Process(process) => format!("pid {}", process.pid),
        },
        granted_at: lease.granted_at,
    };
    let row = |name: &str| {
        let (running_name, written) = (file.running_name(name), file.get(name).map_err(Error::usage));
        let slot = machine.slots.get(&running_name);
        let (state, until) = match slot.map_or(Phase::Cold, |slot| slot.phase) {
            Phase::Cold => (EngineState::Cold, None),
            Phase::Starting | Phase::Backoff { .. } => (EngineState::Starting, None),
            Phase::Serving => (EngineState::Serving, None),
            Phase::Lingering { until } => (EngineState::Lingering, Some(until)),
            Phase::Draining => (EngineState::Draining, None),
            Phase::Quarantined { until } => (EngineState::Quarantined, Some(until)),
        };
        let live = slot.filter(|_| !matches!(state, EngineState::Cold | EngineState::Quarantined));
        let objection = match &written {
            Ok(engine) => machine.objection(engine, now).or_else(|| {
                live.is_none().then(|| machine.admission(engine, memory(file.memory_limit)).err()).flatten()
            }),
            Err(error) => Some(error.clone()),
        };
        let failure = || Some(format!("it {}", slot?.failure.as_ref()?));
        let engine = live.map(|slot| &slot.engine).or(written.as_ref().ok());
        Engine {
            name: name.into(),
            state,
            until,
            ready: matches!(state, EngineState::Serving | EngineState::Lingering),
            ensurable: objection.is_none(),
            reason: objection.map(|error| error.to_string()).or_else(failure),
            endpoint: engine.map(|engine| engine.endpoint()),
            served_model_id: engine.map(|engine| engine.model_id.clone()),
            memory: engine.map(|engine| engine.memory),
            session: crate::session_name(&running_name),
            leases: slot.iter().flat_map(|slot| &slot.leases).map(lease).collect(),
        }
    };
    Ok(names.into_iter().map(row).collect())
}
