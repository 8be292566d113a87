//! The schema that demands a decision, in the shapes that servers take. Pure.

use serde_json::{Map, Value, json};

use crate::Action;
use crate::reply::list;

/// The one field of a [`strict`] reply, which holds the decision.
pub(crate) const WRAPPER: &str = "decision";
/// What the vendors' grammars know. They refuse bounds and most formats.
const KEYWORDS: [&str; 7] = ["type", "enum", "description", "items", "properties", "required", "anyOf"];

/// One alternative for each action, so that a grammar made from it ties the arguments to the action.
pub(crate) fn full(actions: &[Action]) -> Value {
    let alternative = |action: &Action| {
        let mut properties = Map::from_iter([("action".into(), json!({ "type": "string", "enum": [action.name] }))]);
        properties.extend(action.schema["properties"].as_object().cloned().unwrap_or_default());
        let required = [&[json!("action")], list(&action.schema["required"])].concat();
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    };
    json!({ "anyOf": actions.iter().map(alternative).collect::<Vec<_>>() })
}

/// For Anthropic, which takes only a few fields that may be null.
pub(crate) fn plain(actions: &[Action]) -> Value {
    let mut schema = full(actions);
    simplify(&mut schema, false);
    schema
}

/// For OpenAI's strict mode: the root is an object and no `anyOf`, and a field is optional only by being null.
pub(crate) fn strict(actions: &[Action]) -> Value {
    let mut schema = json!({ "type": "object", "properties": { WRAPPER: full(actions) }, "required": [WRAPPER] });
    simplify(&mut schema, true);
    schema
}

fn simplify(schema: &mut Value, all_required: bool) {
    let mut keywords = schema.as_object().cloned().unwrap_or_default();
    if let Some(alternatives) = keywords.remove("oneOf") {
        keywords.insert("anyOf".into(), alternatives);
    }
    if let Some(only) = keywords.remove("const") {
        keywords.insert("enum".into(), json!([only]));
    }
    keywords.retain(|key, _| KEYWORDS.contains(&&**key));
    let required = keywords.get("required").cloned().unwrap_or_default();
    for (key, value) in &mut keywords {
        match (&**key, value) {
            ("type", types @ Value::Array(_)) => {
                *types = list(types).iter().find(|kind| *kind != "null").cloned().unwrap_or(json!("null"));
            }
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("items", items) => simplify(items, all_required),
            ("anyOf", Value::Array(each)) => each.iter_mut().for_each(|one| simplify(one, all_required)),
            ("properties", Value::Object(fields)) => {
                for (name, field) in fields {
                    simplify(field, all_required);
                    if all_required && !list(&required).iter().any(|other| other == name) {
                        *field = json!({ "anyOf": [field.take(), { "type": "null" }] });
                    }
                }
            }
            _ => {}
        }
    }
    *schema = keywords.into();
    if let Some(fields) = schema["properties"].as_object() {
        if all_required {
            schema["required"] = fields.keys().cloned().collect();
        }
        schema["additionalProperties"] = json!(false);
    } else if schema["type"] == "object" {
        // A map would have to be closed, and so be empty. A bee reads JSON in a string where it wants an object.
        let about = schema["description"].as_str().unwrap_or_default();
        *schema = json!({ "type": "string", "description": format!("A JSON object, as text. {about}") });
    } else if schema["type"].is_null() && schema["anyOf"].is_null() {
        schema["type"] = json!("string");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open() -> [Action; 1] {
        let page = json!({ "type": ["integer", "null"], "format": "uint", "minimum": 0 });
        let properties = json!({ "minimum": page, "map": { "type": "object" }, "any": true });
        let schema = json!({ "properties": properties, "required": ["map", "any"] });
        [Action { name: "open".into(), description: String::new(), schema }]
    }

    #[test]
    fn a_schema_loses_what_the_grammar_refuses_and_keeps_fields_of_any_name() {
        let fields = &plain(&open())["anyOf"][0]["properties"];
        assert_eq!(fields["minimum"], json!({ "type": "integer" }));
        assert_eq!([&fields["map"]["type"], &fields["any"]["type"]], ["string"; 2]);
    }

    #[test]
    fn a_strict_schema_has_an_object_for_its_root_and_closes_and_requires_everything() {
        let root = strict(&open());
        assert!(root["type"] == "object" && root["anyOf"].is_null() && root["additionalProperties"] == false);
        let open = &root["properties"][WRAPPER]["anyOf"][0];
        assert_eq!((list(&open["required"]).len(), &open["additionalProperties"]), (4, &json!(false)));
        assert_eq!(open["properties"]["minimum"], json!({ "anyOf": [{ "type": "integer" }, { "type": "null" }] }));
    }
}
