//! Requests for permission. The session's keys settle what they can, and a person the rest.
//!
//! This holds only for what an agent asks about. To keep it from acting unasked is the business of its plan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::respond;
use super::tools::ToolCall;
use crate::host::Host;
use crate::launch::{Access, unicode};
use crate::text::Lenient;
use crate::{AskKind, Decision, Event, Intent, PlanError};

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Permissions {
    reads: bool,
    writes: bool,
    /// Nothing needs a permission.
    unconfined: bool,
    /// The profile's MCP servers.
    servers: Vec<String>,
    cwd: PathBuf,
    home: PathBuf,
    /// The tools that a person has allowed for this run. An agent's own "always" may write to its settings.
    always: BTreeSet<String>,
    open: BTreeMap<String, Request>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Request {
    id: Value,
    tool: String,
    allow: Option<String>,
    reject: Option<String>,
}

enum Verdict {
    Allow,
    Refuse,
    Ask,
}

impl Permissions {
    pub(super) fn new(intent: &Intent) -> Result<Self, PlanError> {
        let access = intent.access();
        Ok(Self {
            reads: access >= Access::Read,
            writes: access >= Access::Write,
            unconfined: intent.is_never_asked(),
            servers: intent.profile.servers.iter().map(|server| server.name.clone()).collect(),
            cwd: unicode(intent.cwd)?.into(),
            home: unicode(intent.home)?.into(),
            ..Self::default()
        })
    }

    /// With no call, the request belongs to no running turn, and is cancelled. Says whether it was turned down.
    pub(super) fn take(&mut self, id: &Value, call: Option<&ToolCall>, options: &Value, host: &mut Host) -> bool {
        let Some(call) = call else {
            choose(id, None, host);
            return true;
        };
        let [allow, reject] = ["allow_once", "reject_once"].map(|kind| {
            let option = options.list().iter().find(|option| option["kind"] == kind)?;
            option["optionId"].as_str().map(str::to_owned)
        });
        let text = format!("{}: {}", call.name, call.subject);
        let verdict = self.judge(call);
        match verdict {
            Verdict::Allow => choose(id, allow, host),
            Verdict::Refuse => {
                host.notice(format!("its keys do not allow {}", crate::text::detail(&text)));
                choose(id, reject, host);
            }
            Verdict::Ask => {
                let request = Request { id: id.clone(), tool: call.name.clone(), allow, reject };
                if self.open.insert(id.to_string(), request).is_none() {
                    host.emit(Event::Asked { request: id.to_string(), kind: AskKind::Permission, text });
                }
            }
        }
        matches!(verdict, Verdict::Refuse)
    }

    fn judge(&self, call: &ToolCall) -> Verdict {
        let under = |path: &String, root: &Path| lexical(&self.cwd.join(path)).starts_with(root);
        let at_work = |path: &String| under(path, &self.cwd);
        // A working directory may be inside the Apiary home, or have it inside.
        let in_home = |path: &String| under(path, &self.home) && !(at_work(path) && self.cwd.starts_with(&self.home));
        let is_edit = matches!(&*call.kind, "edit" | "delete" | "move");
        let is_served = |server: &String| call.name.starts_with(&format!("mcp_{server}_"));
        match &*call.kind {
            "other" if self.servers.iter().any(is_served) => Verdict::Allow,
            _ if self.unconfined || call.is_ours => Verdict::Allow,
            "read" | "search" if self.reads => Verdict::Allow,
            "execute" if self.writes => Verdict::Allow,
            _ if is_edit && call.paths.iter().any(in_home) => Verdict::Refuse,
            kind if kind != "fetch" && !self.writes => Verdict::Refuse,
            _ if is_edit && !call.paths.is_empty() && call.paths.iter().all(at_work) => Verdict::Allow,
            _ if self.always.contains(&call.name) => Verdict::Allow,
            _ => Verdict::Ask,
        }
    }

    /// Says whether the request was open.
    pub(super) fn answer(&mut self, request: &str, decision: &Decision, host: &mut Host) -> bool {
        let Some(Request { id, tool, allow, reject }) = self.open.remove(request) else { return false };
        if *decision == Decision::AllowAlways {
            self.always.insert(tool);
        }
        choose(&id, if decision.words().is_none() { allow } else { reject }, host);
        true
    }

    pub(super) fn withdraw_all(&mut self, host: &mut Host) {
        for (request, Request { id, .. }) in std::mem::take(&mut self.open) {
            choose(&id, None, host);
            host.emit(Event::Withdrawn { request });
        }
    }
}

fn choose(id: &Value, option: Option<String>, host: &mut Host) {
    let outcome = match option {
        Some(option) => json!({ "outcome": "selected", "optionId": option }),
        None => json!({ "outcome": "cancelled" }),
    };
    respond(id, json!({ "outcome": outcome }), host);
}

/// The path with each `..` applied.
fn lexical(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
        plain
    })
}
