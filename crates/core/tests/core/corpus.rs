use std::fs;

use hyperspan_core::corpus::{self, Gold, GoldMention};
use hyperspan_core::evaluation::{Counts, Evaluation};

fn read(files: &[(&str, &str)], save: impl Fn(&str) -> Vec<u8>) -> Result<Vec<Gold>, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(folder.path().join(name), save(content)).unwrap();
    }
    corpus::read(&folder.path().join(files[0].0), None).map_err(|error| error.to_string())
}

fn mentions(records: &[Gold]) -> Vec<(&str, &str)> {
    let all = records
        .iter()
        .flat_map(|record| record.mentions.iter().map(move |mention| (record, mention)));
    all.map(|(record, m)| (&record.document.text[m.span.clone()], m.label.as_str())).collect()
}

#[test]
fn every_format_reads_the_same_however_it_was_saved() {
    let formats: [&[(&str, &str)]; 5] = [
        &[(
            "a.jsonl",
            concat!(
                r#"{"tokens":["α","IL-2","gene","p53"],"mentions":[{"start":3,"end":4,"label":"P"},{"start":1,"end":3,"label":"D"}]}"#,
                "\n"
            ),
        )],
        &[(
            "a.jsonl",
            concat!(
                r#"{"text":"α IL-2 gene p53","mentions":[{"start":2,"end":11,"label":"D"},{"start":11,"end":15,"label":"P"}]}"#,
                "\n"
            ),
        )],
        &[("a.conll", "-DOCSTART- -X- O\n\nα NN O\nIL-2 NN I-D\ngene NN I-D\np53 NN I-P\n")],
        &[("a.data", "none\nNN\n\n\nα IL-2 gene p53\nNN NN NN NN\n1,3 G#D|3,4,3,4 P\n\n")],
        &[
            ("a.ann", "T1\tD 2 11\tIL-2 gene\nR1\tBinds Arg1:T1 Arg2:T2\nT2\tP 12 15\tp53\n"),
            ("a.txt", "α\nIL-2 gene\np53\n"),
        ],
    ];
    let savings: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.trim_end().into(),
        |text| format!("{text}\n\n\n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (files, save) in formats.iter().flat_map(|files| savings.map(|save| (files, save))) {
        assert_eq!(
            mentions(&read(files, save).unwrap()),
            [("IL-2 gene", "D"), ("p53", "P")],
            "{files:?}"
        );
    }
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    for (name, content, expected) in [
        (
            "a.jsonl",
            "\n{\"tokens\":[\"a\"],\"mentions\":[{\"start\":0,\"end\":2,\"label\":\"D\"}]}",
            "a.jsonl:2: the mention 0..2",
        ),
        ("a.conll", "a O\nb NN\n", "a.conll:2: the last column, \"NN\", is not a tag"),
        ("a.conll", "a O\rb O\r", "a.conll:1: lines end in CR alone"),
        ("a.data", "a b\nNN\n\n", "a.data:2: expected 2 POS tags"),
        ("a.jsonl", "", "a.jsonl: there are no records"),
        ("a.csv", "a", "does not show the format"),
    ] {
        let error = read(&[(name, content)], |text| text.into()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(
        read(&[("a.conll", "")], |_| b"a O\n\xe9 O".into())
            .unwrap_err()
            .contains("line 2 is not UTF-8")
    );
}

#[test]
fn evaluation_counts_exact_matches_by_label_and_by_overlap() {
    let records =
        corpus::parse_paper("a b c\nN N N\n0,2 D|0,1 P\n\na b\nN N\n0,1 P|1,2 P\n").unwrap();
    let mention = |span, label: &str, score| (GoldMention { span, label: label.into() }, score);
    let mut evaluation = Evaluation::default();
    evaluation.add(&records[0], &[mention(0..3, "D", 0.95), mention(0..1, "D", 0.95)]);
    evaluation.add(&records[1], &[mention(0..1, "P", 0.7)]);
    let counts = |gold, predicted, correct| Counts { gold, predicted, correct };
    assert_eq!(evaluation.overall, counts(4, 3, 2));
    assert_eq!(
        (evaluation.with_overlaps, evaluation.without_overlaps),
        (counts(2, 2, 1), counts(2, 1, 1))
    );
    assert_eq!(
        (evaluation.by_label["D"], evaluation.by_label["P"]),
        (counts(1, 2, 1), counts(3, 1, 1))
    );
    assert!((evaluation.overall.f1() - 400.0 / 7.0).abs() < 1e-9);
    assert!((evaluation.calibration.error() - (0.9 + 0.3) / 3.0).abs() < 1e-9);
}
