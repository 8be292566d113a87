//! A skill that has been read and found sound, with the digest of its files.

use std::collections::BTreeMap;
use std::path::Path;

use apiary_config::profile::{Skill, decode};
use sha2::{Digest, Sha256};

use crate::commands::{self, Command};
use crate::files::{File, Files};
use crate::front::{self, Front};
use crate::{Error, Installed};

const SKILL_MD: &str = "SKILL.md";

pub(crate) struct Package {
    pub files: Files,
    pub front: Front,
    /// `sha256:` and hex. It covers each file's path, bytes and whether it is executable.
    pub digest: String,
    commands: BTreeMap<String, Command>,
}

impl Package {
    pub(crate) fn of_folder(dir: &Path) -> Result<Package, Error> {
        Package::new(Files::of_folder(dir)?)
    }

    /// `SKILL.md` is rewritten as every harness can read it: under that very name, starting at its front matter, with
    /// LF and no byte order mark. All other files keep their bytes.
    pub(crate) fn new(mut files: Files) -> Result<Package, Error> {
        let name = files.by_path.keys().find(|path| path.eq_ignore_ascii_case(SKILL_MD)).cloned();
        let Some((name, file)) = name.and_then(|name| files.by_path.remove_entry(&name)) else {
            return Err(files.error(".", "it has no SKILL.md", "a skill is a folder with that file directly in it"));
        };
        let place = files.place_of(&name);
        let text = decode(&file.bytes, Path::new(&place))?;
        let front = front::read(text.trim_start(), &place)?;
        files.by_path.insert(SKILL_MD.into(), File { bytes: text.trim_start().into(), executable: false });
        let commands = commands::read(&mut files)?;

        let mut hash = Sha256::new();
        for (path, File { bytes, executable }) in &files.by_path {
            hash.update(format!("{path}\0{}\0{}\0", u8::from(*executable), bytes.len()));
            hash.update(bytes);
        }
        Ok(Package { files, front, digest: format!("sha256:{:x}", hash.finalize()), commands })
    }

    /// The skill, given that its files are in `dir`.
    pub(crate) fn at(&self, dir: &Path, identity: String) -> Installed {
        let Front { name, description } = &self.front;
        let skill = Skill { name: name.clone(), description: description.clone(), dir: dir.into() };
        let commands = self.commands.iter().map(|(name, command)| (name.clone(), command.at(dir))).collect();
        Installed { skill, identity, commands }
    }
}
