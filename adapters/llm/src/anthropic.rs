//! Anthropic's Messages API.

use serde_json::{Value, json};

use crate::reply::{Reply, count, list};
use crate::{Endpoint, Form, Question, Usage, schema};

pub(crate) const VERSION: &str = "2023-06-01";

/// Its SDK takes the base without `/v1`, but people often write it.
pub(crate) fn url(base: &str) -> String {
    format!("{}/v1/messages", base.strip_suffix("/v1").unwrap_or(base))
}

pub(crate) fn body(endpoint: &Endpoint, question: &Question, system: &str, form: Form) -> Value {
    let mut body = json!({
        "model": endpoint.model,
        "max_tokens": endpoint.max_tokens,
        // The tools and the system text are the part that stays the same from step to step.
        "system": [{ "type": "text", "text": system, "cache_control": { "type": "ephemeral" } }],
        "messages": [{ "role": "user", "content": question.view }],
    });
    match form {
        Form::Tools => {
            let tools = question.actions.iter().map(
                |action| json!({ "name": action.name, "description": action.description, "input_schema": action.schema }),
            );
            body["tools"] = tools.collect();
            // Not `any`: several models refuse to be forced.
            body["tool_choice"] = json!({ "type": "auto", "disable_parallel_tool_use": true });
        }
        Form::Schema => {
            body["output_config"]["format"] =
                json!({ "type": "json_schema", "schema": schema::plain(question.actions) });
        }
        Form::Text => {}
    }
    if let Some(effort) = &endpoint.effort {
        body["output_config"]["effort"] = json!(effort);
    }
    body
}

pub(crate) fn read(body: &Value) -> Option<Reply> {
    let blocks = |kind: &'static str| list(&body["content"]).iter().filter(move |block| block["type"] == kind);
    let usage = &body["usage"];
    // Its `input_tokens` leaves out what was read from the cache or written to it.
    let parts = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    body["content"].is_array().then(|| Reply {
        text: blocks("text").filter_map(|block| block["text"].as_str()).collect(),
        call: blocks("tool_use").next().map(|call| (call["name"].clone(), call["input"].clone())),
        cut_off: matches!(body["stop_reason"].as_str(), Some("max_tokens" | "model_context_window_exceeded")),
        usage: Usage {
            input: parts.iter().map(|part| count(&usage[part])).fold(0, u64::saturating_add),
            cached: count(&usage["cache_read_input_tokens"]),
            output: count(&usage["output_tokens"]),
        },
    })
}
