//! A decision as JSON, `{"action": name, <argument>: value}`: finding one in a text.

use serde_json::{Deserializer, Map, Value};

/// How many opening braces of a text are tried, since each try may read to its end.
const TRIES: usize = 64;

/// What the model chose. Whether there is such an action, with such arguments, is for the caller to say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    pub action: String,
    pub args: Map<String, Value>,
}

impl Choice {
    /// The first decision in a text, whatever prose or code fence is around it. A model's thoughts do not count.
    pub(crate) fn find(text: &str) -> Option<Self> {
        let object = |text: &str| Deserializer::from_str(text).into_iter::<Map<_, _>>().next()?.ok();
        if let Some(choice) = object(text).and_then(Self::from_object) {
            return Some(choice);
        }
        let text = text.split_once("</think>").map_or(text, |(_, after)| after);
        text.match_indices('{').take(TRIES).find_map(|(at, _)| Self::from_object(object(&text[at..])?))
    }

    fn from_object(mut object: Map<String, Value>) -> Option<Self> {
        match object.remove("action") {
            Some(Value::String(action)) => Some(Self { action, args: object }),
            // A tool call, from a server that does not parse its model's way of writing one.
            _ => {
                from_call(&object.remove("name")?, object.remove("arguments").or_else(|| object.remove("parameters"))?)
                    .ok()
            }
        }
    }
}

pub(crate) fn from_call(name: &Value, arguments: Value) -> Result<Choice, &'static str> {
    const MALFORMED: &str = "the arguments of its tool call are not a JSON object";
    let action = name.as_str().ok_or("its tool call has no name")?.to_owned();
    let args = match arguments {
        Value::Object(args) => args,
        Value::Null => Map::new(),
        Value::String(text) if text.trim().is_empty() => Map::new(),
        Value::String(text) => serde_json::from_str(&text).map_err(|_| MALFORMED)?,
        Value::Bool(_) | Value::Number(_) | Value::Array(_) => return Err(MALFORMED),
    };
    Ok(Choice { action, args })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_decision_is_found_whatever_is_around_it() {
        let wanted = Choice { action: "open".into(), args: Map::from_iter([("path".into(), json!("a}</think>"))]) };
        let flat = r#"{"path": "a}</think>", "action": "open"}"#;
        for text in [
            flat.to_owned(),
            format!("<think>{{\"action\": \"no\"}}</think>Use {{x}}:\r\n```json\n{flat}\n```{{\"action\": \"later\"}}"),
            r#"<think></think><tool_call>{"name": "open", "arguments": {"path": "a}</think>"}}</tool_call>"#.to_owned(),
        ] {
            assert_eq!(Choice::find(&text).as_ref(), Some(&wanted), "{text}");
        }
    }

    #[test]
    fn no_part_of_a_decision_and_no_depth_of_nesting_is_a_decision() {
        let whole = r#"{"action": "write", "text": "é🐝 {\"a\": 1}"}"#;
        assert!(whole.char_indices().all(|(end, _)| Choice::find(&whole[..end]).is_none()));
        assert_eq!(Choice::find(&r#"{"action":"#.repeat(100_000)), None);
    }
}
