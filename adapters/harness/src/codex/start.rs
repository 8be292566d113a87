//! The calls that take Codex from its start to an open thread.

use serde_json::{Value, json};

use super::calls::Call;
use super::plan::OURS;
use super::{Codex, LOGIN};
use crate::Failure;
use crate::host::Host;
use crate::text::Lenient;

/// Most of what Codex would send, and all of it only repeats in pieces what a later line has whole.
const UNWANTED: [&str; 12] = [
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/fileChange/outputDelta",
    "item/fileChange/patchUpdated",
    "item/plan/delta",
    "item/reasoning/summaryPartAdded",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "rawResponseItem/completed",
    "thread/readState/changed",
    "thread/status/changed",
    "turn/diff/updated",
];

/// Whether an error says that a thread is not on disk, or that its file is damaged, as after a full disk. One that may
/// pass, such as a disk that is still full, does not count.
pub(super) fn is_lost(error: &str) -> bool {
    let missing = ["no rollout found", "invalid session id", "thread not loaded"];
    let damaged = ["failed to read session metadata", "failed to parse first rollout record", "is missing an ordinal"];
    missing.iter().chain(&damaged).any(|sign| error.contains(sign))
}

/// A table that the project sets and must not. Codex merges tables, so a project could widen our profile, or give a
/// variable such as `LD_PRELOAD` to our server or to the sandbox of an agent that may not write.
fn overreach(origins: &Value, opening: &Value) -> Option<String> {
    let servers = opening["config"]["mcp_servers"].as_object().into_iter().flat_map(|servers| servers.keys());
    let mut tables: Vec<_> = servers.map(|name| format!("mcp_servers.{name}")).collect();
    tables.push(format!("permissions.{OURS}"));
    if opening["config"]["permissions"][OURS]["extends"] == ":read-only" {
        tables.push("shell_environment_policy.set".to_owned());
    }
    let projects = || origins.as_object().into_iter().flatten().filter(|(_, from)| from["name"]["type"] == "project");
    tables.into_iter().find(|table| projects().any(|(key, _)| key.starts_with(&format!("{table}."))))
}

impl Codex {
    pub(super) fn initialize(&mut self, host: &mut Host) {
        let params = json!({
            "clientInfo": { "name": "apiary", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": { "experimentalApi": true, "optOutNotificationMethods": UNWANTED },
        });
        self.calls.send(Call::Initialize, "initialize", params, host);
    }

    pub(super) fn go_on_starting(&mut self, call: Call, response: Result<&Value, &str>, host: &mut Host) {
        match (call, response) {
            (Call::Initialize, Ok(_)) => {
                host.send(json!({ "method": "initialized" }));
                self.calls.send(Call::ReadAccount, "account/read", json!({}), host);
            }
            (Call::ReadAccount, Ok(account)) if self.lacks_login(account) => {
                host.broken(host.login_failure("Codex is not logged in", LOGIN));
            }
            // An account that cannot be read just now may still work, and the first turn will tell.
            (Call::ReadAccount, _) => self.calls.send(Call::ReadConfig, "config/read", json!({ "cwd": "." }), host),
            (Call::ReadConfig, Ok(result)) => match overreach(&result["origins"], &self.opening) {
                Some(table) => host.broken(Failure::other(format!(
                    "the project sets `{table}`, which could take the agent past its keys\n\
                     hint: remove that from its .codex/config.toml"
                ))),
                None => self.open_thread(&result["config"], host),
            },
            (Call::OpenThread, Ok(result)) => {
                result["thread"]["id"].text().clone_into(&mut self.thread);
                host.ready();
            }
            (Call::OpenThread, Err(words)) if self.resumed && is_lost(words) => host.lost(words.to_owned()),
            (_, Err(words)) => host.broken(Failure::other(format!("Codex did not start: {words}"))),
            (_, Ok(_)) => {}
        }
    }

    fn lacks_login(&self, account: &Value) -> bool {
        self.opening["modelProvider"].is_null() && account["requiresOpenaiAuth"] == true && account["account"].is_null()
    }

    /// Opens the thread, with what depends on the person's own configuration.
    fn open_thread(&mut self, theirs: &Value, host: &mut Host) {
        let mut params = self.opening.take();
        // A thread's MCP servers are added to theirs, each of which can only be switched off by name.
        if let Some(servers) = params.pointer_mut("/config/mcp_servers").and_then(Value::as_object_mut) {
            for name in theirs["mcp_servers"].as_object().into_iter().flat_map(|servers| servers.keys()) {
                servers.entry(name).or_insert(json!({ "enabled": false }));
            }
        }
        // An inherited PATH is better than a set one, since Codex adds its own helpers to it.
        let policy = &theirs["shell_environment_policy"];
        if policy["set"]["PATH"].is_null()
            && policy["inherit"] != "none"
            && let Some(set) = params.pointer_mut("/config/shell_environment_policy/set").and_then(Value::as_object_mut)
        {
            set.remove("PATH");
        }
        self.calls.send(Call::OpenThread, if self.resumed { "thread/resume" } else { "thread/start" }, params, host);
    }
}
