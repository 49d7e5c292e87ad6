"""Distillation: bundles label text with their marginals, for a student to learn from."""

import hashlib
import logging
from pathlib import Path

import numpy as np
from tqdm import tqdm

from . import _core
from .graph import Graph
from .network.tensors import InputArrays, ScoreArrays
from .recipe import Distillation, TrainerError

log = logging.getLogger(__name__)


def taught_examples(
    options: Distillation,
    student: _core.Tagger,
    excluded: list[_core.Corpus],
    cache: Path,
    threads: int,
) -> _core.TrainingSet:
    """The text's sentences, with the mean of the teachers' marginals as their targets."""
    text = _core.Corpus.unlabelled(options.text_files(), excluded)
    if not text.word_count():
        raise TrainerError("distillation.text holds no sentence that is not in the labelled data")
    text_digest = hashlib.sha256("\0".join(text.texts()).encode()).digest()
    examples = _core.TrainingSet(text, student)
    for folder in options.teachers:
        teacher, graph = _open(folder, student)
        saved = cache / f"marginals-{hashlib.sha256(text_digest + graph).hexdigest()[:16]}.npz"
        if not saved.exists():
            log.info("%s labels %d words", folder, text.word_count())
            _label(teacher, Graph(graph, threads), text, saved)
        with np.load(saved) as marginals:
            examples.teach(marginals["places"], marginals["values"] / len(options.teachers))
    return examples


def _open(folder: Path, student: _core.Tagger) -> tuple[_core.Tagger, bytes]:
    graph, tokenizer = (folder / _core.GRAPH_FILE).read_bytes(), folder / _core.TOKENIZER_FILE
    try:
        teacher = _core.Tagger.of_bundle(
            (folder / _core.MANIFEST_FILE).read_text(encoding="utf-8-sig"),
            graph,
            tokenizer.read_text(encoding="utf-8-sig") if tokenizer.exists() else "",
        )
    except ValueError as error:
        raise TrainerError(f"teacher {folder}: {error}") from None
    for setting in ("labels", "max_mention_words"):
        theirs, ours = getattr(teacher, setting), getattr(student, setting)
        if theirs != ours:
            raise TrainerError(
                f"teacher {folder} has {setting} {theirs}, but the student has {ours}"
            )
    return teacher, graph


def _label(teacher: _core.Tagger, graph: Graph, text: _core.Corpus, saved: Path) -> None:
    with tqdm(
        total=text.word_count(), unit="words", unit_scale=True, leave=False, disable=None
    ) as bar:

        def score(arrays: InputArrays) -> ScoreArrays:
            bar.update(len(arrays["words"]))
            return graph.score(arrays)

        places, values = teacher.marginals(text, score)
    partial = saved.with_suffix(".partial.npz")
    np.savez(partial, places=places, values=values)
    partial.replace(saved)
