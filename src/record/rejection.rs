//! Why one record cannot be annotated. A fault of the broker, model or device is never one of these.

use std::fmt;

use strum::{IntoStaticStr, VariantNames};

use crate::config;

/// Consumers of dead letters match on these names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    #[strum(serialize = "invalid-utf8")]
    InvalidUtf8,
    InvalidJson,
    InvalidAvro,
    NoSchemaId,
    UnknownSchema,
    UnsupportedSchema,
    WrongShape,
    TokensNotInText,
    AlreadyAnnotated,
    TooLarge,
    TooDeep,
    InvalidHeader,
    MissingKey,
    OutputTooLarge,
}

impl Reason {
    pub const CODES: &[&str] = Self::VARIANTS;

    pub fn code(self) -> &'static str {
        self.into()
    }

    pub fn because(self, message: impl Into<String>) -> Rejection {
        Rejection { reason: self, message: message.into(), excerpt: None }
    }
}

/// Its `Display` holds no record text, so it may be logged.
#[derive(Debug, Clone, PartialEq)]
pub struct Rejection {
    pub reason: Reason,
    message: String,
    excerpt: Option<String>,
}

impl Rejection {
    pub fn too_large(max_bytes: usize) -> Self {
        Reason::TooLarge
            .because(format!("the record has more than {max_bytes} bytes (input.max_record_bytes)"))
    }

    pub fn check_size(value: &[u8], input: &config::Input) -> Result<(), Self> {
        let limit = input.max_record_bytes;
        if value.len() > limit { Err(Self::too_large(limit)) } else { Ok(()) }
    }

    pub fn already_annotated(output: &config::Output) -> Self {
        Reason::AlreadyAnnotated.because(format!(
            "the record already has the field `{}`; choose another output.field or set output.overwrite",
            output.field
        ))
    }

    pub fn quoting(self, excerpt: Option<&str>) -> Self {
        Self { excerpt: excerpt.map(str::to_owned), ..self }
    }

    /// The cause with any piece of the record that shows it: for the record's owner, never for a log.
    pub fn explanation(&self) -> String {
        match &self.excerpt {
            Some(excerpt) => format!("{}: {excerpt:?}", self.message),
            None => self.message.clone(),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.reason.code(), self.message)
    }
}

impl From<std::str::Utf8Error> for Rejection {
    fn from(error: std::str::Utf8Error) -> Self {
        Reason::InvalidUtf8.because(format!("byte {} is not UTF-8", error.valid_up_to()))
    }
}
