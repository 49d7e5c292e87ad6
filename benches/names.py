"""Scores a news model's outer names, in three casings, and its names inside names."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, permutations
from operator import itemgetter
from pathlib import Path
from typing import Any

from hyperspan_train.corpora.news import CASINGS, LABELS
from support.product import annotate, mentions

Record = dict[str, Any]
Name = tuple[int, int, int, str]

GUM_LABELS = {"person": "PER", "organization": "ORG", "place": "LOC"}
JOINERS = {"of", "for", "and", "the", "de", "&", "-", "'s", "’s"}  # noqa: RUF001


def names(lists: Iterable[Iterable[Record]]) -> set[Name]:
    found = (
        (number, m["start"], m["end"], GUM_LABELS.get(m["label"]) or m["label"])
        for number, given in enumerate(lists)
        for m in given
    )
    return {name for name in found if name[3] in LABELS}


def trimmed(record: Record) -> Iterator[Record]:
    """Its mentions without the articles and possessives that noun phrases include."""
    for mention in record["mentions"]:
        start, end, tokens = mention["start"], mention["end"], record["tokens"]
        start, end = start + (tokens[start].lower() == "the"), end - (tokens[end - 1] in JOINERS)
        if start < end:
            yield mention | {"start": start, "end": end}


def predict(model: str, records: list[Record], casing: Callable[[str], str] = str) -> set[Name]:
    inputs = [{"tokens": list(map(casing, record["tokens"]))} for record in records]
    return names(map(mentions, annotate(inputs, "--model", model)))


def inner(found: set[Name]) -> set[Name]:
    sentences = (list(group) for _, group in groupby(sorted(found), itemgetter(0)))
    pairs = (pair for sentence in sentences for pair in permutations(sentence, 2))
    return {a for a, b in pairs if b[1] <= a[1] and a[2] <= b[2] and a[1:3] != b[1:3]}


def report_outer(model: str, records: list[Record]) -> str:
    gold, figures = names(record["mentions"] for record in records), []
    for name, casing in zip(("as written", "capitals", "title case"), (str, *CASINGS), strict=True):
        found = predict(model, records, casing)
        outer = found - inner(found)
        figures.append(f"{name} {200 * len(outer & gold) / (len(outer) + len(gold)):.1f}")
    return "F1 " + ", ".join(figures)


def report_inner(model: str, records: list[Record]) -> str:
    """The gold mentions are noun phrases. Those with only capitalised words count as names."""

    def is_name(number: int, start: int, end: int, _: str) -> bool:
        words = records[number]["tokens"][start:end]
        is_capitalised = [word[0].isupper() for word in words]
        is_joined = all(
            up or word in JOINERS for up, word in zip(is_capitalised, words, strict=True)
        )
        return is_capitalised[0] and is_capitalised[-1] and is_joined

    phrases = names(map(trimmed, records))
    gold = inner({phrase for phrase in phrases if is_name(*phrase)})
    every = predict(model, records)
    found = inner(every)
    return (
        f"precision {100 * len(found & phrases) / len(found):.1f} of {len(found)}; of {len(gold)}, "
        f"recall {100 * len(found & gold) / len(gold):.1f} as inner names, "
        f"{100 * len(every & gold) / len(gold):.1f} at any depth"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="news-fast")
    parser.add_argument("--outer", type=Path, nargs="*", default=[], help="flat gold names")
    parser.add_argument("--inner", type=Path, nargs="*", default=[], help="nested noun phrases")
    arguments = parser.parse_args()
    model = Path(arguments.model)
    for paths, report in ((arguments.outer, report_outer), (arguments.inner, report_inner)):
        for path in paths:
            with path.open(encoding="utf-8-sig") as file:
                records = [json.loads(line) for line in file if line.strip()]
            name = str(model.resolve() if model.is_dir() else model)
            print(f"{path.name}: {report(name, records)}")


if __name__ == "__main__":
    main()
