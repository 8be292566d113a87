//! The commands that a skill exports: each executable directly in its `bin/`, and those of its `agent-skill.json`.
//!
//! ```json
//! {"commands": {"pay": {"type": "script", "unix_path": "scripts/pay.sh", "dream": true, "secrets": ["BANK_TOKEN"]},
//!               "lint": {"type": "system", "command": "shellcheck"}}}
//! ```
//!
//! Other tools put more into that file, so its keys are open. A command's are closed: a misspelt `dream` matters.

use std::collections::BTreeMap;
use std::path::Path;

use apiary_config::profile::{decode, is_variable};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::files::Files;
use crate::{Error, Exported, names};

/// The second is the format's older name.
const MANIFESTS: [&str; 2] = ["agent-skill.json", "csk-skill.json"];

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    commands: BTreeMap<String, Declared>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    #[serde(rename = "type")]
    kind: Kind,
    unix_path: Option<String>,
    command: Option<String>,
    #[serde(default)]
    dream: bool,
    #[serde(default)]
    secrets: Vec<String>,
    #[serde(rename = "win_path")]
    _win_path: Option<IgnoredAny>,
    #[serde(rename = "hint")]
    _hint: Option<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Script,
    System,
}

pub(crate) struct Command {
    kind: Kind,
    /// A script's path in the skill, or a system program's name.
    program: String,
    dream: bool,
    secrets: Vec<String>,
}

impl Command {
    pub(crate) fn at(&self, dir: &Path) -> Exported {
        let program = match self.kind {
            Kind::Script => dir.join(&self.program).to_string_lossy().into_owned(),
            Kind::System => self.program.clone(),
        };
        Exported { argv: vec![program], dream: self.dream, secrets: self.secrets.clone() }
    }
}

/// Makes each declared script executable, since not every checkout keeps that bit.
pub(crate) fn read(files: &mut Files) -> Result<BTreeMap<String, Command>, Error> {
    let mut commands = BTreeMap::new();
    for (name, declared) in declared(files)? {
        let wrong = |problem: &str, hint: &str| {
            Error::invalid(&files.place, format!("its command {name:?} {problem}"), hint.to_owned())
        };
        let Declared { kind, unix_path, command, dream, secrets, .. } = declared;
        if !names::is_identifier(&name) {
            return Err(wrong("has a name that no command can have", names::IDENTIFIER));
        }
        if !secrets.iter().all(|secret| is_variable(secret)) {
            return Err(wrong("lists a secret that is not the name of a variable", "name the variable that holds it"));
        }
        let program = match kind {
            Kind::Script => unix_path
                .and_then(|path| Some(names::directory(&path)?.to_owned()))
                .filter(|path| files.by_path.contains_key(path))
                .ok_or_else(|| {
                    wrong("has no `unix_path` that is a file of the skill", "write it like \"bin/check\"")
                })?,
            Kind::System => command
                .filter(|program| names::is_identifier(program))
                .ok_or_else(|| wrong("has no `command` that is a program's name", "write it like \"shellcheck\""))?,
        };
        if let Some(script) = files.by_path.get_mut(&program).filter(|_| kind == Kind::Script) {
            script.executable = true;
        }
        commands.insert(name, Command { kind, program, dream, secrets });
    }
    for (path, file) in &files.by_path {
        let name = path.strip_prefix("bin/").filter(|name| file.executable && names::is_identifier(name));
        if let Some(name) = name.filter(|_| commands.values().all(|command| command.program != *path)) {
            let command = Command { kind: Kind::Script, program: path.clone(), dream: false, secrets: Vec::new() };
            commands.entry(name.into()).or_insert(command);
        }
    }
    Ok(commands)
}

fn declared(files: &Files) -> Result<BTreeMap<String, Declared>, Error> {
    let Some((name, file)) = MANIFESTS.into_iter().find_map(|name| files.by_path.get_key_value(name)) else {
        return Ok(BTreeMap::new());
    };
    let place = files.place_of(name);
    let manifest = serde_json::from_str::<Manifest>(&decode(&file.bytes, Path::new(&place))?);
    Ok(manifest.map_err(|error| Error::json(&place, &error))?.commands)
}
