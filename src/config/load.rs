//! Merges the file, the environment and the command line, in rising precedence.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use config::{ConfigError, Environment, File, FileFormat};
use hyperspan_core::files;

use super::Config;

/// Keys such as `model.name`, and their values if the command line gave them.
pub type Overrides = Vec<(String, Option<String>)>;

pub fn load(path: Option<&Path>, overrides: Overrides) -> Result<Config> {
    let mut builder = config::Config::builder();
    if let Some(path) = path {
        let name = || path.display().to_string();
        let file = File::from_str(&files::read(path).with_context(name)?, FileFormat::Toml);
        let parsed = config::Config::builder().add_source(file).build();
        builder = builder.add_source(parsed.map_err(syntax_error).with_context(name)?);
    }
    builder = builder.add_source(Environment::with_prefix("HYPERSPAN").separator("__"));
    for (key, value) in overrides {
        builder = builder.set_override_option(key, value)?;
    }
    builder.build()?.try_deserialize().map_err(option_error)
}

/// The parser quotes the line at fault, which may hold a password.
fn syntax_error(error: ConfigError) -> anyhow::Error {
    let message = error.to_string();
    let is_quotation = |line: &&str| {
        line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
    };
    let rest: Vec<&str> = message.trim().lines().filter(|line| !is_quotation(line)).collect();
    anyhow!(rest.join(": "))
}

fn option_error(error: ConfigError) -> anyhow::Error {
    let (key, cause) = match &error {
        ConfigError::At { key: Some(key), error, .. } => (key.as_str(), error.to_string()),
        _ => ("", error.to_string()),
    };
    // serde puts the unknown name, and then each known one, in backticks.
    let mut names = cause.split('`').skip(1).step_by(2);
    let prefix = if key.is_empty() { String::new() } else { format!("{key}.") };
    match names.next() {
        Some(unknown) if cause.starts_with("unknown field") => anyhow!(
            "unknown option `{prefix}{unknown}`; the nearest known one is `{prefix}{}`",
            nearest(unknown, names).unwrap_or_default()
        ),
        _ if key.is_empty() => anyhow!(cause),
        _ => anyhow!("option `{key}`: {cause}"),
    }
}

fn nearest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &&str| strsim::jaro_winkler(unknown, name);
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
