//! The wire formats. Each is one file, with a `Wire` that `Dialect` names.

mod chat;
mod gemini;
mod messages;
mod responses;

use serde_json::Value;

use crate::http::{Incoming, Whole};
use crate::reply::{Act, Refusal};
use crate::{Request, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Anthropic Messages, as Claude Code speaks it.
    Messages,
    /// OpenAI Responses, as Codex speaks it.
    Responses,
    /// OpenAI Chat Completions.
    Chat,
    /// The Gemini API.
    Gemini,
}

struct Wire {
    /// How the path of a request ends.
    path: &'static str,
    /// Fills in the system text, the conversation and the tools from a body.
    read: fn(&Value, &mut Request),
    /// The number is unique to the reply, for its ids.
    answer: fn(&Request, Act, usize) -> Answer,
    /// A 429 that lasts until these Unix seconds.
    usage_limit: fn(u64) -> Whole,
}

/// A reply as a stream, in the parts before and after a gate, and as one body.
pub(crate) struct Answer {
    pub(crate) start: Part,
    pub(crate) rest: Part,
    pub(crate) whole: Value,
}

pub(crate) struct Part {
    pub(crate) events: Vec<Value>,
    /// What these events report that earlier ones did not.
    pub(crate) usage: Usage,
}

impl Dialect {
    pub const ALL: [Self; 4] = [Self::Messages, Self::Responses, Self::Chat, Self::Gemini];

    fn wire(self) -> Wire {
        match self {
            Self::Messages => messages::WIRE,
            Self::Responses => responses::WIRE,
            Self::Chat => chat::WIRE,
            Self::Gemini => gemini::WIRE,
        }
    }

    pub(crate) fn read(Incoming { path, headers, arrived, body }: Incoming) -> Option<Request> {
        let dialect = Self::ALL.into_iter().find(|dialect| path.ends_with(dialect.wire().path))?;
        let body: Value = serde_json::from_slice(&body).ok()?;
        let bearer = || headers.get("authorization")?.strip_prefix("Bearer ");
        // Gemini has both in its path.
        let in_path = path.rsplit('/').next().and_then(|last| last.rsplit_once(':'));
        let mut request = Request {
            dialect,
            model: in_path.map_or_else(|| string(&body["model"]), |(model, _)| model.to_owned()),
            streams: in_path.map_or(body["stream"] == true, |(_, verb)| verb.starts_with("stream")),
            key: headers
                .get("x-api-key")
                .or(headers.get("x-goog-api-key"))
                .map(String::as_str)
                .or_else(bearer)
                .map(str::to_owned),
            arrived,
            system: String::new(),
            conversation: Vec::new(),
            tools: Vec::new(),
            body: Value::Null,
        };
        (dialect.wire().read)(&body, &mut request);
        Some(Request { body, ..request })
    }

    pub(crate) fn answer(self, request: &Request, act: Act, serial: usize) -> Answer {
        (self.wire().answer)(request, act, serial)
    }

    pub(crate) fn refuse(self, refusal: Refusal) -> Whole {
        let (status, retry) = match refusal {
            Refusal::UsageLimit { resets_at } => return (self.wire().usage_limit)(resets_at),
            Refusal::Raw { status, headers, body } => return Whole { status, headers, body },
            Refusal::Status { status, retry } => (status, retry),
        };
        let kind = match status {
            401 => "authentication_error",
            429 => "rate_limit_error",
            _ => "api_error",
        };
        let mut headers = vec![("retry-after", "0".to_owned())];
        headers.extend((!retry).then(|| ("x-should-retry", "false".to_owned())));
        let error = serde_json::json!({ "type": kind, "message": format!("scripted error {status}") });
        Whole { status, headers, body: serde_json::json!({ "type": "error", "error": error }) }
    }
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The texts of a string, or of a list of content blocks.
fn texts(content: &Value) -> Vec<String> {
    let blocks = list(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).map(str::to_owned).collect()
}

/// The argument of a harness's tool for a question.
fn question(words: &str) -> Value {
    let options = ["yes", "no"].map(|label| serde_json::json!({ "label": label, "description": label }));
    serde_json::json!({ "header": "Question", "question": words, "options": options })
}
