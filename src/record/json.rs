//! Finds fields in JSON without decoding the rest, so that the rest can be passed on byte for byte.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Reason, Rejection};

pub const MAX_DEPTH: usize = 128;

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl AsRef<str> for Text<'_> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

#[derive(Default)]
pub struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Result<Self, Rejection> {
        if is_too_deep(json.as_bytes()) {
            return Err(
                Reason::TooDeep.because(format!("the JSON nests more than {MAX_DEPTH} levels"))
            );
        }
        serde_json::from_str(json).map_err(|error| match serde_json::from_str::<&RawValue>(json) {
            // serde's message for a wrong type would quote the record.
            Ok(value) if error.is_data() => {
                Reason::WrongShape.because(format!("the record is {}, not an object", kind(value)))
            }
            Ok(_) => syntax_error(&error),
            Err(error) => syntax_error(&error),
        })
    }

    /// The value at the end of `steps`, which name fields and may index arrays.
    pub fn find(&self, steps: &[String]) -> Result<Option<&'a RawValue>, Rejection> {
        let Some((name, steps)) = steps.split_first() else { return Ok(None) };
        let mut found = self.field(name)?;
        for step in steps {
            let json = found.map_or("", RawValue::get);
            found = match json.as_bytes().first() {
                Some(b'{') => Self::parse(json)?.field(step)?,
                Some(b'[') => {
                    let items: Vec<_> = serde_json::from_str(json).map_err(|e| syntax_error(&e))?;
                    step.parse().ok().and_then(|index: usize| items.get(index).copied())
                }
                _ => None,
            };
        }
        Ok(found)
    }

    pub fn field(&self, name: &str) -> Result<Option<&'a RawValue>, Rejection> {
        let mut values = self.0.iter().filter(|(key, _)| key.0 == name).map(|(_, value)| *value);
        match (values.next(), values.next()) {
            (first, None) => Ok(first),
            // Readers disagree on which of the two counts.
            _ => Err(Reason::WrongShape.because(format!("the field `{name}` occurs twice"))),
        }
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub fn kind(value: &RawValue) -> &'static str {
    match value.get().as_bytes().first() {
        Some(b'{') => "an object",
        Some(b'[') => "an array",
        Some(b'"') => "a string",
        Some(b't' | b'f') => "a boolean",
        Some(b'n') => "null",
        _ => "a number",
    }
}

fn syntax_error(error: &serde_json::Error) -> Rejection {
    Reason::InvalidJson.because(error.to_string().replace(" at line 1 column", " at column"))
}

fn is_too_deep(json: &[u8]) -> bool {
    if json.iter().filter(|&&byte| byte == b'[' || byte == b'{').count() <= MAX_DEPTH {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0_usize, false, json.iter());
    while let Some(byte) = bytes.next().filter(|_| depth <= MAX_DEPTH) {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_DEPTH
}
