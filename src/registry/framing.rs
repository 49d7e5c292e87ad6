//! Confluent's framing: a schema's id before the value, or in a header.

use std::fmt;

use uuid::Uuid;

use super::api::Registered;
use crate::record::{Output, Reason, Rejection};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

pub struct Frame<'a> {
    pub id: SchemaId,
    pub body: &'a [u8],
    is_in_header: bool,
}

impl<'a> Frame<'a> {
    /// A header wins, as it does in Confluent's readers.
    pub fn read(value: &'a [u8], header: Option<&[u8]>) -> Result<Self, Rejection> {
        let frame = match header {
            Some(header) => {
                split_id(header).map(|(id, _)| Self { id, body: value, is_in_header: true })
            }
            None => split_id(value).map(|(id, body)| Self { id, body, is_in_header: false }),
        };
        frame.ok_or_else(|| {
            Reason::NoSchemaId.because("no schema's id is before the value or in its header")
        })
    }

    /// Puts the output schema's id where the input had its own. `write` appends the body.
    pub fn wrap(&self, schema: Registered, write: impl FnOnce(&mut Vec<u8>)) -> Output {
        let mut id = match schema.guid.filter(|_| self.is_in_header) {
            Some(guid) => [&[1], &guid.as_bytes()[..]].concat(),
            None => [&[0], &schema.id.to_be_bytes()[..]].concat(),
        };
        let schema_header = self.is_in_header.then(|| std::mem::take(&mut id));
        let mut value = id;
        write(&mut value);
        Output { value, schema_header }
    }
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest
            .split_first_chunk()
            .map(|(id, body)| (SchemaId::Number(u32::from_be_bytes(*id)), body)),
        (1, rest) => {
            rest.split_first_chunk().map(|(id, body)| (SchemaId::Guid(Uuid::from_bytes(*id)), body))
        }
        _ => None,
    }
}
