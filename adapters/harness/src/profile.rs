//! A profile, in the one form that every harness can take.
//!
//! Skills are copied into the session's folder and listed in the instructions. A harness's own search for skills stays
//! off, since most would also find the person's.

use std::path::PathBuf;

use apiary_config::profile::Transport;
use serde_json::{Map, Value, json};

use crate::launch::{Draft, unicode};
use crate::terminal::quoted;
use crate::{Intent, PlanError};

/// Runs the script of each [`Start::Script`].
pub(crate) const SHELL: &str = "/bin/sh";

/// An MCP server of the profile.
pub(crate) struct Server<'a> {
    pub(crate) name: &'a str,
    pub(crate) start: Start<'a>,
}

pub(crate) enum Start<'a> {
    /// The command and its values are in a script, where no harness takes a `$` or a `!` in them for its own.
    Script {
        path: String,
        pass: &'a [String],
    },
    Http {
        url: &'a str,
        bearer: Option<&'a str>,
    },
}

pub(crate) fn skills_folder(intent: &Intent) -> PathBuf {
    intent.dir.join("skills")
}

/// Plans the copies of the skills, and gives all of the agent's instructions.
pub(crate) fn instructions(intent: &Intent, are_listed: bool, draft: &mut Draft) -> Result<String, PlanError> {
    let mut list = String::new();
    for skill in &intent.profile.skills {
        let folder = skills_folder(intent).join(&skill.name);
        let description = skill.description.split_whitespace().collect::<Vec<_>>().join(" ");
        list += &format!("\n- {} ({}/SKILL.md): {description}", skill.name, unicode(&folder)?);
        draft.copies.push((skill.dir.clone(), folder));
    }
    if are_listed {
        list.clear();
    } else if !list.is_empty() {
        list.insert_str(
            0,
            "Your skills. When one fits the task, read its file first. Paths in it start at its folder.",
        );
    }
    let parts = [intent.instructions, intent.profile.instructions.trim(), &list];
    Ok(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
}

pub(crate) fn servers<'a>(intent: &Intent<'a>, draft: &mut Draft) -> Result<Vec<Server<'a>>, PlanError> {
    let mut servers = Vec::new();
    for server in &intent.profile.servers {
        let start = match &server.transport {
            Transport::Stdio { command, env, pass } => {
                let values = env.iter().map(|(name, value)| quoted(&format!("{name}={value}")));
                let mut script: String = values.map(|value| format!("export {value}\n")).collect();
                script += &format!("exec {}\n", command.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "));
                Start::Script {
                    path: draft.file(intent.dir.join(format!("servers/{}.sh", server.name)), script)?,
                    pass,
                }
            }
            Transport::Http { url, bearer } => Start::Http { url, bearer: bearer.as_deref() },
        };
        servers.push(Server { name: &server.name, start });
    }
    Ok(servers)
}

impl Server<'_> {
    /// Its variables, or its headers. `refer` spells a variable as the harness does, so no value is in a plan's files.
    pub(crate) fn references(&self, refer: fn(&str) -> String) -> Map<String, Value> {
        match self.start {
            Start::Script { pass, .. } => pass.iter().map(|name| (name.clone(), json!(refer(name)))).collect(),
            Start::Http { bearer, .. } => {
                Map::from_iter(bearer.map(|name| ("Authorization".into(), json!(format!("Bearer {}", refer(name))))))
            }
        }
    }

    /// Its entry in an `mcpServers` object, with the harness's name for an address and the fields of its own.
    pub(crate) fn entry(&self, url_field: &str, mut fields: Value) -> Value {
        let references = Value::Object(self.references(|name| format!("${{{name}}}")));
        match &self.start {
            Start::Script { path, .. } => {
                fields["command"] = json!(SHELL);
                fields["args"] = json!([path]);
                fields["env"] = references;
            }
            Start::Http { url, .. } => {
                fields["type"] = json!("http");
                fields[url_field] = json!(url);
                fields["headers"] = references;
            }
        }
        fields
    }
}

/// For a protocol that takes a server's variables only as values. A driver is stored, so it must hold none.
pub(crate) fn refuse_variables(intent: &Intent) -> Result<(), PlanError> {
    let Some(name) = intent.profile.variables().next() else { return Ok(()) };
    Err(intent.unsupported(
        &format!("it cannot pass {name} to one of the profile's MCP servers by its name alone"),
        "use another runtime, or a profile without that server",
    ))
}
