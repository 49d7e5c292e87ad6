//! Why one record cannot be annotated. A fault of the broker, model or device is never one of these.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reason {
    InvalidUtf8,
    InvalidJson,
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
    /// Consumers of dead letters match on these, so they never change.
    pub fn code(self) -> &'static str {
        match self {
            Self::InvalidUtf8 => "invalid-utf8",
            Self::InvalidJson => "invalid-json",
            Self::WrongShape => "wrong-shape",
            Self::TokensNotInText => "tokens-not-in-text",
            Self::AlreadyAnnotated => "already-annotated",
            Self::TooLarge => "too-large",
            Self::TooDeep => "too-deep",
            Self::InvalidHeader => "invalid-header",
            Self::MissingKey => "missing-key",
            Self::OutputTooLarge => "output-too-large",
        }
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
