//! Values whose schemas are in a Confluent Schema Registry: Avro and JSON Schema.
//!
//! A fault of the registry is an error, which ends the stage. Only what is wrong with a record or
//! with its schema is a rejection.

mod api;
mod avro;
mod framing;
mod json_schema;
mod subjects;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::config::{self, Config, ValueFormat};
use crate::record::{Annotated, Input, Output, Reason, Rejection};
use api::{Api, Registered};
use framing::{Frame, SchemaId};
pub use subjects::Subjects;

/// A registry's replica may not yet know an id that its leader has just given out.
const REPLICA_LAG: Duration = Duration::from_secs(1);
const REJECTION_LIFETIME: Duration = Duration::from_secs(60);

/// How the records of one input schema become outputs.
struct Translation {
    /// JSON needs none.
    avro: Option<avro::Codec>,
    output: Registered,
}

type Verdict = Result<Arc<Translation>, Rejection>;

pub struct Registry {
    pub subjects: Subjects,
    /// Held during a look-up, so that workers do not all ask the same.
    verdicts: Mutex<HashMap<SchemaId, (Instant, Verdict)>>,
}

impl Registry {
    /// None if no registry is configured. `keep_waiting` decides whether to sit out an outage.
    pub fn configured(
        config: &Config,
        keep_waiting: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Option<Self>> {
        if config.schema_registry.url.is_empty() {
            return Ok(None);
        }
        ensure!(
            config.input.format == ValueFormat::Json,
            "input.format cannot be text when schema_registry.url is set"
        );
        let api = Api::new(&config.schema_registry, Box::new(keep_waiting))?;
        Ok(Some(Self { subjects: Subjects::new(api, config), verdicts: Mutex::default() }))
    }

    /// Finds a value's schema. Only the first value of each schema waits for the registry.
    pub fn open<'a>(
        &self,
        topic: &str,
        value: &'a [u8],
        header: Option<&[u8]>,
    ) -> Result<Result<Framed<'a>, Rejection>> {
        Ok(match Frame::read(value, header) {
            Ok(frame) => self.verdict(topic, frame.id)?.map(|how| Framed { frame, how }),
            Err(rejection) => Err(rejection),
        })
    }

    fn verdict(&self, topic: &str, id: SchemaId) -> Result<Verdict> {
        let is_current = |(since, verdict): &(Instant, Verdict)| {
            verdict.is_ok() || since.elapsed() < REJECTION_LIFETIME
        };
        let mut verdicts = self.verdicts.lock().expect("no holder of the lock can panic");
        if let Some((_, verdict)) = verdicts.get(&id).filter(|entry| is_current(entry)) {
            return Ok(verdict.clone());
        }
        verdicts.retain(|_, entry| is_current(entry));
        let mut schema = self.subjects.api.schema(id)?;
        // Once a minute is enough: damaged values would otherwise cost a second each.
        if schema.is_none() && verdicts.values().all(|(_, verdict)| verdict.is_ok()) {
            thread::sleep(REPLICA_LAG);
            schema = self.subjects.api.schema(id)?;
        }
        let verdict = match schema {
            Some(schema) => (self.subjects.translate(topic, &schema)?.map(Arc::new))
                .map_err(|flaw| Reason::UnsupportedSchema.because(format!("schema {id} {flaw}"))),
            None => Err(Reason::UnknownSchema.because(format!("the registry has no schema {id}"))),
        };
        verdicts.insert(id, (Instant::now(), verdict.clone()));
        Ok(verdict)
    }
}

/// A value and its schema.
pub struct Framed<'a> {
    frame: Frame<'a>,
    how: Arc<Translation>,
}

impl<'a> Framed<'a> {
    pub fn parse(
        &self,
        input: &config::Input,
        output: &config::Output,
    ) -> Result<Input<'a>, Rejection> {
        match &self.how.avro {
            Some(codec) => codec.parse(self.frame.body, input, output),
            None => Input::parse(self.frame.body, input, output),
        }
    }

    pub fn output(&self, record: &Annotated) -> Output {
        self.frame.wrap(self.how.output, |out| match &self.how.avro {
            Some(codec) => codec.write(self.frame.body, record, out),
            None => record.write_json(out),
        })
    }
}
