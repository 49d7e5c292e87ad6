"""The text that every system gets: the same sentences, as tokens and as raw text."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from hyperspan_train import _core


@dataclass
class Workload:
    texts: list[str]
    tokens: list[list[str]]

    @classmethod
    def read(cls, path: Path) -> "Workload":
        """A file, or a folder of gzipped ones. No sentence comes twice, and the order is mixed."""
        corpus = _core.Corpus.unlabelled(sorted(path.glob("*.gz")) if path.is_dir() else [path], [])
        sentences = list(zip(corpus.texts(), corpus.word_spans(), strict=True))
        random.Random(0).shuffle(sentences)
        tokens = [[text[start:end] for start, end in spans] for text, spans in sentences]
        return cls([text for text, _ in sentences], tokens)

    def first(self, sentences: int) -> "Workload":
        return Workload(self.texts[:sentences], self.tokens[:sentences])

    @property
    def words(self) -> int:
        return sum(map(len, self.tokens))

    def records(self, field: str = "tokens") -> list[str]:
        values = self.tokens if field == "tokens" else self.texts
        compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
        return [compact.encode({"id": number, field: value}) for number, value in enumerate(values)]

    def save(self, path: Path) -> Path:
        path.write_text("\n".join(self.records()) + "\n", encoding="utf-8")
        return path
