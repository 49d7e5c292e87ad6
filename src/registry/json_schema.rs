//! Adds our field to a JSON Schema. The values are plain JSON, and are not validated.

use serde_json::{Value, json};

const OUTPUT: &str = include_str!("../../schemas/output.schema.json");

/// An error says what is wrong with the schema.
pub fn extend(mut schema: Value, field: &str) -> Result<Value, String> {
    // Generators often put the record among the definitions, where other values may share it.
    let pointer = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
    let definition = pointer.and_then(|pointer| schema.pointer(pointer)?.as_object().cloned());
    let root = schema.as_object_mut().ok_or("does not describe an object")?;
    if let Some(definition) = definition {
        root.shift_remove("$ref");
        root.extend(definition.into_iter().filter(|(key, _)| key != "$id"));
    }
    // Any of their parts could forbid our field.
    if let Some(key) = ["$ref", "allOf", "anyOf", "oneOf"].into_iter().find(|key| {
        root.get(*key).is_some_and(|parts| {
            let parts = parts.to_string();
            *key == "$ref" || parts.contains("\"$ref\"") || parts.contains("Properties\"")
        })
    }) {
        return Err(format!("is made with `{key}`, so no field can safely be added"));
    }
    let mut output: Value = serde_json::from_str(OUTPUT).expect("it is JSON");
    let properties = root.entry("properties").or_insert(json!({})).as_object_mut();
    (properties.ok_or("does not describe an object")?)
        .insert(field.into(), output["properties"]["annotation"].take());
    Ok(schema)
}
