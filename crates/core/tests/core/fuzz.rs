//! Seeded fuzzing of everything that reads users' text. `FUZZ_ROUNDS` lengthens the run.

use std::ops::Range;

use fastrand::Rng;
use hyperspan_core::corpus::{Gold, parse_brat, parse_conll, parse_json_lines, parse_paper};
use hyperspan_core::text::{Document, OffsetUnit, Offsets};

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", " ", "\n", "\n\n", "\r\n", "\t", "\0", ".", ". ", "?", ",", "-", "--", "(", ")", "\"", "'", "''", "`",
    "``", "’", "—", "-LRB-", "\\/", "\\", "a", "n", "t", "do", "cannot", "IL", "2", "The", "al", "E", "α", "κ", "ﬁ",
    "é", "\u{301}", "\u{ad}", "\u{200b}", "\u{feff}", "\u{a0}", "\u{2029}", "😀", "漢", "ß", "İ", "½", "¨", "。", "|",
    "0", "99999999999999999999", "B-", "O", ";", "#",
];

fn rounds() -> Range<u64> {
    0..std::env::var("FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap())
}

fn noise(rng: &mut Rng, fragments: usize) -> String {
    (0..rng.usize(..=fragments)).map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())]).collect()
}

fn assert_sound(document: &Document) {
    let text = &document.text;
    for spans in [Some(&document.words), document.tokens.as_ref()].into_iter().flatten() {
        assert!(spans.iter().all(|span| text.get(span.clone()).is_some()), "{text:?}");
        assert!(spans.is_sorted_by(|a, b| a.end <= b.start), "{text:?}");
    }
    let covered = document.sentences.iter().cloned().flatten();
    assert!(covered.eq(0..document.words.len()), "{text:?}");
    let shown = |text: &str| text.bytes().filter(u8::is_ascii_graphic).count();
    assert_eq!(
        (0..document.words.len()).map(|word| shown(document.word(word))).sum::<usize>(),
        shown(text)
    );
    for word in &document.words {
        assert!(!word.is_empty(), "{text:?}");
        if let Some(covering) = document.covering_tokens(word) {
            let tokens = &document.tokens.as_ref().unwrap()[covering];
            assert!(
                !tokens.is_empty() && tokens[0].start <= word.start,
                "{text:?} {:?}",
                document.tokens
            );
        }
    }
}

#[test]
fn words_and_sentences_cover_any_text() {
    for seed in rounds() {
        assert_sound(&Document::from_text(noise(&mut Rng::with_seed(seed), 24)));
    }
}

#[test]
fn any_cutting_of_a_text_aligns_with_it() {
    for seed in rounds() {
        let mut rng = Rng::with_seed(seed);
        let tokens: Vec<String> = (0..rng.usize(..6)).map(|_| noise(&mut rng, 3)).collect();
        assert_sound(&Document::new(None, Some(&tokens)).unwrap());
        let text: String =
            tokens.iter().flat_map(|token| [token, ["", " ", "\n "][rng.usize(..3)]]).collect();
        let document = Document::new(Some(text.as_str().into()), Some(&tokens));
        assert_sound(&document.unwrap_or_else(|error| panic!("{error}: {tokens:?} in {text:?}")));
        if let Ok(document) = Document::new(Some(noise(&mut rng, 4).into()), Some(&tokens)) {
            assert_sound(&document);
        }
    }
}

#[test]
fn offsets_slice_the_original_in_every_unit() {
    for seed in rounds() {
        let text = noise(&mut Rng::with_seed(seed), 12);
        let (chars, utf16): (Vec<char>, Vec<u16>) =
            (text.chars().collect(), text.encode_utf16().collect());
        for span in Document::from_text(text.as_str()).words {
            let [code_points, bytes, units] =
                [OffsetUnit::CodePoint, OffsetUnit::Utf8, OffsetUnit::Utf16].map(|unit| {
                    let offsets = Offsets::new(&text, unit);
                    assert_eq!(offsets.to_bytes(offsets.to_units(span.end)), span.end);
                    offsets.to_units(span.start)..offsets.to_units(span.end)
                });
            assert_eq!(String::from_iter(&chars[code_points]), text[span.clone()]);
            assert_eq!(String::from_utf16(&utf16[units]).unwrap(), text[span.clone()]);
            assert_eq!(bytes, span);
        }
    }
}

fn mutate(rng: &mut Rng, file: &str) -> String {
    let mut file = file.to_owned();
    for _ in 0..rng.usize(1..4) {
        let start = file.floor_char_boundary(rng.usize(..=file.len()));
        file.replace_range(start..file.floor_char_boundary(start + rng.usize(..3)), &noise(rng, 1));
    }
    file
}

#[test]
fn damaged_corpora_are_read_or_refused() {
    let json = r#"{"text":"α IL-2 gene","tokens":["α","IL-2","gene"],"mentions":[{"start":1,"end":3,"label":"DNA"}]}
{"text":"α IL-2","mentions":[{"start":2,"end":6,"label":"protein"}]}"#;
    for seed in rounds() {
        let rng = &mut Rng::with_seed(seed);
        let text = if rng.bool() { "α IL-2 gene".into() } else { mutate(rng, "α IL-2 gene") };
        let outcomes = [
            parse_json_lines(&mutate(rng, json)),
            parse_conll(&mutate(rng, "α O\nIL-2 B-DNA\ngene I-DNA\n\np53 S-protein\n")),
            parse_paper(&mutate(rng, "α IL-2 gene\nNN NN NN\n1,3 DNA|1,2 protein\n\nno\nDT\n\n\n")),
            parse_brat(&text, &mutate(rng, "T1\tDNA 2 6;7 11\tIL-2 gene\n")).map(|gold| vec![gold]),
        ];
        for Gold { document, mentions, .. } in outcomes.into_iter().flatten().flatten() {
            assert_sound(&document);
            assert!(
                mentions.iter().all(|mention| document.text.get(mention.span.clone()).is_some())
            );
        }
    }
}
