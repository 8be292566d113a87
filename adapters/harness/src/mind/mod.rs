//! Minds: the systems `openai` and `anthropic`, whose program is `keeper` itself.
//!
//! There is no protocol to translate. The program reads a [`Setup`] from the file that is its argument, takes
//! [`Command`]s and prints [`Event`]s, one JSON value a line. It ignores a steer that comes between turns.

pub mod prompt;

use std::path::PathBuf;

use apiary_config::System;
use apiary_config::profile::Skill;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use crate::driver::Harness;
use crate::host::Host;
use crate::launch::{Draft, unicode};
use crate::{Command, Decision, Ending, Event, Failure, FailureKind, Intent, PlanError, profile, text};

/// The first argument that makes `keeper` a mind.
pub const MODE: &str = "__mind";
/// The variable in which the program gets its key.
pub const KEY: &str = "APIARY_MIND_KEY";

/// What one run of a mind is started with. It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    pub system: String,
    pub endpoint: String,
    pub model: String,
    pub effort: Option<String>,
    pub constrained: bool,
    /// What `spawn` takes for a child like this one.
    pub runtime: String,
    pub instructions: String,
    pub skills: Vec<Skill>,
    /// Something else confines a command, or the operator has asked that nothing does.
    pub runs_commands: bool,
    /// It has no cell of files, whatever its keys: the node's tools stand in.
    pub bridged: bool,
    pub root: PathBuf,
    /// The folder for its journals.
    pub dir: PathBuf,
}

pub(crate) const fn system(name: &'static str) -> System {
    System { name, program: None, install: "", tried: true }
}

pub(crate) mod openai {
    pub(crate) const SYSTEM: super::System = super::system("openai");
    pub(crate) type OpenAi = super::Mind;
}

pub(crate) mod anthropic {
    pub(crate) const SYSTEM: super::System = super::system("anthropic");
    pub(crate) type Anthropic = super::Mind;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mind {
    /// The profile's MCP servers, to which it does not connect.
    unused: Vec<String>,
}

/// Passes on an event that a program of our own has printed, if it is one that needs no more than cutting short.
pub(crate) fn relay(event: Event, host: &mut Host) {
    match event {
        Event::Ready => host.ready(),
        Event::TurnEnded(ending) => host.end_turn(ending),
        Event::ToolCalled { name, detail } => {
            host.emit(Event::ToolCalled { name: text::detail(&name), detail: text::detail(&detail) })
        }
        Event::ToolEnded { name, ok, output } => {
            host.emit(Event::ToolEnded { name: text::detail(&name), ok, output: text::output(&output) })
        }
        Event::Said(words) => host.said(&words),
        Event::Notice(words) => host.notice(text::output(&words)),
        used @ Event::Used { .. } => host.emit(used),
        _ => {}
    }
}

impl Harness for Mind {
    fn login_variables() -> &'static [&'static str] {
        &[]
    }

    /// Its cells keep to its folder, and outside a sandbox it runs no command.
    fn confines_itself() -> bool {
        true
    }

    /// Their files are outside its cell, so it reads them with an action.
    fn lists_skills() -> bool {
        true
    }

    fn can_bridge() -> bool {
        true
    }

    fn plan(intent: &Intent, draft: &mut Draft) -> Result<Self, PlanError> {
        let (runtime, name) = (intent.runtime, &intent.runtime.name);
        let endpoint = runtime.endpoint.clone();
        let endpoint =
            endpoint.ok_or_else(|| intent.unsupported("it has no endpoint", "give it one in runtimes.toml"))?;
        // A local server has one model, and takes any name for it.
        let model = intent.chosen_model().or(runtime.credential.is_none().then_some("default")).ok_or_else(|| {
            intent.unsupported("it has no model", &format!("ask for {name}/<model>, or list one in runtimes.toml"))
        })?;
        let copy = |skill: &Skill| Skill { dir: profile::skills_folder(intent).join(&skill.name), ..skill.clone() };
        let setup = Setup {
            system: runtime.system.clone(),
            endpoint,
            model: model.into(),
            effort: intent.effort.map(Into::into),
            constrained: runtime.constrained,
            runtime: intent.chosen_model().map_or_else(|| name.clone(), |model| format!("{name}/{model}")),
            instructions: intent.instructions.into(),
            skills: intent.profile.skills.iter().map(copy).collect(),
            runs_commands: intent.sandboxed || intent.unconfined,
            bridged: draft.bridged,
            root: unicode(intent.cwd)?.into(),
            dir: unicode(intent.dir)?.into(),
        };
        let file = draft.file(intent.dir.join("mind.json"), format!("{:#}", json!(setup)))?;
        draft.argv = vec![unicode(intent.keeper)?.into(), MODE.into(), file];
        draft.unset(&[KEY]);
        intent.credential.iter().for_each(|key| draft.set_secret(KEY, key));
        Ok(Self { unused: intent.profile.servers.iter().map(|server| server.name.clone()).collect() })
    }

    fn open(&mut self, host: &mut Host) {
        if !self.unused.is_empty() {
            host.notice(format!("a mind has no MCP client, so it goes without: {}", self.unused.join(", ")));
        }
    }

    fn feed(&mut self, line: &[u8], host: &mut Host) {
        let explained = |failure: Failure, host: &Host| match failure.kind {
            FailureKind::Login if !failure.message.contains("\nhint: ") => host.login_failure(&failure.message, ""),
            FailureKind::Login | FailureKind::Limited { .. } | FailureKind::Other => failure,
        };
        match serde_json::from_slice(line) {
            Ok(Event::Broken(failure)) => host.broken(explained(failure, host)),
            Ok(Event::Received(id)) => {
                // A mind asks the node for its goal and finds its journal by that, so any id does.
                host.conversation("journal");
                host.received(&id.to_string());
            }
            Ok(Event::TurnEnded(Ending::Failed(failure))) => host.end_turn(Ending::Failed(explained(failure, host))),
            Ok(other) => relay(other, host),
            Err(_) => {}
        }
    }

    fn prompt(&mut self, id: Uuid, text: String, host: &mut Host) {
        host.send(json!(Command::Prompt { id, text }));
    }

    fn steer(&mut self, id: Uuid, text: String, host: &mut Host) {
        host.send(json!(Command::Steer { id, text }));
    }

    fn interrupt(&mut self, host: &mut Host) {
        host.send(json!(Command::Interrupt));
    }

    /// It asks through the node's `question`, and so has no requests.
    fn answer(&mut self, _: &str, _: Decision, _: &mut Host) {}

    fn background(&self) -> usize {
        0
    }
}
