//! Profiles: the instructions, skills and MCP servers that an agent is given, whichever harness runs it.

mod folder;
mod servers;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use folder::{DEFAULT, Folder};
use serde::{Deserialize, Serialize};
pub use servers::is_variable;

pub use crate::document::{decode, folder_with, read_text};

/// A session keeps its own copy. The default is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub name: Option<String>,
    pub instructions: String,
    pub skills: Vec<Skill>,
    pub servers: Vec<Server>,
}

/// A folder with a `SKILL.md`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    /// Safe as one part of a path.
    pub name: String,
    pub description: String,
    pub dir: PathBuf,
}

/// An MCP server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Server {
    /// Lower-case letters, digits, `-` and `_`; never `apiary`.
    pub name: String,
    pub transport: Transport,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    /// `env` holds values that are no secret, and `pass` the names of the agent's variables that it gets too.
    Stdio { command: Vec<String>, env: BTreeMap<String, String>, pass: Vec<String> },
    /// `bearer` is the name of the variable that holds its token.
    Http { url: String, bearer: Option<String> },
}

impl Profile {
    /// The variables that its servers need.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.servers.iter().flat_map(Server::variables)
    }
}

impl Server {
    pub fn variables(&self) -> &[String] {
        match &self.transport {
            Transport::Stdio { pass, .. } => pass,
            Transport::Http { bearer, .. } => bearer.as_slice(),
        }
    }
}
