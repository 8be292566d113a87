//! Which network a launch takes: the first wish that there is, if it is allowed. A refused one never yields to the next.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Fault, Network, Networks};
use crate::ConfigError;
use crate::document::{folder_with, read_text};

const PROJECT_FILE: &str = "task-board.config.json";

/// In the order of precedence. The operator's default comes after them all.
#[derive(Debug, Clone, Copy)]
pub struct Wishes<'a> {
    /// `--network`.
    pub asked: Option<&'a str>,
    pub parent: Option<&'a str>,
    pub runtime: Option<&'a str>,
    /// The name of the launch's profile, which may be bound to a network.
    pub profile: Option<&'a str>,
    /// Where it starts, for the project's default.
    pub cwd: &'a Path,
    /// The networks that the parent holds. `None` for all.
    pub allowed: Option<&'a BTreeSet<String>>,
    /// The asker's environment names a proxy, which an unmanaged launch would keep.
    pub ambient_proxy: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chosen {
    pub network: Network,
    /// The networks that the session holds: its own, and those that it may give its children.
    pub holds: BTreeSet<String>,
}

impl Networks {
    /// `None` is unmanaged: the launch keeps the asker's proxy variables.
    pub fn choose(&self, wishes: &Wishes<'_>) -> Result<Option<Chosen>, ConfigError> {
        let bound = wishes.profile.and_then(|profile| self.by_profile.get(&profile.to_ascii_lowercase()));
        let above_the_project = wishes.asked.or(wishes.parent).or(wishes.runtime).or(bound.map(String::as_str));
        let (network, is_the_projects) = match above_the_project {
            Some(name) => (self.get(name)?, false),
            None => match (self.of_project(wishes)?, &self.default) {
                (Some(network), default) => (network, default.as_ref() != Some(&network.name)),
                (None, Some(default)) => (self.get(default)?, false),
                (None, None) => return Ok(None),
            },
        };
        let is_allowed = |name: &String| wishes.allowed.is_none_or(|allowed| allowed.contains(name));
        if !is_allowed(&network.name) {
            let held = Vec::from_iter(wishes.allowed.into_iter().flatten().map(String::as_str)).join(", ");
            return Err(Fault::Denied.error(
                format!("asked for the network {}, but the parent holds only {held}", network.name),
                "the operator allows more with `children` in network.toml, for sessions that start afterwards",
            ));
        }
        let more = network.children.iter().filter(|name| !is_the_projects && is_allowed(name));
        let holds = more.chain([&network.name]).cloned().collect();
        Ok(Some(Chosen { network: network.clone(), holds }))
    }

    /// An agent can write the project's file. So it chooses only among the operator's networks, and never takes a
    /// proxy away, nor leads into or out of a sensitive network.
    fn of_project(&self, wishes: &Wishes<'_>) -> Result<Option<&Network>, ConfigError> {
        let named = match project_default(wishes.cwd) {
            // With no networks on this machine, a fault in that file is for the board to report.
            Err(_) if self.all.is_empty() => None,
            named => named?,
        };
        let Some(name) = named else { return Ok(None) };
        let network = self.get(&name).map_err(|_| {
            let problem = format!("{PROJECT_FILE} asks for the network {:?}, which network.toml lacks", short(&name));
            Fault::Unknown.error(problem, "define it there, or choose one with --network")
        })?;
        let otherwise = self.default.as_deref().map(|default| self.get(default)).transpose()?;
        let has_proxy = otherwise.map_or(wishes.ambient_proxy, |default| default.proxy.is_some());
        let is_sensitive = network.sensitive_egress || otherwise.is_some_and(|default| default.sensitive_egress);
        if otherwise == Some(network) || !(is_sensitive || has_proxy && network.proxy.is_none()) {
            return Ok(Some(network));
        }
        let why = if is_sensitive { "choose or replace a sensitive network" } else { "take a proxy away" };
        Err(Fault::Denied.error(
            format!("{PROJECT_FILE} asks for the network {}, and a project's file cannot {why}", network.name),
            format!("if you mean it, pass `--network {}`", network.name),
        ))
    }
}

pub(super) fn short(name: &str) -> &str {
    &name[..name.floor_char_boundary(64)]
}

fn project_default(cwd: &Path) -> Result<Option<String>, ConfigError> {
    let Some(dir) = folder_with(PROJECT_FILE, cwd) else { return Ok(None) };
    let path = dir.join(PROJECT_FILE);
    let Some(text) = read_text(&path)? else { return Ok(None) };
    let invalid = |problem: String| ConfigError::Invalid {
        place: path.display().to_string(),
        problem,
        hint: "mend it, or choose a network with --network".into(),
    };
    let json: serde_json::Value =
        serde_json::from_str(&text).map_err(|error| invalid(format!("this is not valid JSON: {error}")))?;
    match &json["spawn"]["network"]["default"] {
        serde_json::Value::Null => Ok(None),
        serde_json::Value::String(name) => Ok(Some(name.clone())),
        _ => Err(invalid("spawn.network.default must be the name of a network".into())),
    }
}
