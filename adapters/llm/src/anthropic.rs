//! Anthropic's Messages API.

use serde_json::{Value, json};

use crate::reply::{Reply, count, list};
use crate::{Endpoint, Form, Question, Usage, choice};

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
            let mut schema = choice::schema(question.actions);
            simplify(&mut schema);
            body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
        }
        Form::Text => {}
    }
    if let Some(effort) = &endpoint.effort {
        body["output_config"]["effort"] = json!(effort);
    }
    body
}

/// Its grammar refuses bounds, most formats and open objects, and takes only a few fields that may be null.
fn simplify(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords
        .retain(|key, _| ["type", "enum", "description", "items", "properties", "required", "anyOf"].contains(&&**key));
    for (key, value) in keywords.iter_mut() {
        match (&**key, value) {
            ("type", Value::Array(types)) if types.len() > 1 => types.retain(|kind| kind != "null"),
            ("items", items) => simplify(items),
            ("anyOf", Value::Array(alternatives)) => alternatives.iter_mut().for_each(simplify),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(simplify),
            _ => {}
        }
    }
    if let [only] = list(&schema["type"]) {
        schema["type"] = only.clone();
    }
    if schema["type"] == "object" {
        schema["additionalProperties"] = json!(false);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_loses_what_the_grammar_refuses_and_keeps_fields_of_any_name() {
        let page = json!({ "type": ["integer", "null"], "format": "uint", "minimum": 0 });
        let mut schema = json!({ "anyOf": [{ "type": "object", "properties": { "minimum": page } }] });
        simplify(&mut schema);
        let properties = json!({ "minimum": { "type": "integer" } });
        assert_eq!(
            schema,
            json!({ "anyOf": [{ "type": "object", "properties": properties, "additionalProperties": false }] })
        );
    }
}
