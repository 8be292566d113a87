//! What the model does next. Each dialect turns it into the tools of the harness that asked.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Gate;

#[derive(Debug, Clone)]
pub struct Reply {
    pub(crate) outcome: Result<Act, Refusal>,
    pub(crate) gate: Option<Gate>,
}

#[derive(Debug, Clone)]
pub(crate) enum Act {
    Say(String),
    Shell { command: String, background: bool },
    WriteFile { path: PathBuf, text: String },
    Subagent(String),
    Ask(String),
    Tool { name: String, arguments: Value },
}

#[derive(Debug, Clone)]
pub(crate) enum Refusal {
    Status { status: u16, retry: bool },
    UsageLimit { resets_at: u64 },
    Raw { status: u16, headers: Vec<(&'static str, String)>, body: Value },
}

impl Reply {
    /// Says this, which ends the turn.
    pub fn say(text: impl Into<String>) -> Self {
        Self::new(Ok(Act::Say(text.into())))
    }

    /// Runs a command and waits for it: for 30 seconds in Codex, which then leaves it running, and longer elsewhere.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::new(Ok(Act::Shell { command: command.into(), background: false }))
    }

    /// Starts a command and leaves it running.
    pub fn background(command: impl Into<String>) -> Self {
        Self::new(Ok(Act::Shell { command: command.into(), background: true }))
    }

    /// Makes a file with the harness's edit tool. Outside the working directory, this needs a permission.
    pub fn write_file(path: impl AsRef<Path>, text: impl Into<String>) -> Self {
        Self::new(Ok(Act::WriteFile { path: path.as_ref().to_owned(), text: text.into() }))
    }

    /// Starts one of the harness's own subagents, whose requests come to the same script.
    pub fn subagent(prompt: impl Into<String>) -> Self {
        Self::new(Ok(Act::Subagent(prompt.into())))
    }

    /// Asks the person, with the harness's own tool for that and the options "yes" and "no". Codex offers the
    /// tool only to a model that it does not know.
    pub fn ask(question: impl Into<String>) -> Self {
        Self::new(Ok(Act::Ask(question.into())))
    }

    /// Calls a tool of the MCP server `apiary`.
    pub fn apiary(tool: &str, arguments: Value) -> Self {
        Self::tool(format!("mcp__apiary__{tool}"), arguments)
    }

    /// Calls any tool, offered or not, by its name as in [`Request::tools`](crate::Request::tools).
    pub fn tool(name: impl Into<String>, arguments: Value) -> Self {
        Self::new(Ok(Act::Tool { name: name.into(), arguments }))
    }

    /// Fails with this HTTP status, and asks not to be retried. Codex retries all the same, but without waiting.
    pub fn error(status: u16) -> Self {
        Self::new(Err(Refusal::Status { status, retry: false }))
    }

    /// Fails with this HTTP status, and leaves retrying to the harness.
    pub fn transient_error(status: u16) -> Self {
        Self::new(Err(Refusal::Status { status, retry: true }))
    }

    /// Fails as a subscription that is used up until this time, in Unix seconds.
    pub fn usage_limit(resets_at: u64) -> Self {
        Self::new(Err(Refusal::UsageLimit { resets_at }))
    }

    /// Answers exactly this, whatever the dialect. It counts as no usage.
    pub fn raw(status: u16, headers: &[(&'static str, &str)], body: Value) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        Self::new(Err(Refusal::Raw { status, headers, body }))
    }

    /// Starts streaming, then holds the rest until the gate opens or the harness hangs up. An error is held whole.
    pub fn held(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    fn new(outcome: Result<Act, Refusal>) -> Self {
        Self { outcome, gate: None }
    }
}
