//! Reads lines without ever holding more of one than a record may have.

use std::io::{self, BufRead, BufReader, Read};

use crate::record::Rejection;

const BUFFER_BYTES: usize = 64 << 10;

pub struct Lines<R> {
    reader: BufReader<R>,
    pub max_bytes: usize,
    /// Of the line that was read last, from 1.
    pub number: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self { reader: BufReader::with_capacity(BUFFER_BYTES, reader), max_bytes, number: 0 }
    }

    /// The next line without its ending.
    pub fn next(&mut self) -> io::Result<Option<Result<Vec<u8>, Rejection>>> {
        let mut line = Vec::new();
        let limit = self.max_bytes.saturating_add(2) as u64;
        if self.reader.by_ref().take(limit).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        self.number += 1;
        if line.pop_if(|byte| *byte == b'\n').is_none() && line.len() > self.max_bytes {
            self.reader.skip_until(b'\n')?;
        }
        while line.pop_if(|byte| *byte == b'\r').is_some() {}
        Ok(Some(if line.len() > self.max_bytes {
            Err(Rejection::too_large(self.max_bytes))
        } else {
            Ok(line)
        }))
    }

    pub fn next_that_shows(&mut self) -> io::Result<Option<Result<Vec<u8>, Rejection>>> {
        loop {
            match self.next()? {
                Some(Ok(line)) if line.trim_ascii().is_empty() => {}
                other => return Ok(other),
            }
        }
    }

    /// Whether reading another record might have to wait for whoever writes the input.
    pub fn may_wait(&self) -> bool {
        !self.reader.buffer().trim_ascii_start().contains(&b'\n')
    }
}
