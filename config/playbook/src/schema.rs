//! The JSON schema, made from the description that the reader checks files against.

use serde_json::{Map, Value, json};

use crate::format::{BANNED_KEYS, CODE, DATA_LIMIT, PLAYBOOK};
use crate::shape::{Key, Need, Pattern, Shape};

/// The schema of one file, for editors. What only the composed playbook can show is left to [`load`](crate::load).
pub fn schema() -> Value {
    let mut defs = Map::new();
    let data = json!({ "$ref": "#/$defs/data" });
    let names = json!({ "not": { "enum": BANNED_KEYS } });
    let any_of = json!([
        { "type": ["null", "boolean", "number"] },
        of(&Shape::DataText, &mut defs),
        { "type": "array", "items": data },
        { "type": "object", "propertyNames": names, "additionalProperties": data },
    ]);
    defs.insert("data".into(), json!({ "anyOf": any_of }));
    let mut schema = of(&PLAYBOOK, &mut defs);
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "Playbook.json".into();
    schema["$defs"] = defs.into();
    schema
}

fn of(shape: &Shape, defs: &mut Map<String, Value>) -> Value {
    match shape {
        Shape::Any => json!({}),
        Shape::Boolean => json!({ "type": "boolean" }),
        Shape::Number => json!({ "type": "number", "minimum": 0 }),
        Shape::Integer(min, max) => json!({ "type": "integer", "minimum": min, "maximum": max }),
        Shape::Text(pattern) => text(pattern),
        Shape::Words(words) => json!({ "enum": words }),
        Shape::Data => json!({ "$ref": "#/$defs/data" }),
        Shape::DataText => json!({ "type": "string", "maxLength": DATA_LIMIT, "not": { "pattern": CODE.source } }),
        Shape::List(item) => json!({ "type": "array", "items": of(item, defs) }),
        Shape::Map(names, value) => {
            let mut names = text(names);
            if matches!(value, Shape::Data) {
                names["not"] = json!({ "enum": BANNED_KEYS });
            }
            json!({ "type": "object", "propertyNames": names, "additionalProperties": of(value, defs) })
        }
        Shape::Object(keys) => object(keys, defs),
        Shape::Either(shapes) => json!({ "anyOf": shapes.iter().map(|shape| of(shape, defs)).collect::<Vec<_>>() }),
        Shape::Hook { tag, hooks, shared } => {
            let bare = hooks.iter().filter(|(_, keys)| keys.iter().all(|key| key.need != Need::Always));
            let mut any_of = vec![json!({ "enum": bare.map(|(name, _)| name).collect::<Vec<_>>() })];
            for (name, keys) in *hooks {
                let tag_key = [Key { name: tag, shape: Shape::Any, need: Need::Always, about: "" }];
                let mut hook = object(&[&tag_key, *keys, *shared].concat(), defs);
                hook["properties"][tag] = json!({ "const": name });
                any_of.push(hook);
            }
            defs.insert((*tag).into(), json!({ "anyOf": any_of }));
            json!({ "$ref": format!("#/$defs/{tag}") })
        }
    }
}

fn text(pattern: &Pattern) -> Value {
    if pattern.source.is_empty() {
        json!({ "type": "string" })
    } else {
        json!({ "type": "string", "pattern": pattern.source })
    }
}

fn object(keys: &[Key], defs: &mut Map<String, Value>) -> Value {
    let mut properties = json!({ "description": { "type": "string" }, "ui": { "type": "object" } });
    for key in keys {
        properties[key.name] = of(&key.shape, defs);
        if !key.about.is_empty() {
            properties[key.name]["description"] = key.about.into();
        }
    }
    let required: Vec<_> = keys.iter().filter(|key| key.need == Need::Always).map(|key| key.name).collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "patternProperties": { "^x-": {} },
        "additionalProperties": false,
    })
}
