"""Names inside names. No open corpus has them, so they are derived from names that stand alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

LEAST_OCCURRENCES = 3
LEAST_AGREEMENT = 0.75
LONGEST_INNER_NAME = 5
# `York` is no place of its own in `New York`, nor `Africa` in `South Africa`.
PLACE_PREFIXES = {
    "New",
    "North",
    "South",
    "East",
    "West",
    "Northern",
    "Southern",
    "Central",
    "Latin",
}


class Name(NamedTuple):
    start: int
    end: int
    label: str


class Sentence(NamedTuple):
    words: list[str]
    names: list[Name]


Gazetteer = dict[tuple[str, ...], str]


def gazetteer(sentences: list[Sentence]) -> Gazetteer:
    """The names that get one label nearly wherever they occur outside a longer name."""
    labels: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for words, names in sentences:
        for start, end, label in names:
            labels[tuple(words[start:end])][label] += 1
    for words, names in sentences:
        named = {index for name in names for index in range(name.start, name.end)}
        for index, word in enumerate(words):
            if index not in named and (counts := labels.get((word.capitalize(),))):
                counts["no name"] += 1
    commonest = (
        (spelling, *counts.most_common(1)[0], counts.total()) for spelling, counts in labels.items()
    )
    return {
        spelling: label
        for spelling, label, count, total in commonest
        if count >= max(LEAST_OCCURRENCES, LEAST_AGREEMENT * total)
        and _can_be_inner(spelling, label)
    }


def _can_be_inner(spelling: tuple[str, ...], label: str) -> bool:
    """One word inside a name is seldom the person or the body that it names when alone."""
    if not spelling[0][0].isupper():
        return False
    if label == "LOC":
        return len(spelling) > 1 or len(spelling[0]) > 1
    is_acronym = label == "ORG" and spelling[0].isupper() and len(spelling[0]) > 2
    return label in ("PER", "ORG") and (len(spelling) > 1 or is_acronym)


def inner_names(words: list[str], outer: Name, known: Gazetteer) -> Iterator[Name]:
    """The longest known names inside `outer`, from left to right."""
    start = outer.start
    while start < outer.end and outer.label != "PER":
        ends = range(min(outer.end, start + LONGEST_INNER_NAME), start, -1)
        spans = (Name(start, end, known.get(tuple(words[start:end]), "")) for end in ends)
        inner = next((name for name in spans if name.label and name[:2] != outer[:2]), None)
        if inner and _stands_apart(words, inner, outer):
            yield inner
        start = inner.end if inner else start + 1


def _stands_apart(words: list[str], inner: Name, outer: Name) -> bool:
    if inner.start > outer.start and words[inner.start - 1] in PLACE_PREFIXES:
        return False
    if inner.label == outer.label == "ORG":
        # A body's name often holds its own short form, but a part is named after the whole.
        return inner.end - inner.start == 1
    is_same_place = inner.label == outer.label == "LOC"
    return not is_same_place or inner.start == outer.start or words[inner.start - 1] in ("of", ",")
