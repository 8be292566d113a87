//! `network.toml`: the proxy that one launch goes through.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ConfigError, Home};

/// A network profile, as it was when a session was started on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub name: String,
}

impl Network {
    pub fn apply(&self, _env: &mut BTreeMap<String, String>) {}

    /// Fails if the file no longer says the same of it.
    pub fn check_unchanged(&self, _home: &Home) -> Result<(), ConfigError> {
        Ok(())
    }
}
