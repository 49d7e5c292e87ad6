//! Avro values. A record is its fields end to end, so the input's bytes are copied and ours added.

use std::ops::Range;
use std::sync::LazyLock;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{Name, RecordSchema};
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde_json::{Value as Json, json};

use crate::config::{self, FieldPath};
use crate::record::{Annotated, Input, MAX_DEPTH, Reason, Rejection};

static ANNOTATION: LazyLock<Json> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../schemas/annotation.avsc")).expect("it is JSON")
});
static ANNOTATION_WRITER: LazyLock<GenericDatumWriter> = LazyLock::new(|| {
    let schema = Box::leak(Schema::parse(ANNOTATION.clone()).expect("it is a schema").into());
    GenericDatumWriter::builder(schema).validate(false).build().expect("it has no references")
});

/// Reads and extends the records of one schema.
pub struct Codec {
    whole: GenericDatumReader<'static>,
    /// If the schema has the output field: readers of the fields before it, and of those and it.
    around_old: Option<[GenericDatumReader<'static>; 2]>,
}

impl Codec {
    /// An error says what is wrong with the schema.
    pub fn new(schema: &Json, references: &[Json], field: &str) -> Result<Self, String> {
        apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
        let unreadable = |error| format!("cannot be read: {error}");
        let layout = |schema: &Json| layout(schema.clone()).to_string();
        let (mut schema, references) =
            Schema::parse_str_with_list(&layout(schema), references.iter().map(layout))
                .map_err(unreadable)?;
        schema.denormalize(&references).map_err(unreadable)?;
        let Schema::Record(record) = schema else { return Err("is not a record".into()) };
        if record.fields.iter().any(|field| holds(&field.schema, &record.name)) {
            return Err("holds itself, so a new field would change its inner records too".into());
        }
        let reader = |count: usize| {
            let fields = record.fields[..count].to_vec();
            // A reader borrows its schema, and both are cached until the process ends.
            let schema =
                Box::leak(Schema::Record(RecordSchema { fields, ..record.clone() }).into());
            GenericDatumReader::builder(schema).build().map_err(unreadable)
        };
        let around_old = match record.fields.iter().position(|old| old.name == field) {
            Some(index) => Some([reader(index)?, reader(index + 1)?]),
            None => None,
        };
        Ok(Self { whole: reader(record.fields.len())?, around_old })
    }

    pub fn parse(
        &self,
        mut body: &[u8],
        input: &config::Input,
        output: &config::Output,
    ) -> Result<Input<'static>, Rejection> {
        Rejection::check_size(body, input)?;
        if self.around_old.is_some() && !output.overwrite {
            return Err(Rejection::already_annotated(output));
        }
        // The library's messages can quote the record.
        let record = self.whole.read_value(&mut body).ok().filter(|_| body.is_empty());
        let record = record
            .ok_or_else(|| Reason::InvalidAvro.because("the value does not match its schema"))?;
        let text = field(&record, &input.text_field, "a string", string)?;
        let tokens = field(&record, &input.tokens_field, "an array of strings", strings)?;
        Input::from_fields(text.map(|text| text.to_owned().into()), tokens.as_deref(), input)
    }

    /// `body` has been parsed.
    pub fn write(&self, body: &[u8], record: &Annotated, out: &mut Vec<u8>) {
        let old = self.old_annotation(body).unwrap_or(body.len()..body.len());
        out.reserve(body.len() + 64 * (1 + record.mentions.len()));
        out.extend(&body[..old.start]);
        ANNOTATION_WRITER.write_ser(out, &record.annotation()).expect("it matches its schema");
        out.extend(&body[old.end..]);
    }

    fn old_annotation(&self, body: &[u8]) -> Option<Range<usize>> {
        let [start, end] = self.around_old.as_ref()?.each_ref().map(|reader| {
            let mut rest = body;
            reader.read_value(&mut rest).expect("the whole record could be read");
            body.len() - rest.len()
        });
        Some(start..end)
    }
}

/// The schema with our field last, or in place of the one that has its name.
pub fn extend(mut schema: Json, field: &str) -> Result<Json, String> {
    let mut annotation = ANNOTATION.clone();
    // Two stages in a row must not define the same name.
    annotation["namespace"] = format!("hyperspan.{field}").into();
    let ours = json!({"name": field, "type": annotation});
    let fields = schema.get_mut("fields").and_then(Json::as_array_mut).ok_or("is not a record")?;
    match fields.iter_mut().find(|old| old["name"] == field) {
        Some(old) => *old = ours,
        None => fields.push(ours),
    }
    Ok(schema)
}

pub fn is_field_name(name: &str) -> bool {
    !name.contains('.') && Name::new(name).is_ok()
}

/// Drops what does not decide the bytes, about which this library is stricter than Java's.
fn layout(schema: Json) -> Json {
    match schema {
        Json::Array(items) => items.into_iter().map(layout).collect(),
        Json::Object(entries) => entries
            .into_iter()
            .filter(|(key, _)| !["default", "logicalType", "aliases", "doc"].contains(&&**key))
            .map(|(key, value)| (key, layout(value)))
            .collect(),
        plain => plain,
    }
}

fn holds(schema: &Schema, wanted: &Name) -> bool {
    match schema {
        Schema::Ref { name } => name == wanted,
        Schema::Record(record) => record.fields.iter().any(|field| holds(&field.schema, wanted)),
        Schema::Array(array) => holds(&array.items, wanted),
        Schema::Map(map) => holds(&map.types, wanted),
        Schema::Union(union) => union.variants().iter().any(|variant| holds(variant, wanted)),
        _ => false,
    }
}

/// Null counts as absent.
fn field<'a, T>(
    record: &'a Value,
    path: &FieldPath,
    expected: &str,
    convert: impl Fn(&'a Value) -> Option<T>,
) -> Result<Option<T>, Rejection> {
    let found = path.steps.iter().try_fold(record, |value, step| match chosen(value) {
        Value::Record(fields) => fields.iter().find(|(name, _)| name == step).map(|(_, v)| v),
        Value::Map(entries) => entries.get(step),
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => None,
    });
    let wrong_type = || Reason::WrongShape.because(format!("`{path}` must be {expected}"));
    let present = found.map(chosen).filter(|value| !matches!(value, Value::Null));
    present.map(|value| convert(value).ok_or_else(wrong_type)).transpose()
}

fn chosen(value: &Value) -> &Value {
    if let Value::Union(_, inner) = value { inner } else { value }
}

fn string(value: &Value) -> Option<&str> {
    if let Value::String(text) = chosen(value) { Some(text) } else { None }
}

fn strings(value: &Value) -> Option<Vec<&str>> {
    if let Value::Array(items) = value { items.iter().map(string).collect() } else { None }
}
