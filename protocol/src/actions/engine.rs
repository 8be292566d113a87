//! Local model servers, and the leases that keep them running.

use serde::{Deserialize, Serialize};

use crate::Millis;

super::requests! {
    /// Every engine, or the one with this name. Starts none.
    pub struct EngineStatus {
        pub engine: Option<String>,
    }

    /// Takes a lease that lasts as long as a process does, and replies once the engine is ready.
    /// As in the two below, the name can be left out if there is only one engine.
    pub struct EngineEnsure {
        pub engine: Option<String>,
        pub pid: u32,
    }

    /// Ends the lease of that process, if it has one.
    pub struct EngineRelease {
        pub engine: Option<String>,
        pub pid: u32,
    }

    /// Replies once it is cold.
    pub struct EngineStop {
        pub engine: Option<String>,
        /// Even under leases.
        pub force: bool,
    }
}

crate::words! {
    EngineState {
        Cold = "cold",
        Starting = "starting",
        Serving = "serving",
        /// It is ready, and has no lease.
        Lingering = "lingering",
        Draining = "draining",
        Quarantined = "quarantined",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Engine {
    pub name: String,
    pub state: EngineState,
    /// When the linger or the quarantine ends.
    pub until: Option<Millis>,
    /// It is serving or lingering.
    pub ready: bool,
    /// It is ready, or could be started.
    pub ensurable: bool,
    /// Why it is not ensurable, or else how it last failed.
    pub reason: Option<String>,
    pub endpoint: Option<String>,
    pub served_model_id: Option<String>,
    /// The bytes that it is taken to need.
    pub memory: Option<u64>,
    /// The name of the session that runs it.
    pub session: String,
    pub leases: Vec<Lease>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// A session's name, or `pid 123`.
    pub holder: String,
    /// Null while the holder waits for the engine.
    pub granted_at: Option<Millis>,
}
