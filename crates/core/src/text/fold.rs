//! The model's copy of a word: one spelling for forms that mean the same.

use std::borrow::Cow;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

const TREEBANK_ESCAPES: [(&str, char); 10] = [
    ("-LRB-", '('),
    ("-RRB-", ')'),
    ("-LSB-", '['),
    ("-RSB-", ']'),
    ("-LCB-", '{'),
    ("-RCB-", '}'),
    ("\\/", '/'),
    ("\\*", '*'),
    ("``", '"'),
    ("''", '"'),
];

/// In code point order from U+03B1, which holds both forms of sigma.
const GREEK: [&str; 25] = [
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa",
    "lambda", "mu", "nu", "xi", "omicron", "pi", "rho", "sigma", "sigma", "tau", "upsilon", "phi",
    "chi", "psi", "omega",
];

/// Undoes Treebank escapes, drops accents and blanks, and spells out ligatures and Greek letters.
pub fn fold(original: &str) -> Cow<'_, str> {
    if original.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Cow::Borrowed(original);
    }
    let visible: String = original.chars().filter(|&c| !is_blank(c)).collect();
    let mut folded = String::with_capacity(visible.len());
    let mut rest = visible.as_str();
    while let Some((c, bytes)) = next_unescaped(rest) {
        fold_char(c, &mut folded);
        rest = &rest[bytes..];
    }
    Cow::Owned(folded)
}

/// The first character of `text` and the bytes that it takes, reading an escape as one character.
pub(super) fn next_unescaped(text: &str) -> Option<(char, usize)> {
    let first = text.chars().next()?;
    if matches!(first, '-' | '\\' | '`' | '\'')
        && let Some((escape, c)) = TREEBANK_ESCAPES.iter().find(|(e, _)| text.starts_with(e))
    {
        return Some((*c, escape.len()));
    }
    Some((first, first.len_utf8()))
}

pub(super) fn fold_char(c: char, out: &mut String) {
    decompose_compatible(c, |part| match part {
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{2043}' => out.push('-'),
        '`' | '\u{2018}'..='\u{201b}' | '\u{2032}' | '\u{2bc}' => out.push('\''),
        '\u{201c}'..='\u{201f}' | '«' | '»' => out.push('"'),
        'α'..='ω' => out.push_str(GREEK[part as usize - 'α' as usize]),
        'Α'..='Ω' => {
            let (initial, rest) = GREEK[part as usize - 'Α' as usize].split_at(1);
            out.push_str(&initial.to_ascii_uppercase());
            out.push_str(rest);
        }
        _ if is_blank(part) || is_combining_mark(part) => {}
        _ => out.push(part),
    });
}

pub(super) fn is_blank(c: char) -> bool {
    c.is_whitespace() || c.is_control() || is_invisible(c)
}

/// Formatting characters, which neither show nor end a word.
pub(super) fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
    )
}
