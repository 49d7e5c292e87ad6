import re

from hyperspan_train.corpora.names import Name, Sentence, gazetteer, inner_names
from hyperspan_train.corpora.news import mend, read_tags, with_other_names


def whole(text, label):
    return Sentence(text.split(), [Name(0, len(text.split()), label)])


def test_inner_names_are_those_that_stand_alone_with_one_label():
    steady = [whole(name, "LOC") for name in ("England", "York", "New York", "Union")] * 3
    torn = [whole("Jordan", "LOC"), whole("Jordan", "PER")] * 3
    known = gazetteer([*steady, *torn, whole("Peru", "LOC"), *[Sentence(["union"], [])] * 9])

    def inner(text, label="ORG"):
        words, [outer] = whole(text, label)
        return [" ".join(words[name.start : name.end]) for name in inner_names(words, outer, known)]

    assert inner("Bank of England") == ["England"]
    assert inner("New York Times") == ["New York"]
    for text in ("Bank of Jordan", "Bank of Peru", "Union Bank", "England"):
        assert inner(text) == []
    assert inner("New York", "LOC") == inner("Tom England", "PER") == []


def test_initials_stay_in_their_name_and_a_full_stop_does_not():
    words, starts = ["U", ".", "S", ".", "and", "Peru", "."], [0, 1, 2, 3, 5, 9, 13]
    spans = [(start, start + len(word)) for word, start in zip(words, starts, strict=True)]
    tags = ["B-LOC", "O", "B-ORG", "O", "O", "B-LOC", "O"]
    assert read_tags(words, spans, tags) == [Name(0, 4, "LOC"), Name(5, 6, "LOC")]


def test_names_are_mended_at_hyphens_and_dangling_words():
    text = "Lee Myung-bak , al-Shabab , Obama-led Cowboys for Ann - Bo"
    spans = [match.span() for match in re.finditer(r"\w+|\S", text)]
    words = [text[start:end] for start, end in spans]
    cut = [(0, 2, "PER"), (3, 4, "PER"), (7, 8, "ORG"), (9, 10, "PER"), (12, 14, "ORG")]
    names = mend(words, spans, [Name(*name) for name in [*cut, (14, 15, "PER")]])
    found = [text[spans[start][0] : spans[end - 1][1]] for start, end, _ in names]
    assert found == ["Lee Myung-bak", "al-Shabab", "Obama", "Cowboys", "Ann"]


def test_swapped_names_keep_their_label_and_their_context():
    short = Sentence(["in", "Peru", "now"], [Name(1, 2, "LOC")])
    sentences = [short, whole("New South Wales", "LOC"), whole("Ann", "PER")] * 30
    copies = {(" ".join(words), *names) for words, names in with_other_names(sentences)}
    assert {copy for copy in copies if copy[0].startswith("in")} == {
        ("in Peru now", Name(1, 2, "LOC")),
        ("in New South Wales now", Name(1, 4, "LOC")),
    }
