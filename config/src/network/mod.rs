//! `network.toml`: the proxy that one launch goes through. `docs/network.md` is its reference.
//!
//! This is routing, not isolation: it sets variables that a program may ignore. A network that is unknown, denied, down
//! or changed is an error, and never a reason to take another route.

mod choice;
mod file;
mod probe;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use choice::{Chosen, Wishes};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::document::Document;
use crate::error::suggest;
use crate::{ConfigError, Home};

const SCHEMA: &str = "relux-network-profiles-v1";
const PROXY: &str = "external-http-proxy";
const DIRECT: &str = "direct";

/// Without it, Node's own `fetch` and `http` ignore the proxy variables.
const NODE_SWITCH: &str = "NODE_USE_ENV_PROXY";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Networks {
    /// In the order of the file.
    pub all: Vec<Network>,
    /// The operator's default.
    pub default: Option<String>,
    /// The network that a profile is bound to, by the profile's name in lower case.
    pub by_profile: BTreeMap<String, String>,
}

/// A network profile. A session keeps it as it was when the session started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub name: String,
    /// `None` is direct.
    pub proxy: Option<Proxy>,
    pub sensitive_egress: bool,
    /// The other networks that a session on this one may give its children.
    pub children: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proxy {
    /// `http://host:port`, in lower case.
    pub endpoint: String,
    pub bypass_hosts: BTreeSet<String>,
    /// `host:port`.
    pub probe_target: Option<String>,
}

/// Why a launch cannot have its network. Each has a published name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Unknown,
    Denied,
    Unsupported,
    Conflict,
    Unreachable,
    AuthFailed,
    Drift,
}

impl Fault {
    pub fn error(self, problem: impl Into<String>, hint: impl Into<String>) -> ConfigError {
        ConfigError::Network { fault: self, problem: problem.into(), hint: hint.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Fault::Unknown => "network_profile_unknown",
            Fault::Denied => "network_profile_denied",
            Fault::Unsupported => "network_scope_unsupported",
            Fault::Conflict => "network_configuration_conflict",
            Fault::Unreachable => "network_proxy_unreachable",
            Fault::AuthFailed => "network_proxy_auth_failed",
            Fault::Drift => "network_profile_drift",
        })
    }
}

impl Networks {
    pub fn load(home: &Home) -> Result<Networks, ConfigError> {
        Document::read(home.root().join("network.toml"))?.as_ref().map_or(Ok(Networks::default()), file::networks)
    }

    pub fn get(&self, name: &str) -> Result<&Network, ConfigError> {
        self.all.iter().find(|network| network.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let (name, names) = (choice::short(name), Vec::from_iter(self.all.iter().map(|network| &*network.name)));
            Fault::Unknown.error(format!("network.toml has no network {name:?}"), suggest_among(name, &names))
        })
    }
}

fn suggest_among(name: &str, names: &[&str]) -> String {
    if names.is_empty() { "define it there; `keeper network list` shows how".into() } else { suggest(name, names) }
}

/// Whether a variable steers some program's traffic, in any letter case and with any tool's prefix.
pub fn is_proxy_variable(name: &str) -> bool {
    const SCHEMES: [&str; 10] = ["http", "https", "all", "no", "ftp", "ws", "wss", "socks", "grpc", "config"];
    let name = name.to_ascii_lowercase();
    let scheme = name.strip_suffix("_proxy").and_then(|rest| rest.rsplit('_').next());
    scheme.is_some_and(|scheme| SCHEMES.contains(&scheme)) || name == "npm_config_noproxy"
}

impl Network {
    pub fn kind(&self) -> &'static str {
        if self.proxy.is_some() { PROXY } else { DIRECT }
    }

    /// The published digest. It covers the route, and not the name or the probe.
    pub fn digest(&self) -> String {
        let mut parts = BTreeMap::<_, serde_json::Value>::new();
        parts.extend([("schema", SCHEMA.into()), ("kind", self.kind().into()), ("credential_mode", "none".into())]);
        if let Some(Proxy { endpoint, bypass_hosts, .. }) = &self.proxy {
            parts.insert("endpoint", endpoint.as_str().into());
            parts.insert("bypass_hosts", bypass_hosts.iter().cloned().collect());
        }
        format!("sha256:{:x}", Sha256::digest(serde_json::to_vec(&parts).unwrap_or_default()))
    }

    /// Replaces whatever `env` says of proxies.
    pub fn apply(&self, env: &mut BTreeMap<String, String>) {
        env.retain(|name, _| !is_proxy_variable(name) && name != NODE_SWITCH);
        let Some(Proxy { endpoint, bypass_hosts, .. }) = &self.proxy else { return };
        let bypass = Vec::from_iter(bypass_hosts.iter().map(String::as_str)).join(",");
        for (name, value) in [("HTTP_PROXY", endpoint), ("HTTPS_PROXY", endpoint), ("NO_PROXY", &bypass)] {
            env.extend([name.to_owned(), name.to_ascii_lowercase()].map(|name| (name, value.clone())));
        }
        env.insert(NODE_SWITCH.into(), "1".into());
    }

    /// Fails if the file no longer gives it the same route.
    pub fn check_unchanged(&self, home: &Home) -> Result<(), ConfigError> {
        if Networks::load(home)?.get(&self.name)?.digest() == self.digest() {
            return Ok(());
        }
        let was = self.proxy.as_ref().map_or(DIRECT, |proxy| &proxy.endpoint);
        Err(Fault::Drift.error(
            format!("the network {} has changed since a session started on it, as {was}", self.name),
            "restore it in network.toml, then resume or restart that session; or stop it and start a new one",
        ))
    }
}
