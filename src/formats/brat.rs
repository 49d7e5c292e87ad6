//! brat standoff: a `.txt` and an `.ann` file for each record.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::write::{Export, breaks_line};

const LONGEST_NAME: usize = 100;

pub struct Pair {
    name: String,
    text: String,
    annotations: String,
}

pub fn render(export: &Export) -> Pair {
    let mut annotations = String::new();
    for (number, mention) in (1..).zip(&export.mentions) {
        // An annotation has one line, so a mention that wraps comes in fragments.
        let (mut places, mut pieces, mut start) = (Vec::new(), Vec::new(), mention.start);
        for piece in mention.text.split(breaks_line) {
            let end = start + piece.chars().count();
            if !piece.is_empty() {
                places.push(format!("{start} {end}"));
                pieces.push(piece);
            }
            start = end + 1;
        }
        let label = mention.label.replace(char::is_whitespace, "_");
        _ = writeln!(annotations, "T{number}\t{label} {}\t{}", places.join(";"), pieces.join(" "));
    }
    // An id is the user's text, and must not choose the file's place.
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name = export.id.chars().take(LONGEST_NAME).map(safe).collect();
    Pair { name, text: export.text.into(), annotations }
}

pub struct Folder {
    path: PathBuf,
    /// How often each name was used, in lower case since some file systems ignore case.
    uses: HashMap<String, usize>,
}

impl Folder {
    /// Refuses a folder with documents in it, which may hold a curator's work.
    pub fn new(path: &Path) -> Result<Self> {
        for entry in path.read_dir()? {
            let is_document =
                entry?.path().extension().is_some_and(|ending| ending == "ann" || ending == "txt");
            ensure!(
                !is_document,
                "{} already holds .txt or .ann files; name another directory",
                path.display()
            );
        }
        Ok(Self { path: path.into(), uses: HashMap::new() })
    }

    pub fn write(&mut self, pair: &Pair) -> Result<()> {
        let uses = self.uses.entry(pair.name.to_ascii_lowercase()).or_default();
        *uses += 1;
        let name = if *uses == 1 { pair.name.clone() } else { format!("{}.{uses}", pair.name) };
        for (ending, content) in [("txt", &pair.text), ("ann", &pair.annotations)] {
            let path = self.path.join(format!("{name}.{ending}"));
            fs::write(&path, content).with_context(|| path.display().to_string())?;
        }
        Ok(())
    }
}
