"""Turns GENIA's XML release into the split of Lu and Roth (2015) and Wang and Lu (2018)."""

import argparse
import json
import re
import sys
import tarfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

SENTENCES = 18546
SPLITS = {"train": slice(0, 15022), "dev": slice(15022, 16691), "test": slice(16691, SENTENCES)}
# Subtypes fall together, and a coordination such as `(AND G#cell_type G#cell_type)` is one mention.
LABEL = re.compile(r"(?:\([^#]*)?G#(DNA|RNA|protein|cell_line|cell_type)")
TOKEN = re.compile(r"[^\W_]+|\S")
XML_FILE = "GENIAcorpus3.02.xml"


def terms(element: ElementTree.Element, start: int) -> Iterator[tuple[int, int, str]]:
    """The characters and the label of every mention inside `element`."""
    start += len(element.text or "")
    for child in element:
        end = start + len("".join(child.itertext()))
        if label := LABEL.match(child.get("sem", "")):
            yield start, end, label[1]
        yield from terms(child, start)
        start = end + len(child.tail or "")


def record(doc: str | None, sentence: ElementTree.Element) -> dict[str, Any]:
    text, found = "".join(sentence.itertext()), list(terms(sentence, 0))
    # Tokens are also cut at the edges of mentions.
    edges = sorted({0, len(text), *(edge for term in found for edge in term[:2])})
    tokens = [token for start, end in pairwise(edges) for token in TOKEN.finditer(text, start, end)]
    mentions = set()
    for start, end, label in found:
        inside = [index for index, token in enumerate(tokens) if start <= token.start() < end]
        if inside:
            mentions.add((inside[0], inside[-1] + 1, label))
    return {
        "doc": doc,
        "text": text,
        "tokens": [token[0] for token in tokens],
        "mentions": [
            {"start": start, "end": end, "label": label}
            for start, end, label in sorted(mentions, key=lambda m: (m[0], -m[1], m[2]))
        ],
    }


def read_release(path: Path) -> list[dict[str, Any]]:
    if path.suffix == ".xml":
        xml = path.read_bytes()
    else:
        with tarfile.open(path) as archive:
            files = (
                archive.extractfile(member)
                for member in archive
                if Path(member.name).name == XML_FILE
            )
            if (file := next(files, None)) is None:
                raise ValueError(f"it holds no {XML_FILE}")
            xml = file.read()
    return [
        record(article.findtext("articleinfo/bibliomisc"), sentence)
        for article in ElementTree.fromstring(xml).iter("article")
        for sentence in article.iter("sentence")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="hyperspan-genia", description=__doc__)
    parser.add_argument("release", type=Path, help=f"GENIAcorpus3.02.tgz, or the {XML_FILE} in it")
    parser.add_argument("folder", type=Path, help="where train.jsonl, dev.jsonl and test.jsonl go")
    arguments = parser.parse_args()
    try:
        records = read_release(arguments.release)
        if len(records) != SENTENCES:
            raise ValueError(f"it has {len(records)} sentences, but GENIA 3.02 has {SENTENCES}")
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for name, part in SPLITS.items():
            lines = "".join(json.dumps(record) + "\n" for record in records[part])
            (arguments.folder / f"{name}.jsonl").write_text(lines, encoding="utf-8")
    except (OSError, ValueError, tarfile.TarError, ElementTree.ParseError) as error:
        sys.exit(f"error: {arguments.release}: {error}")
