//! Batching, windows and decoding together, with a rule in place of a network.

use fastrand::Rng;
use hyperspan_core::batch::{Batch, group_by_padded_size};
use hyperspan_core::bundle::sha256;
use hyperspan_core::features::Scratch;
use hyperspan_core::tagger::{Scores, ScoresError, Tagger};
use hyperspan_core::text::Document;
use serde_json::{Value, json};

const LIMIT: usize = 4;
const TOKENIZER: &str = r###"{"version":"1.0","truncation":{"max_length":2,"strategy":"LongestFirst","stride":0,"direction":"Right"},
"padding":null,"added_tokens":[],"normalizer":null,"pre_tokenizer":{"type":"BertPreTokenizer"},"post_processor":null,"decoder":null,
"model":{"type":"WordPiece","unk_token":"?","continuing_subword_prefix":"##","max_input_chars_per_word":100,
"vocab":{"?":0,"<":1,">":2,"x":3,"##x":4,"##y":5}}}"###;

fn tagger(pieces: bool) -> Tagger {
    let pieces = pieces.then(|| {
        json!({"tokenizer_sha256": sha256(TOKENIZER.as_bytes()), "leading_space": false, "opening_id": 1,
            "closing_id": 2, "unknown_id": 0, "max_word_pieces": 3, "max_window_pieces": 24})
    });
    let templates: Value =
        json!(["exact", "lower", "stem", "shape", {"prefix": 2}, {"suffix": 4}, {"character": 5}]);
    let settings = json!({"labels": ["L"], "max_mention_words": LIMIT, "start_bias": 0.0, "pieces": pieces,
        "features": {"table_rows": 65536, "templates": templates}, "windows": {"max_words": 16, "context_words": 3}});
    Tagger::new(serde_json::from_value(settings).unwrap(), TOKENIZER).unwrap()
}

fn rows(word: &str) -> Vec<i64> {
    let mut rows = Vec::new();
    tagger(false).settings.features.push_rows(word, &mut Scratch::default(), &mut rows);
    rows
}

fn input<'a>(batch: &'a Batch, name: &str) -> &'a [i64] {
    &batch.inputs.iter().find(|tensor| tensor.name == name).unwrap().values
}

/// A mention runs from each `a` to each `z` that is near enough.
fn rule() -> impl Fn(&Batch) -> Result<Scores, ScoresError> {
    let (a, z) = (rows("a"), rows("z"));
    move |batch| {
        let spelled = |position: usize| {
            input(batch, "features").chunks(a.len()).nth(input(batch, "words")[position] as usize)
        };
        let mut scores = Scores::default();
        for position in (0..batch.words()).filter(|&position| spelled(position) == Some(&a)) {
            scores.positions.push(position as i64);
            scores.start.push(0.0);
            for last in (position..position + LIMIT).map(|last| last.min(batch.words() - 1)) {
                scores.edges.extend([if spelled(last) == Some(&z) { 9.0 } else { -9.0 }, 0.0]);
            }
        }
        Ok(scores)
    }
}

#[test]
fn no_mention_is_lost_or_doubled_at_a_seam_or_in_a_batch() {
    let (mut rng, rule) = (Rng::with_seed(3), rule());
    for tagger in [tagger(false), tagger(true)] {
        for padded_words in [1, 40, 10_000] {
            let mut text = || {
                (0..rng.usize(..120))
                    .map(|_| ["a ", "z ", "xxxxy "][rng.usize(..3)])
                    .collect::<String>()
            };
            let documents: Vec<Document> = (0..40).map(|_| Document::from_text(text())).collect();
            let found = tagger
                .find_mentions(&documents.iter().collect::<Vec<_>>(), padded_words, &rule)
                .unwrap();
            for (document, found) in documents.iter().zip(found) {
                let words = document.words.len();
                let expected = (0..words)
                    .flat_map(|first| {
                        (first..words.min(first + LIMIT)).rev().map(move |last| (first, last))
                    })
                    .filter(|&(first, last)| {
                        (document.word(first), document.word(last)) == ("a", "z")
                    })
                    .map(|(first, last)| document.span_of(&(first..last + 1)));
                assert_eq!(
                    found.into_iter().map(|m| m.span).collect::<Vec<_>>(),
                    expected.collect::<Vec<_>>()
                );
            }
            assert!(
                tagger
                    .windows(&documents)
                    .iter()
                    .all(|window| window.seen.len() <= 16 && window.size() <= 24)
            );
        }
    }
}

#[test]
fn every_word_keeps_a_first_and_a_last_piece() {
    let (tagger, documents) = (tagger(true), ["xxxxy q", "x"].map(Document::from_text));
    let windows = tagger.windows(&documents);
    let batch = Batch::new(&tagger.settings, &windows.iter().collect::<Vec<_>>(), |index| {
        &documents[index]
    });
    assert_eq!(input(&batch, "pieces"), [1, 3, 4, 5, 0, 2, 1, 3, 2, 2, 2, 2]);
    assert_eq!(input(&batch, "piece_mask"), [1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0]);
    assert_eq!(input(&batch, "piece_cells"), [1, 3, 4, 4, 7, 7]);
    assert_eq!(
        (input(&batch, "grid"), input(&batch, "cells")),
        (&[0, 2, 1, 2][..], &[0, 2, 1][..])
    );
}

#[test]
fn groups_hold_everything_once_within_the_padded_budget() {
    let mut rng = Rng::with_seed(5);
    let lengths: Vec<usize> = (0..500).map(|_| rng.usize(1..130)).collect();
    let groups = group_by_padded_size(&lengths, 100);
    for group in &groups {
        assert!(group.len() == 1 || group.iter().all(|&index| lengths[index] * group.len() <= 100));
    }
    let mut all = groups.concat();
    all.sort();
    assert!(groups.len() < 500 && all.into_iter().eq(0..500));
}

#[test]
fn scores_that_do_not_fit_are_the_models_fault() {
    let document = Document::from_text("a z");
    let answer = |positions: &[i64], start: f32| {
        let scores = || Scores {
            positions: positions.into(),
            start: vec![start],
            edges: vec![0.0; 2 * LIMIT],
        };
        tagger(false).find_mentions::<ScoresError>(&[&document], 100, |_| Ok(scores()))
    };
    assert!(answer(&[0], 1.0).is_ok());
    assert!(matches!(answer(&[2], 1.0), Err(ScoresError::Shape)));
    assert!(matches!(answer(&[0], f32::NAN), Err(ScoresError::NotFinite)));
}

#[test]
fn features_stay_as_stored_bundles_need_them() {
    assert_eq!(rows("IκB12"), rows("IkappaB12"));
    assert_eq!(rows("IkappaB12"), [48005, 38961, 26733, 33065, 45213, 42658, 59078]);
}
