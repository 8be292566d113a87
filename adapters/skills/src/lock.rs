//! `Skillfile.lock.json`: for each skill, where it came from and the digest of its files.
//!
//! An agent may have written the file, so nothing in it is trusted: it can only point at what the store holds.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use apiary_config::Home;
use apiary_config::profile::{decode, read_text};
use serde::{Deserialize, Serialize};

use crate::{Error, Installed, names, store};

pub const LOCK_FILE: &str = "Skillfile.lock.json";
const REWRITE: &str = "take it from git again, or write it anew with `keeper skills update`";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    schema_version: u32,
    pub(crate) skills: BTreeMap<String, Pin>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    /// The Skillfile's source, with its tag, branch or revision.
    pub from: String,
    /// The digest of the Skillfile's entry that chose it.
    pub entry: String,
    pub identity: Identity,
    pub content: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Identity {
    NetworkGit {
        repository: String,
        commit: Commit,
        directory: String,
    },
    /// A repository on this machine.
    ConfiguredGit {
        source: String,
        commit: Commit,
        directory: String,
    },
    LocalSnapshot {
        snapshot: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Commit {
    object_format: String,
    hex: String,
}

impl Commit {
    pub(crate) fn new(hex: &str) -> Commit {
        Commit { object_format: if hex.len() == 64 { "sha256" } else { "sha1" }.into(), hex: hex.into() }
    }
}

impl Pin {
    /// The repository, the commit and the folder in it.
    pub(crate) fn in_git(&self) -> Option<(&str, &str, &str)> {
        match &self.identity {
            Identity::NetworkGit { repository, commit, directory }
            | Identity::ConfiguredGit { source: repository, commit, directory } => {
                Some((repository, &commit.hex, directory))
            }
            Identity::LocalSnapshot { .. } => None,
        }
    }

    fn is_sound(&self) -> bool {
        names::is_digest(&self.content)
            && self.in_git().is_none_or(|(repository, commit, directory)| {
                !repository.contains(char::is_control)
                    && apiary_git::is_commit(commit)
                    && names::directory(directory) == Some(directory)
            })
    }
}

/// The identity that a person confirms. It ends with the digest, so it cannot stay the same over other bytes.
impl Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.in_git() {
            Some((repository, commit, directory)) => write!(f, "{repository}@{commit}:{directory} {}", self.content),
            None => write!(f, "local {}", self.content),
        }
    }
}

impl Default for Lock {
    fn default() -> Lock {
        Lock { schema_version: 1, skills: BTreeMap::new() }
    }
}

impl Lock {
    /// `place` names the file in errors.
    pub fn parse(bytes: &[u8], place: &str) -> Result<Lock, Error> {
        let lock: Lock = serde_json::from_str(&decode(bytes, Path::new(place))?)
            .map_err(|error| Error::invalid(place, format!("this is not a lock file of Apiary's: {error}"), REWRITE))?;
        if lock.schema_version != 1 {
            return Err(Error::invalid(place, "this Apiary reads only version 1", "upgrade Apiary"));
        }
        match lock.skills.iter().find(|(name, pin)| !names::is_identifier(name) || !pin.is_sound()) {
            Some((name, _)) => Err(Error::invalid(place, format!("its entry for {name:?} is damaged"), REWRITE)),
            None => Ok(lock),
        }
    }

    /// `None` if the folder has no lock file.
    pub fn read(project: &Path) -> Result<Option<Lock>, Error> {
        let path = project.join(LOCK_FILE);
        read_text(&path)?.map(|text| Lock::parse(text.as_bytes(), &path.display().to_string())).transpose()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.skills.keys().map(String::as_str)
    }

    fn find(&self, name: &str) -> Option<(&String, &Pin)> {
        self.skills.iter().find(|(locked, _)| locked.eq_ignore_ascii_case(name))
    }

    pub(crate) fn pin(&self, name: &str) -> Option<&Pin> {
        self.find(name).map(|(_, pin)| pin)
    }

    /// A skill's identity, and the source that the Skillfile names for it. The store is not asked.
    pub fn origin(&self, name: &str) -> Option<(String, &str)> {
        self.pin(name).map(|pin| (pin.to_string(), pin.from.as_str()))
    }

    /// `None` if the lock does not name it. It is an error if it does, and the store lacks those bytes.
    pub fn installed(&self, home: &Home, name: &str) -> Result<Option<Installed>, Error> {
        let Some((name, pin)) = self.find(name) else { return Ok(None) };
        match store::get(home, &pin.content).filter(|(_, package)| package.front.name == *name) {
            Some((dir, package)) => Ok(Some(package.at(&dir, pin.to_string()))),
            None => Err(Error::failed(
                format!("the skill {name} is locked, but is not installed on this machine"),
                "run `keeper skills install` beside its Skillfile.json",
            )),
        }
    }

    /// Replaces the file in one step. A link in its place is replaced too, and not followed.
    pub(crate) fn write(&self, project: &Path) -> Result<(), Error> {
        let path = project.join(LOCK_FILE);
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(project)?;
            file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(|cause| Error::failed(format!("cannot write {}: {cause}", path.display()), "check its folder"))
    }
}
