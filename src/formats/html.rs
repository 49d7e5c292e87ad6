//! A page on which each mention is a labelled box, inside the boxes of the mentions that hold it.

use std::fmt::Write;

use html_escape::encode_safe;

use super::write::Export;
use crate::record::Mention;

pub const FRAME: [&str; 3] = [include_str!("page.html"), "", "</body>\n</html>\n"];

pub fn render(export: &Export) -> String {
    let mut page = Page {
        text: export.text,
        labels: export.record.labels,
        out: String::new(),
        at: 0,
        open: Vec::new(),
    };
    _ = write!(page.out, "<section><h2>{}</h2><p>", encode_safe(&export.id));
    for mention in export.record.mentions {
        page.advance(mention.span.start);
        page.open(mention);
    }
    page.advance(export.text.len());
    page.out + "</p></section>\n"
}

struct Page<'a> {
    text: &'a str,
    labels: &'a [String],
    out: String,
    at: usize,
    /// Outermost first.
    open: Vec<&'a Mention<'a>>,
}

impl<'a> Page<'a> {
    fn open(&mut self, mention: &'a Mention) {
        // The golden angle keeps any number of hues apart.
        let hue = (215
            + 137 * self.labels.iter().position(|label| label == mention.label).unwrap_or(0))
            % 360;
        let (label, score) = (encode_safe(mention.label), mention.probability());
        _ = write!(
            self.out,
            r#"<mark style="--hue:{hue}" data-label="{label}" title="{label} {score:.2}">"#
        );
        self.open.push(mention);
    }

    /// Writes the text up to `to`, and closes every box that ends on the way.
    fn advance(&mut self, to: usize) {
        while let Some(end) =
            self.open.iter().map(|mention| mention.span.end).min().filter(|&end| end <= to)
        {
            self.write_text(end);
            let outermost =
                self.open.iter().position(|mention| mention.span.end == end).unwrap_or(0);
            let closed = self.open.split_off(outermost);
            self.out.push_str(&"</mark>".repeat(closed.len()));
            // Boxes cannot cross, so a mention that crosses another goes on in a second box.
            closed
                .into_iter()
                .filter(|mention| mention.span.end > end)
                .for_each(|mention| self.open(mention));
        }
        self.write_text(to);
    }

    fn write_text(&mut self, to: usize) {
        self.out.push_str(&html_escape::encode_text(&self.text[self.at..to]));
        self.at = to;
    }
}
