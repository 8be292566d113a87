//! A request to the model, the same in every dialect.

use std::time::Instant;

use serde_json::Value;

use crate::Dialect;

#[derive(Debug, Clone)]
pub struct Request {
    pub dialect: Dialect,
    pub model: String,
    pub streams: bool,
    /// From `x-api-key` or `x-goog-api-key`, or the bearer token.
    pub key: Option<String>,
    /// When its headers had been read.
    pub arrived: Instant,
    /// All instructions that come before the conversation.
    pub system: String,
    pub conversation: Vec<Entry>,
    /// The tools that the model can see. Those of an MCP server are named `mcp__server__tool`.
    pub tools: Vec<String>,
    pub body: Value,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    /// One block of a user message. Harnesses add blocks of their own.
    User(String),
    /// What the harness says in the middle of a conversation. Claude Code delivers a steer this way.
    System(String),
    Assistant(String),
    ToolCall {
        name: String,
        arguments: String,
    },
    ToolResult(String),
}

impl Entry {
    /// Its words; for a call, its arguments.
    pub fn text(&self) -> &str {
        match self {
            Self::User(text) | Self::System(text) | Self::Assistant(text) | Self::ToolResult(text) => text,
            Self::ToolCall { arguments, .. } => arguments,
        }
    }
}

impl Request {
    /// What came after the model's last output. A prompt that failed or was interrupted before any output is still new.
    pub fn news(&self) -> &[Entry] {
        let is_output = |entry: &Entry| matches!(entry, Entry::Assistant(_) | Entry::ToolCall { .. });
        &self.conversation[self.conversation.iter().rposition(is_output).map_or(0, |last| last + 1)..]
    }

    /// Whether the [news](Self::news) has these words, in any kind of entry.
    pub fn brings(&self, words: &str) -> bool {
        self.news().iter().any(|entry| entry.text().contains(words))
    }

    /// In how many entries of the whole conversation these words are.
    pub fn mentions(&self, words: &str) -> usize {
        self.conversation.iter().filter(|entry| entry.text().contains(words)).count()
    }

    /// The result of the tool that the model has just called, with whatever the harness put around it.
    pub fn tool_result(&self) -> Option<&str> {
        self.news().iter().rev().find(|entry| matches!(entry, Entry::ToolResult(_))).map(Entry::text)
    }

    /// Whether it comes from a mind that wants `{"action": …}` in the text of the reply.
    pub fn wants_json_decision(&self) -> bool {
        self.system.contains(r#"{"action": "<name>""#)
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|offered| offered == tool)
    }
}
