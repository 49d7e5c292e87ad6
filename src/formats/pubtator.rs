//! PubTator: `id|t|title`, `id|a|abstract`, then a line of tab-separated columns for each annotation.
//! Offsets count the title, one space, and the abstract.

use std::fmt::Write;
use std::io::{self, Read};

use serde_json::Map;

use super::lines::Lines;
use super::read::{Located, Passage, decode_line};
use super::write::{Export, on_one_line};
use crate::config::FieldPath;
use crate::record::{Reason, Rejection};

/// A file's own annotation lines, which are written back before ours.
const KEPT_LINES: &str = "pubtator_annotations";

/// The id and text of a line such as `123|t|A title`.
fn passage<'a>(line: &'a str, kind: &str) -> Option<(&'a str, &'a str)> {
    let (id, rest) = line.split_once('|').filter(|(id, _)| !id.contains(['\t', '\n']))?;
    Some((id, rest.strip_prefix(kind)?.strip_prefix('|')?))
}

pub fn starts_document(line: &str) -> bool {
    passage(line, "t").is_some()
}

#[derive(Default)]
struct Document {
    id: Option<String>,
    title: String,
    abstract_text: Option<String>,
    annotations: Vec<String>,
    bytes: usize,
}

impl Document {
    fn add(&mut self, line: &str, max_bytes: usize) -> Result<(), Rejection> {
        self.bytes += line.len();
        let wrong = |message| Err(Reason::WrongShape.because(message));
        match (&self.id, passage(line, "t"), passage(line, "a")) {
            _ if self.bytes > max_bytes => return Err(Rejection::too_large(max_bytes)),
            (None, Some((id, title)), _) => (self.id, self.title) = (Some(id.into()), title.into()),
            (None, ..) => return wrong("a PubTator document must start with `id|t|title`"),
            (Some(id), _, Some((other, text))) if id == other && self.abstract_text.is_none() => {
                self.abstract_text = Some(text.into());
            }
            (Some(id), ..) if line.split_once('\t').is_some_and(|(other, _)| id == other) => {
                self.annotations.push(line.into());
            }
            _ => {
                return wrong(
                    "expected one `id|a|abstract` or a tab-separated annotation, with the title's id",
                );
            }
        }
        Ok(())
    }

    fn finish(self) -> Passage {
        let text = match self.abstract_text.filter(|text| !text.is_empty()) {
            Some(text) => format!("{} {text}", self.title),
            None => self.title.clone(),
        };
        let mut fields =
            Map::from_iter([("id".into(), self.id.into()), ("title".into(), self.title.into())]);
        if !self.annotations.is_empty() {
            fields.insert(KEPT_LINES.into(), self.annotations.into());
        }
        Passage { text, fields }
    }
}

/// A title starts a document, so blank lines may be missing or doubled.
#[derive(Default)]
pub struct Reader {
    next_title: Option<String>,
}

impl Reader {
    pub fn next(&mut self, lines: &mut Lines<impl Read>) -> io::Result<Located<Passage>> {
        let (mut document, mut first_line, mut problem) = (Document::default(), None, None);
        loop {
            let line = match self.next_title.take() {
                Some(title) => Ok(title),
                None => match lines.next_that_shows()? {
                    Some(line) => line.and_then(decode_line),
                    None => break,
                },
            };
            if first_line.is_some() && line.as_deref().is_ok_and(starts_document) {
                self.next_title = line.ok();
                break;
            }
            first_line.get_or_insert(lines.number);
            if problem.is_none() {
                let added = line.and_then(|line| document.add(&line, lines.max_bytes));
                problem = added.err().map(|rejection| (lines.number, Err(rejection)));
            }
        }
        Ok(problem.or(first_line.map(|line| (line, Ok(document.finish())))))
    }
}

pub fn render(export: &Export) -> String {
    let (id, text) = (on_one_line(&export.id).replace('|', "_"), on_one_line(export.text));
    let field =
        |name| export.record.input.field(&FieldPath::named(name)).map_or("", |json| json.get());
    let title =
        serde_json::from_str::<String>(field("title")).ok().map(|title| on_one_line(&title));
    let parts = title
        .as_deref()
        .and_then(|title| Some((title, text.strip_prefix(title)?.strip_prefix(' ')?)));
    let (title, abstract_text) = parts.unwrap_or((&text, ""));
    let mut out = format!("{id}|t|{title}\n{id}|a|{abstract_text}\n");
    for line in serde_json::from_str::<Vec<String>>(field(KEPT_LINES)).unwrap_or_default() {
        _ = writeln!(out, "{}", line.replace(['\r', '\n'], " "));
    }
    for mention in &export.mentions {
        let (text, label) = (on_one_line(mention.text), on_one_line(mention.label));
        // The last column is the concept's id, and we link to none.
        _ = writeln!(out, "{id}\t{}\t{}\t{text}\t{label}\t-", mention.start, mention.end);
    }
    out + "\n"
}
