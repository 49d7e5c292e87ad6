use hyperspan_core::text::{AlignError, Document, fold};

fn words(document: &Document) -> Vec<String> {
    (0..document.words.len()).map(|index| fold(document.word(index)).into()).collect()
}

fn from_tokens(
    text: Option<&'static str>,
    tokens: &[&str],
) -> Result<Document<'static>, AlignError> {
    Document::new(text.map(Into::into), Some(tokens))
}

#[test]
fn every_tokenization_gives_the_same_words() {
    let expected =
        words(&Document::from_text(r#"The "IL-2" (p55/p75) gene doesn't bind, and cannot."#));
    for tokens in [
        r#"The "IL-2" (p55/p75) gene doesn't bind, and cannot."#,
        r#"The " IL - 2 " ( p55 / p75 ) gene doesn ' t bind , and cannot ."#,
        r"The `` IL-2 '' -LRB- p55\/p75 -RRB- gene does n't bind , and can not .",
        "\u{feff} The  “ IL\u{2011}2 ” \u{200b} (p55/p75) \u{a0} ge\u{ad}ne doesn’t bind , \0 and cannot .",
    ] {
        assert_eq!(
            words(&from_tokens(None, &tokens.split(' ').collect::<Vec<_>>()).unwrap()),
            expected,
            "{tokens}"
        );
    }
}

#[test]
fn folding_gives_the_spelling_of_the_training_data() {
    for (original, plain) in [
        ("NF-κB", "NF-kappaB"),
        ("TNF\u{2010}α", "TNF-alpha"),
        ("5\u{2009}µg", "5 mug"),
        ("speciﬁc", "specific"),
        ("Sjo\u{308}gren Sjögren", "Sjogren Sjogren"),
        ("inter\u{ad}leukin\u{2013}２", "interleukin-2"),
    ] {
        assert_eq!(words(&Document::from_text(original)), words(&Document::from_text(plain)));
    }
}

#[test]
fn sentences_end_where_a_reader_would_end_them() {
    let sentences = [
        "Smith et al. (1999) grew E. coli in the U.S. for 2.5 days (Fig. 2).",
        "Dr. Jones found that\nNF-kappa B binds\r\nprotein kinase C.",
        "p53 did not",
        "Why?",
        "He said \"Go.\"",
        "Then he left",
    ];
    let gaps = [" ", "\n", "\n\n", "  ", " ", ""];
    let text: String =
        sentences.iter().zip(gaps).flat_map(|(sentence, gap)| [sentence, gap]).collect();
    let document = Document::from_text(text.as_str());
    let found: Vec<&str> =
        document.sentences.iter().map(|sentence| &text[document.span_of(sentence)]).collect();
    assert_eq!(found, sentences);
}

#[test]
fn tokens_are_placed_in_the_text() {
    let text = "  \"TNF-α\" (a\u{a0}cytokine)\n";
    let document =
        from_tokens(Some(text), &["``", "TNF-alpha", "''", "", "-LRB-", "a", "cytokine", "-RRB-"])
            .unwrap();
    let placed: Vec<&str> =
        document.tokens.iter().flatten().map(|span| &text[span.clone()]).collect();
    assert_eq!(placed, ["\"", "TNF-α", "\"", "", "(", "a", "cytokine", ")"]);
    assert_eq!(document.covering_tokens(&document.words[3]), Some(1..2));
}

#[test]
fn a_token_may_start_with_blanks_and_fold_to_nothing() {
    let document = from_tokens(Some("a \r\n¨"), &["a", " \r\n¨"]).unwrap();
    assert_eq!(document.tokens, Some(vec![0..1, 4..6]));
}

#[test]
fn tokens_that_do_not_spell_the_text_are_named() {
    let error = from_tokens(Some("α IL-2 gene"), &["α", "IL-4", "gene"]).unwrap_err();
    assert_eq!(error, AlignError::Mismatch { index: 1, at: 2, token: "IL-4".into() });
    assert!(!error.to_string().contains("IL-4"));
    assert_eq!(from_tokens(Some("a b"), &["a"]).unwrap_err(), AlignError::TextLeft { at: 2 });
}
