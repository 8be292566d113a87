//! An action's arguments: their schema, and the forgiving reading of what a mind gave.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The schema of `A` as an object with `properties`, and with no references unless `A` is recursive.
pub(crate) fn schema<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = json!({ "type": "object", "properties": {} });
    let full = settings.into_generator().into_root_schema_for::<A>();
    for key in ["properties", "required", "$defs"] {
        if let Some(part) = full.get(key) {
            schema[key] = part.clone();
        }
    }
    schema
}

/// The type of a field, less the `null` that makes it optional.
pub(crate) fn kind(schema: &Value) -> &str {
    match &schema["type"] {
        Value::String(kind) => kind,
        Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).find(|kind| *kind != "null").unwrap_or("value"),
        _ => "value",
    }
}

/// The known fields of `given`, without the null and empty ones, each as near to its type as it can be brought.
pub(crate) fn coerce(schema: &Value, given: &Value) -> Value {
    let fields = schema["properties"].as_object().into_iter().flatten().filter_map(|(name, schema)| {
        let value = given.get(name).filter(|value| !value.is_null() && value.as_str() != Some(""))?;
        Some((name.clone(), field(schema, value)))
    });
    Value::Object(fields.collect::<Map<_, _>>())
}

fn field(schema: &Value, given: &Value) -> Value {
    match (kind(schema), given) {
        ("string", Value::Number(_) | Value::Bool(_)) => given.to_string().into(),
        ("boolean", Value::String(text)) => {
            text.trim().to_lowercase().parse::<bool>().map_or(given.clone(), Value::from)
        }
        ("integer" | "number" | "array" | "object", Value::String(text)) => match serde_json::from_str(text) {
            Ok(Value::String(_)) | Err(_) => given.clone(),
            Ok(parsed) => field(schema, &parsed),
        },
        ("array", Value::Array(items)) => items.iter().map(|item| field(&schema["items"], item)).collect(),
        ("object", Value::Object(_)) if schema.get("properties").is_some() => coerce(schema, given),
        _ => given.clone(),
    }
}
