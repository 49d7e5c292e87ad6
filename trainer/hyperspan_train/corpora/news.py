"""Makes model-labelled data for news names: a tagger's outer names, and derived inner ones."""

import argparse
import json
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from tqdm import tqdm

from .. import _core
from ..graph import Graph, to_onnx
from .names import Gazetteer, Name, Sentence, gazetteer, inner_names

TEACHER = "dslim/bert-base-NER"
LABELS = ("PER", "ORG", "LOC")
PADDED_PIECES = 512
LONGEST_SENTENCE = 120
SENTENCES_A_STEP = 2000
DEV_SENTENCES = 3000
# Headlines come in these, and the teacher cannot read them.
CASINGS: tuple[Callable[[str], str], ...] = (str.upper, lambda word: word[:1].upper() + word[1:])
SHARE_OF_EACH_CASING = 0.15
SHARE_WITH_OTHER_NAMES = 0.6
SUFFIXES = {"led", "era", "backed", "owned", "appointed", "linked", "style", "directed"}
ARTICLES = {"al", "el"}
JOINERS = {"of", "for", "and", "to", "the", "on", "in", "-", ",", "("}

Spans = list[tuple[int, int]]


class Teacher:
    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(TEACHER)
        model = transformers.AutoModelForTokenClassification.from_pretrained(
            TEACHER, attn_implementation="eager"
        )
        self.tags = model.config.id2label
        example = {
            name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")
        }
        shapes = {name: {0: "sentences", 1: "pieces"} for name in example}
        graph = to_onnx(model.eval(), example, shapes, list(example), ["logits"], quantise=True)
        self.session = Graph(graph, torch.get_num_threads()).session

    def label(self, texts: list[tuple[str, Spans]]) -> list[Sentence]:
        sentences = [
            Sentence([text[start:end] for start, end in spans], []) for text, spans in texts
        ]
        encoded = self.tokenizer(
            [s.words for s in sentences], is_split_into_words=True, truncation=True
        ).encodings
        for group in _core.group([len(encoding) for encoding in encoded], PADDED_PIECES):
            ids = np.zeros((len(group), len(encoded[group[-1]])), np.int64)
            for row, index in enumerate(group):
                ids[row, : len(encoded[index])] = encoded[index].ids
            [logits] = self.session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids)})
            for index, best in zip(group, logits.argmax(2).tolist(), strict=True):
                first_pieces = dict(
                    reversed(list(zip(encoded[index].word_ids, best, strict=False)))
                )
                tags = [
                    self.tags[first_pieces.get(word, 0)] for word in range(len(texts[index][1]))
                ]
                sentences[index].names.extend(
                    read_tags(sentences[index].words, texts[index][1], tags)
                )
        return sentences


def read_tags(words: list[str], spans: Spans, tags: list[str]) -> list[Name]:
    """The teacher learnt `U.S.` and `O'Neill` as one token each, and only their start has a tag."""
    names: list[Name] = []
    for index, (word, tag) in enumerate(zip(words, tags, strict=True)):
        place, _, label = tag.partition("-")
        is_next = bool(names) and names[-1].end == index
        is_glued = is_next and spans[index - 1][1] == spans[index][0]
        is_initial = is_glued and (
            (word == "." and len(words[index - 1]) == 1 and words[index - 1].isupper())
            or (words[index - 1] == "." and len(word) == 1 and word.isupper())
        )
        if is_initial or (is_next and label == names[-1].label and (place == "I" or is_glued)):
            names[-1] = names[-1]._replace(end=index + 1)
        elif label and word[0].isalnum():
            names.append(Name(index, index + 1, label))
    return names


def mend(words: Sequence[str], spans: Spans, names: list[Name]) -> list[Name]:
    """The teacher cuts `Myung-bak` and `al-Shabab` at the hyphen, and some names after `of`."""

    def is_hyphen(index: int) -> bool:
        is_inside = 0 < index < len(words) - 1 and words[index] == "-"
        return is_inside and spans[index + 1][0] - spans[index - 1][1] == 1

    mended: list[Name] = []
    for start, end, label in names:
        while label == "PER" and is_hyphen(end) and words[end + 1].lower() not in SUFFIXES:
            end += 2
        if is_hyphen(start - 1) and words[start - 2].lower() in ARTICLES:
            start -= 2
        while end > start and words[end - 1] in JOINERS:
            end -= 1
        if mended and start < mended[-1].end:
            mended[-1] = mended[-1]._replace(end=max(end, mended[-1].end))
        elif start < end:
            mended.append(Name(start, end, label))
    return mended


def sample(path: Path, max_words: int) -> list[tuple[str, Spans]]:
    corpus = _core.Corpus.unlabelled([path], [])
    pairs = zip(corpus.texts(), corpus.word_spans(), strict=True)
    texts = [(text, spans) for text, spans in pairs if len(spans) <= LONGEST_SENTENCE]
    random.Random(0).shuffle(texts)
    return texts[: np.searchsorted(np.cumsum([len(spans) for _, spans in texts]), max_words)]


def label_text(texts: list[tuple[str, Spans]], saved: Path) -> list[Sentence]:
    """Asks the teacher only about the sentences that `saved` does not hold yet."""
    lines = saved.read_text(encoding="utf-8").split("\n")[:-1] if saved.exists() else []
    known = {tuple(words): [Name(*n) for n in names] for words, names in map(json.loads, lines)}
    wanted = {tuple(text[slice(*span)] for span in spans): (text, spans) for text, spans in texts}
    if missing := [text for words, text in wanted.items() if words not in known]:
        teacher = Teacher()
        with saved.open("w", encoding="utf-8") as file:
            file.writelines(line + "\n" for line in lines)
            for start in tqdm(range(0, len(missing), SENTENCES_A_STEP), "labelling", disable=None):
                labelled = teacher.label(missing[start : start + SENTENCES_A_STEP])
                file.writelines(json.dumps(sentence) + "\n" for sentence in labelled)
                file.flush()
                known |= {tuple(words): names for words, names in labelled}
    return [
        Sentence(list(words), mend(words, spans, known[words]))
        for words, (_, spans) in wanted.items()
    ]


def with_other_names(sentences: list[Sentence]) -> Iterator[Sentence]:
    """Copies with each name swapped for any of its label, so that context has to count."""
    chance, spellings = random.Random(0), defaultdict[str, set[tuple[str, ...]]](set)
    for words, names in sentences:
        for start, end, label in names:
            spellings[label].add(tuple(words[start:end]))
    pools = {label: sorted(found) for label, found in spellings.items()}
    for words, names in sentences:
        if names and chance.random() < SHARE_WITH_OTHER_NAMES:
            copy, done = Sentence([], []), 0
            for start, end, label in names:
                copy.words.extend(words[done:start])
                other = chance.choice(pools[label]) if label in LABELS else words[start:end]
                copy.names.append(Name(len(copy.words), len(copy.words) + len(other), label))
                copy.words.extend(other)
                done = end
            copy.words.extend(words[done:])
            yield copy


def records(sentences: list[Sentence], known: Gazetteer, recased_share: float) -> Iterator[str]:
    chance = random.Random(0)
    for words, names in sentences:
        outer = [name for name in names if name.label in LABELS]
        inner = [name for around in outer for name in inner_names(words, around, known)]
        mentions = [name._asdict() for name in outer + inner]
        recased = (
            list(map(casing, words)) for casing in CASINGS if chance.random() < recased_share
        )
        for tokens in (words, *recased):
            yield json.dumps({"tokens": tokens, "mentions": mentions}) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="hyperspan-news", description=__doc__)
    parser.add_argument("text", type=Path, nargs="+", help="JSON Lines with `text`, or plain text")
    parser.add_argument("folder", type=Path, help="where train.jsonl and dev.jsonl go")
    parser.add_argument("--max-words", type=int, default=10**9, help="of each file")
    arguments = parser.parse_args()
    try:
        arguments.folder.mkdir(parents=True, exist_ok=True)
        texts = [text for path in arguments.text for text in sample(path, arguments.max_words)]
        sentences = label_text(texts, arguments.folder / "teacher.jsonl")
        random.Random(0).shuffle(sentences)
        known, dev = gazetteer(sentences), min(DEV_SENTENCES, len(sentences) // 10)
        for split, part, share in (
            ("train", [*sentences[dev:], *with_other_names(sentences[dev:])], SHARE_OF_EACH_CASING),
            ("dev", sentences[:dev], 0),
        ):
            (arguments.folder / f"{split}.jsonl").write_text(
                "".join(records(part, known, share)), encoding="utf-8"
            )
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
