"""Checks that the `hyperspan` binary finds the same mentions in a bundle as PyTorch does."""

import json
import logging
import os
import shutil
import statistics
import subprocess
from pathlib import Path

from .bundle import answers
from .network import Network
from .recipe import TrainerError

log = logging.getLogger(__name__)

# One sentence at a time, a few, and as many as fit.
BATCH_PADDED_WORDS = (1, 200, 20000)
# The share of mentions that may differ, and the mean gap in score. Two runtimes round differently,
# which can tip a mention that lies right on the line. Products in 8 bits tip many more.
TOLERANCES = {"fp32": (0.0005, 0.001), "fp16": (0.01, 0.005), "int8": (0.1, 0.03)}

Mentions = dict[tuple[int, int, int, str], float]


def find_binary(given: str) -> str:
    found = shutil.which(given)
    if found is None:
        raise TrainerError(
            f"cannot run `{given}`, which checks the bundle; build it with "
            "`cargo build --release` and pass --hyperspan target/release/hyperspan"
        )
    return found


def check_served(
    binary: str, bundle: Path, network: Network, texts: list[str], precision: str
) -> None:
    expected: Mentions = {
        (index, mention["byte_start"], mention["byte_end"], mention["label"]): mention["score"]
        for index, answer in enumerate(answers(network.tagger, texts, network.score))
        for mention in answer["mentions"]
    }
    served, *others = (_serve(binary, bundle, texts, words) for words in BATCH_PADDED_WORDS)
    _compare(
        "the network and the served bundle",
        expected,
        served,
        TOLERANCES[precision],
    )
    for words, other in zip(BATCH_PADDED_WORDS[1:], others, strict=True):
        _compare(
            f"single sentences and batches of {words} words", served, other, TOLERANCES["fp32"]
        )


def _compare(what: str, ours: Mentions, theirs: Mentions, tolerances: tuple[float, float]) -> None:
    tipped = len(ours.keys() ^ theirs.keys())
    gap = statistics.fmean([abs(ours[key] - theirs[key]) for key in ours.keys() & theirs] or [0])
    summary = f"{what} differ in {tipped} of {len(ours)} dev mentions, and by {gap:.4f} in score"
    if tipped > tolerances[0] * len(ours) or gap > tolerances[1]:
        raise TrainerError(summary)
    log.info(summary)


def _serve(binary: str, bundle: Path, texts: list[str], padded_words: int) -> Mentions:
    # Settings meant for a deployment must not change the check, but its runtime is needed.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HYPERSPAN__") or name.startswith("HYPERSPAN__RUNTIME__")
    }
    process = subprocess.run(
        [binary, "annotate", "--model", bundle.resolve(), "--offset-unit", "utf-8"],
        input="".join(json.dumps({"text": text}) + "\n" for text in texts).encode(),
        env=environment | {"HYPERSPAN__RUNTIME__BATCH_PADDED_WORDS": str(padded_words)},
        capture_output=True,
        check=False,
    )
    if process.returncode != 0:
        raise TrainerError(f"{binary} could not serve the bundle: {process.stderr.decode()}")
    return {
        (index, mention["char_start"], mention["char_end"], mention["label"]): mention["score"]
        for index, line in enumerate(process.stdout.splitlines())
        for mention in json.loads(line)["annotation"]["mentions"]
    }
