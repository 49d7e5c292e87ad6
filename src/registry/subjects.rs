//! Derives each output schema from an input schema, and finds or registers it under its subject.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tracing::{debug, info};

use super::api::{Api, Reference, Registered, Schema};
use super::framing::SchemaId;
use super::{Translation, avro, json_schema};
use crate::config::{Config, SubjectStrategy};

pub struct Subjects {
    pub(super) api: Api,
    output_topic: String,
    field: String,
    strategy: SubjectStrategy,
    may_register: bool,
}

impl Subjects {
    pub(super) fn new(api: Api, config: &Config) -> Self {
        Self {
            api,
            output_topic: config.output.topic.clone(),
            field: config.output.field.clone(),
            strategy: config.schema_registry.subject_strategy,
            may_register: config.schema_registry.register,
        }
    }

    /// The inner error says what is wrong with the schema.
    pub(super) fn translate(
        &self,
        input_topic: &str,
        input: &Schema,
    ) -> Result<Result<Translation, String>> {
        let (avro, output) = match self.derive(input)? {
            Ok(derived) => derived,
            Err(flaw) => return Ok(Err(flaw)),
        };
        let subject = self.subject(&self.output_topic, &output);
        if let Some(output) = self.find(&subject, &output)? {
            return Ok(Ok(Translation { avro, output }));
        }
        self.register_forerunners(&self.subject(input_topic, input), input, &subject)?;
        let output = self.api.register(&subject, &output)?;
        info!(subject, id = output.id, "output schema registered");
        Ok(Ok(Translation { avro, output }))
    }

    /// Tries a topic's latest schema as `translate` would, but registers nothing.
    pub fn check(&self, input_topic: &str) -> Result<String> {
        let subject = value_subject(input_topic);
        let Some(&version) = self.api.versions(&subject)?.last() else {
            return Ok(format!("no subject {subject} yet"));
        };
        let name = format!("version {version} of {subject}");
        let (_, output) = (self.derive(&self.api.version(&subject, version)?)?)
            .map_err(|flaw| anyhow!("{name} {flaw}"))?;
        self.find(&self.subject(&self.output_topic, &output), &output)?;
        Ok(name)
    }

    /// The body of the request that registers the output schema for an input schema.
    pub fn registration(&self, id: u32) -> Result<String> {
        let input = self.api.schema(SchemaId::Number(id))?;
        let input = input.with_context(|| format!("the registry has no schema {id}"))?;
        let (_, output) = self.derive(&input)?.map_err(|flaw| anyhow!("schema {id} {flaw}"))?;
        Ok(serde_json::to_string(&output)?)
    }

    fn find(&self, subject: &str, output: &Schema) -> Result<Option<Registered>> {
        let found = self.api.look_up(subject, output)?;
        if found.is_none() && !self.may_register {
            bail!(
                "the subject {subject} lacks an output schema, and schema_registry.register is off; \
                 `hyperspan schema ID` prints the one to register for an input schema"
            );
        }
        Ok(found)
    }

    fn derive(&self, input: &Schema) -> Result<Result<(Option<avro::Codec>, Schema), String>> {
        if input.rule_set.to_string().contains("\"ENCRYPT") {
            return Ok(Err("has encrypted fields".into()));
        }
        let (json, field) = (parse(input), self.field.as_str());
        let derived = match input.schema_type.as_deref().unwrap_or("AVRO") {
            "AVRO" => {
                ensure!(avro::is_field_name(field), "output.field `{field}` is no name for Avro");
                avro::Codec::new(&json, &self.referenced(input)?, field)
                    .and_then(|codec| Ok((Some(codec), avro::extend(json, field)?)))
            }
            "JSON" => json_schema::extend(json, field).map(|extended| (None, extended)),
            other => Err(format!("is {other}, not Avro or JSON Schema")),
        };
        Ok(derived
            .map(|(codec, json)| (codec, Schema { schema: json.to_string(), ..input.clone() })))
    }

    /// All schemas that this one names, directly or not.
    fn referenced(&self, schema: &Schema) -> Result<Vec<Value>> {
        let mut wanted: Vec<Reference> = schema.references.clone().unwrap_or_default();
        let mut found = Vec::new();
        while let Some(reference) = wanted.get(found.len()) {
            let schema = self.api.version(&reference.subject, reference.version)?;
            found.push(parse(&schema));
            for further in schema.references.into_iter().flatten() {
                if !wanted.contains(&further) {
                    wanted.push(further);
                }
            }
        }
        Ok(found)
    }

    /// Partitions are read in no common order, but a subject takes its versions only in the order
    /// in which they evolved. An old one that it refuses matters only once a record needs it.
    fn register_forerunners(&self, from: &str, input: &Schema, to: &str) -> Result<()> {
        let versions = self.api.versions(from)?;
        let history: Vec<Schema> = versions
            .iter()
            .map(|&version| self.api.version(from, version))
            .collect::<Result<_>>()?;
        let place = history.iter().position(|other| parse(other) == parse(input));
        for earlier in &history[..place.unwrap_or(0)] {
            if let Ok((_, output)) = self.derive(earlier)?
                && let Err(refusal) = self.api.register(to, &output)
            {
                debug!("an earlier output schema is not registered: {refusal:#}");
            }
        }
        Ok(())
    }

    fn subject(&self, topic: &str, schema: &Schema) -> String {
        let json = parse(schema);
        let name = json["name"].as_str().or(json["title"].as_str());
        match (self.strategy, json["namespace"].as_str(), name) {
            (SubjectStrategy::Topic, ..) | (_, _, None) => value_subject(topic),
            (_, Some(space), Some(name)) if !name.contains('.') => {
                format!("{topic}-{space}.{name}")
            }
            (_, _, Some(name)) => format!("{topic}-{name}"),
        }
    }
}

fn value_subject(topic: &str) -> String {
    format!("{topic}-value")
}

/// Null if it is not JSON, which no format accepts.
fn parse(schema: &Schema) -> Value {
    serde_json::from_str(&schema.schema).unwrap_or_default()
}
