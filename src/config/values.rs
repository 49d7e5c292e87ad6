//! Values that are more than a string or a number. Each can also be spelled as one string, which
//! is all that an environment variable can hold.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use config::{Map, Value, ValueKind};
use hyperspan_core::files;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};

/// Reads an enum so that an error lists the choices, which config's own reader does not.
pub fn choice<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(from)?.into_deserializer())
}

/// An array, or one string with commas.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct List(pub Vec<String>);

impl TryFrom<Value> for List {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let items = match value.kind {
            ValueKind::Array(items) => items,
            _ => vec![value],
        };
        let mut names = Vec::new();
        for item in items {
            let item = item.into_string().map_err(|_| "expected a list of strings")?;
            names.extend(item.split(',').map(str::trim).filter(|n| !n.is_empty()).map(Into::into));
        }
        Ok(Self(names))
    }
}

impl Deref for List {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

/// A string, or `{ file = "PATH" }`. It has no `Debug`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub enum Secret {
    Given(String),
    File(PathBuf),
}

impl Secret {
    /// Editors and `echo` end a file with blanks, which are no part of the secret.
    pub fn read(&self) -> anyhow::Result<String> {
        match self {
            Self::Given(secret) => Ok(secret.clone()),
            Self::File(path) => {
                let text = files::read(path).with_context(|| path.display().to_string())?;
                ensure!(!text.trim().is_empty(), "{} is empty", path.display());
                Ok(text.trim_end().into())
            }
        }
    }
}

impl TryFrom<Value> for Secret {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let secret = match value.kind {
            ValueKind::Table(mut table) => (table.remove("file").filter(|_| table.is_empty()))
                .and_then(|path| Some(Self::File(path.into_string().ok()?.into()))),
            _ => value.into_string().ok().map(Self::Given),
        };
        secret.ok_or("expected a string, or { file = \"PATH\" }")
    }
}

/// librdkafka's properties. They may hold secrets, so they have no `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Properties(pub BTreeMap<String, String>);

impl TryFrom<Value> for Properties {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let table = value.into_table().map_err(|_| "expected a table of properties")?;
        let mut properties = Self::default();
        properties.add("", table)?;
        Ok(properties)
    }
}

impl Properties {
    fn add(&mut self, prefix: &str, table: Map<String, Value>) -> Result<(), String> {
        // The environment spells a dot as `_`, which sorts after it, so the environment wins.
        for (name, value) in BTreeMap::from_iter(table) {
            let name = format!("{prefix}{}", name.replace('_', "."));
            if let ValueKind::Table(inner) = value.kind {
                self.add(&format!("{name}."), inner)?;
                continue;
            }
            let problem = |_| format!("`{name}` must be a string, a number or a boolean");
            let value = value.into_string().map_err(problem)?;
            // Only the properties of an OAuth assertion have `.file` in their own names.
            match name.strip_suffix(".file").filter(|name| !name.contains(".assertion")) {
                Some(name) => {
                    let secret = Secret::File(value.into()).read();
                    self.0.insert(name.into(), secret.map_err(|e| format!("`{name}`: {e:#}"))?)
                }
                None => self.0.insert(name, value),
            };
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Probability(pub f64);

impl TryFrom<f64> for Probability {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let valid = (0.0..=1.0).contains(&value);
        valid.then_some(Self(value)).ok_or_else(|| format!("{value} is not between 0 and 1"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Device {
    Cpu,
    Cuda(u16),
}

impl TryFrom<String> for Device {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.as_str() {
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => (name.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Self::Cuda))
                .ok_or_else(|| format!("`{name}` is not a device such as cpu, cuda or cuda:1")),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
        }
    }
}

/// Where a group begins in a partition for which it has no offset.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Start {
    Earliest,
    At(Timestamp),
}

impl TryFrom<String> for Start {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "earliest" {
            return Ok(Self::Earliest);
        }
        // A time of day without a zone would mean something else on each machine.
        let time = match text.contains(':') {
            true => text.parse(),
            false => {
                text.parse().and_then(|day: Date| Ok(day.to_zoned(TimeZone::UTC)?.timestamp()))
            }
        };
        time.map(Self::At).map_err(|_| {
            format!("`{text}` is not earliest, a day such as 2026-05-01, or a time such as 2026-05-01T12:00:00Z")
        })
    }
}

/// A field's name, or a JSON Pointer such as `/article/body`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(from = "String")]
pub struct FieldPath {
    spelling: String,
    /// Never empty.
    pub steps: Vec<String>,
}

impl FieldPath {
    pub fn named(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl From<String> for FieldPath {
    fn from(spelling: String) -> Self {
        let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
        let steps = match spelling.strip_prefix('/') {
            Some(pointer) => pointer.split('/').map(unescape).collect(),
            None => vec![spelling.clone()],
        };
        Self { spelling, steps }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.spelling)
    }
}
