"""Files as people save them, and exports as other programs read them."""

import gzip
import json
import random
from html.parser import HTMLParser

import pytest
from bioc import biocjson, brat, pubtator, validate
from support.product import NESTED, SENTENCES, annotate, as_lines, hyperspan, mentions

TITLE = "α and the IL-2 gene."
SAMPLES = {
    "a.jsonl": as_lines({"text": text} for text in SENTENCES),
    "a.txt": f"{TITLE}\n\nTwo NF-kappaB binding\nsites lie in human T cells.\n",
    "a.pubtator": f"7|t|{TITLE}\n7|a|{NESTED}\n7\t10\t14\tIL-2\tGene\t3558\n\n8|t|p53\n8|a|\n\n",
}
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: f"{text}\n \n".encode(),
}
MARKUP = '</p><script>alert("&amp;")</script>'
RECORDS = [
    {"id": "../x|y", "text": f"😀 {MARKUP} {NESTED}"},
    {"id": 12, "text": NESTED.replace("binding ", "binding\n")},
    {"id": 12, "tokens": ["No", "\t", "names"]},
]


def spans(output):
    return [(m["char_start"], m["char_end"], m["label"]) for m in mentions(output)]


@pytest.fixture(scope="module")
def expected():
    return [spans(output) for output in annotate(RECORDS)]


def export(format, *arguments):
    return hyperspan(
        "annotate", "--output-format", format, *arguments, stdin=as_lines(RECORDS)
    ).stdout.decode()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    def output(name, content):
        (tmp_path / name).write_bytes(content)
        return hyperspan("annotate", tmp_path / name).stdout

    text = SAMPLES[name]
    clean = output(name, text.encode())
    assert mentions(json.loads(clean.splitlines()[0]))
    assert output(f"{name}.gz", gzip.compress(text.encode())) == clean
    assert [way for way, save in SAVINGS.items() if output(name, save(text)) != clean] == []


@pytest.mark.parametrize("format", ["jsonl", "lines", "pubtator"])
def test_damaged_files_never_crash_and_spare_what_follows(format):
    rng, sample = random.Random(2), SAMPLES.get(f"a.{format}", SAMPLES["a.txt"]).encode()
    pieces = [b"", b"\n", b"\t", b"|", b"|t|", b'"', b"\\", b"{", b"]", b"\xff", b"\0", b"\r"]
    copies = (
        sample[: (at := rng.randrange(len(sample)))] + rng.choice(pieces) + sample[at + 1 :]
        for _ in range(3000)
    )
    damaged = b"\n".join([sample, *copies, sample])
    result = hyperspan("annotate", "--input-format", format, stdin=damaged, succeeds=False)
    outputs = [json.loads(line) for line in result.stdout.split(b"\n")[:-1]]
    clean = hyperspan("annotate", "--input-format", format, stdin=sample).stdout
    assert result.stdout.endswith(clean) and len(outputs) > 3000
    assert result.stderr.splitlines()[-1].endswith("records were rejected")


def test_doubtful_or_broken_files_are_named(tmp_path):
    def error(name, content, *arguments):
        (tmp_path / name).write_bytes(content)
        return hyperspan("annotate", tmp_path / name, *arguments, succeeds=False).stderr

    assert "--input-format" in error("a.txt", SAMPLES["a.pubtator"].encode())
    assert "a.txt:2: invalid-utf8" in error("a.txt", "a\né".encode("latin-1"))
    assert "a.pubtator:2: wrong-shape" in error("a.pubtator", b"1|t|a\n2|a|b\n")
    assert "CR alone" in error("a.pubtator", b"1|t|a\r1|a|b\r")
    assert "a.jsonl.gz: " in error("a.jsonl.gz", gzip.compress(SAMPLES["a.jsonl"].encode())[:-20])
    assert "both read and written" in error("a.jsonl", b"{}", "--output", tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").read_bytes() == b"{}"


def test_bioc(expected):
    collection = biocjson.loads(export("bioc"))
    validate(collection)
    passages = [document.passages[0] for document in collection.documents]
    found = [
        [(a.total_span.offset, a.total_span.end, a.infons["type"]) for a in p.annotations]
        for p in passages
    ]
    assert found == expected
    assert [document.id for document in collection.documents] == ["../x|y", "12", "12"]
    assert biocjson.loads(hyperspan("annotate", "--output-format", "bioc").stdout).documents == []


def test_pubtator(expected):
    documents = pubtator.loads(export("pubtator"))
    assert [[(a.start, a.end, a.type) for a in d.annotations] for d in documents] == expected
    assert all(d.text[a.start : a.end] == a.text for d in documents for a in d.annotations)


def test_pubtator_keeps_its_title_abstract_and_annotations():
    formats = ("--input-format", "pubtator", "--output-format", "pubtator")
    first, _ = pubtator.loads(
        hyperspan("annotate", *formats, stdin=SAMPLES["a.pubtator"]).stdout.decode()
    )
    assert (first.pmid, first.title, first.abstract, first.annotations[0].id) == (
        "7",
        TITLE,
        NESTED,
        "3558",
    )
    assert len(first.annotations) > 2 and all(
        first.text[a.start : a.end] == a.text for a in first.annotations
    )


def test_brat(tmp_path, expected):
    export("brat", "--output", tmp_path)
    for name, wanted in zip(["___x_y", "12", "12.2"], expected, strict=True):
        document = brat.loads(
            *((tmp_path / f"{name}.{ending}").read_text() for ending in ("txt", "ann"))
        )
        assert [(*entity.total_span, entity.type) for entity in document.entities] == wanted
    assert json.loads(hyperspan("evaluate", "--json", tmp_path).stdout)["overall"]["f1"] == 100
    again = hyperspan("annotate", "--output-format", "brat", "--output", tmp_path, succeeds=False)
    assert "already holds" in again.stderr


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.texts, self.boxes, self.open, self.is_in_text = [], [], [], False

    def handle_starttag(self, tag, attributes):
        assert tag != "script"
        if tag == "p":
            self.texts, self.boxes, self.is_in_text = [*self.texts, ""], [*self.boxes, set()], True
        elif tag == "mark":
            self.open.append((len(self.texts[-1]), dict(attributes)["data-label"]))

    def handle_endtag(self, tag):
        self.is_in_text &= tag != "p"
        if tag == "mark":
            start, label = self.open.pop()
            self.boxes[-1].add((start, len(self.texts[-1]), label))

    def handle_data(self, data):
        if self.is_in_text:
            self.texts[-1] += data


def test_html_boxes_the_mentions_and_keeps_markup_as_text(expected):
    page = Page()
    page.feed(export("html"))
    assert page.texts[:2] == [record["text"] for record in RECORDS[:2]]
    assert page.boxes == [set(found) for found in expected]
    page.feed(
        hyperspan(
            "annotate", "--output-format", "html", stdin=as_lines([{"id": MARKUP, "text": ""}])
        ).stdout.decode()
    )
