//! The one place where a file becomes UTF-8.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Formats with a record on each line would silently read such a file as one line.
pub const BARE_CR: &str = "lines end in CR alone; save the file with LF or CRLF";

/// Follows and drops a byte-order mark. Other bytes pass unchanged, so that bad ones can be reported.
pub fn decode(reader: impl Read + Send + 'static) -> Box<dyn Read + Send> {
    Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader))
}

/// Opens a text file, which is gzipped if its name ends in `.gz`.
pub fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let file = File::open(path)?;
    Ok(if is_gzipped(path) { decode(MultiGzDecoder::new(file)) } else { decode(file) })
}

pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes)?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("line {line} is not UTF-8; save the file as UTF-8"),
        )
    })
}

/// The file's ending in lower case, looking past `.gz`.
pub fn extension(path: &Path) -> Option<String> {
    Some(unzipped(path).extension()?.to_str()?.to_ascii_lowercase())
}

/// The file's name without any `.gz`.
pub fn unzipped(path: &Path) -> &Path {
    path.file_stem().filter(|_| is_gzipped(path)).map_or(path, Path::new)
}

pub fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"))
}
