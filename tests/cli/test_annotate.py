"""Records in, records out."""

import json
import random
import subprocess

import jsonschema
import pytest
from support.product import (
    BINARY,
    NESTED,
    ROOT,
    SENTENCES,
    annotate,
    as_lines,
    environment,
    hyperspan,
    mentions,
    mixed_texts,
)


def schema(name):
    return jsonschema.Draft202012Validator(
        json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    )


def named(output):
    return [("".join(m["text"].split()), m["label"], m["score"]) for m in mentions(output)]


def test_real_records_and_manifests_match_the_schemas():
    records = [{"text": NESTED}, {"tokens": NESTED.split(), "text": None}, {"tokens": []}]
    for record, output in zip(records, annotate(records), strict=True):
        schema("input").validate(record)
        schema("output").validate(output)
        assert not schema("input").is_valid(output) and not schema("output").is_valid(record)
    for manifest in ROOT.glob("models/*/manifest.json"):
        schema("manifest").validate(json.loads(manifest.read_text()))


def test_mentions_nest_and_index_both_text_and_tokens():
    text, tokens = f"\n {NESTED}", NESTED.split()
    [output] = annotate([{"text": text, "tokens": tokens}])
    outer, inner = mentions(output)[:2]
    assert (outer["text"], outer["label"], outer["start"], outer["end"]) == (
        "NF-kappaB binding sites",
        "DNA",
        1,
        4,
    )
    assert (inner["text"], inner["label"], inner["start"], inner["end"]) == (
        "NF-kappaB",
        "protein",
        1,
        2,
    )
    assert text[outer["char_start"] : outer["char_end"]] == outer["text"]


def test_the_callers_json_comes_back_byte_for_byte():
    record = rb'{ "z":1.10, "n":123456789012345678901,"a":1e400,"s":"\u00e9\ud800","text":"p53" }'
    assert hyperspan("annotate", stdin=record).stdout.startswith(record[:-1] + b',"annotation":{')


def test_an_old_annotation_is_replaced_only_on_request():
    record = {"annotation": [1], "text": NESTED}
    assert (
        "already-annotated"
        in hyperspan("annotate", stdin=as_lines([record]), succeeds=False).stderr
    )
    [replaced] = annotate([record], "--overwrite")
    assert list(replaced) == ["annotation", "text"] and mentions(replaced)
    assert annotate([record], "--output-field", "ner") == [record | {"ner": replaced["annotation"]}]


def test_fields_may_be_nested():
    record = {"text": 7, "article": {"a/b": [None, NESTED]}}
    [nested] = annotate([record], "--text-field", "/article/a~1b/1")
    assert mentions(nested) == mentions(annotate([{"text": NESTED}])[0])


def test_any_tokenization_or_spelling_gives_the_same_mentions():
    text = "The IL-2 gene (NF-kappaB) is specific to T cells."
    records = [
        {"text": text},
        {"tokens": text.split()},
        {
            "tokens": [
                "",
                *"The IL - 2 gene ( NF - kappaB ) is specific to T cells .".split(),
                "\u200b",
            ]
        },
        {
            "text": text,
            "tokens": "The IL-2 gene -LRB- NF-kappaB -RRB- is specific to T cells .".split(),
        },
    ]
    first, *others = map(named, annotate(records))
    assert first and others == [first] * 3
    [fancy] = annotate(
        [{"text": "The IL\u20112 ge\u00adne (NF\u2010κB) is speciﬁc to T\u00a0cells."}]
    )
    assert [mention[1:] for mention in named(fancy)] == [mention[1:] for mention in first]


@pytest.mark.parametrize(
    ("unit", "encoding", "width"),
    [("code-point", "utf-32-le", 4), ("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2)],
)
def test_slicing_the_original_gives_each_mention(unit, encoding, width):
    rng = random.Random(4)
    noise = [*'😀α漢é\u0301\u00ad\u200b\u00a0\ufeffﬁ\0\n"\\', " 𝛃 ", "-LRB-"]
    texts = [
        "".join(c + rng.choice(noise) * (rng.random() < 0.05) for c in text)
        for text in mixed_texts(500)
    ]
    outputs = annotate(({"text": text} for text in texts), "--offset-unit", unit)
    found = [(output["text"].encode(encoding), m) for output in outputs for m in mentions(output)]
    assert len(found) > 300
    for encoded, m in found:
        assert (
            encoded[m["char_start"] * width : m["char_end"] * width].decode(encoding) == m["text"]
        )


def test_results_depend_on_neither_batch_nor_threads():
    lines = as_lines({"text": text} for text in mixed_texts(1500))
    setups = [(1, 1, 1), (3, 1, 300), (2, 2, 50_000)]
    keys = ["runtime.workers", "runtime.threads_per_worker", "runtime.batch_padded_words"]
    outputs = {
        hyperspan("annotate", stdin=lines, options=dict(zip(keys, setup, strict=True))).stdout
        for setup in setups
    }
    assert len(outputs) == 1


def test_nothing_long_is_truncated():
    phrase, repeats = "and the IL-2 gene is expressed in monocytes ,", 6000
    sentence, document, token = annotate(
        [
            {"tokens": phrase.split() * repeats},
            {"text": f"{NESTED} " * 14_000},
            {"tokens": ["x" * 10_000, *phrase.split()]},
        ]
    )
    assert [m["start"] for m in mentions(sentence) if m["text"] == "IL-2 gene"] == list(
        range(2, 9 * repeats, 9)
    )
    assert named(document) == named(annotate([{"text": NESTED}])[0]) * 14_000
    assert "IL-2 gene" in [m["text"] for m in mentions(token)]


def test_filters_keep_what_was_asked_for():
    def found(*arguments, **keywords):
        return mentions(annotate([{"text": " ".join(SENTENCES)}], *arguments, **keywords)[0])

    def is_inside(m, other):
        span, outer = (range(x["char_start"], x["char_end"]) for x in (m, other))
        return set(span) < set(outer)

    everything = found()
    middle = sorted(m["score"] for m in everything)[len(everything) // 2]
    outermost = [m for m in everything if not any(is_inside(m, other) for other in everything)]
    assert found("--min-score", middle) == [m for m in everything if m["score"] >= middle]
    assert found("--labels", "DNA,RNA") == [m for m in everything if m["label"] in ("DNA", "RNA")]
    assert found("--outermost-only") == outermost != everything
    only_dna = [m for m in everything if m["label"] == "DNA" or m["score"] == 1]
    assert found("--min-score", "1", "--min-score", "DNA=0") == only_dna
    assert found(options={"output.min_score": 1, "output.min_score_by_label.DNA": 0}) == only_dna
    assert "no label `gene`" in hyperspan("annotate", "--labels", "gene", succeeds=False).stderr


def test_bad_records_are_named_and_the_rest_go_through():
    bad = [
        (b"{", "invalid-json: EOF"),
        (b'{"text": "\xff"}', "invalid-utf8: byte 10"),
        (b'{"text": "\\ud800"}', "invalid-json: `text` escapes half of a surrogate pair"),
        (b"[]", "wrong-shape: the record is an array"),
        (b'{"body": ""}', "wrong-shape: the record has neither `text` nor `tokens`"),
        (b'{"text": "a", "text": "b"}', "wrong-shape: the field `text` occurs twice"),
        (
            b'{"tokens": ["a", 1]}',
            "wrong-shape: `tokens` must be an array of strings, but its item 1 is a number",
        ),
        (
            b'{"text": "a b", "tokens": ["a", "c"]}',
            'tokens-not-in-text: token 1 does not match the text at code point 2: "c"',
        ),
        (b'{"text": "", "a": ' + b"[" * 200 + b"]" * 200 + b"}", "too-deep"),
        (b'{"text": "' + b"a" * 11_000_000 + b'"}', "too-large"),
    ]
    good = b'{"text": "\\"' + b"[" * 200 + b'"}'
    result = hyperspan(
        "annotate", stdin=b"".join(b"%s\n%s\n" % (line, good) for line, _ in bad), succeeds=False
    )
    assert len(result.stdout.splitlines()) == len(bad)
    for index, (report, (_, expected)) in enumerate(
        zip(result.stderr.splitlines()[:-1], bad, strict=True)
    ):
        assert report.startswith(f"stdin:{2 * index + 1}: {expected}")


def test_answers_come_while_the_input_is_open_and_a_closed_pipe_ends_quietly():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([BINARY, "annotate"], env=environment(), bufsize=0, **pipes) as process:
        process.stdin.write(b'{"text": "p53"}\n\n')
        assert json.loads(process.stdout.readline())["text"] == "p53"
        process.stdout.close()
        process.stdin.write(b'{"text": "p53"}\n')
        assert (process.wait(60), process.stderr.read()) == (0, b"")
