"""Checks that the `hyperspan` binary finds the same mentions in a bundle as PyTorch does."""

import json
import logging
import os
import shutil
import subprocess
from pathlib import Path

from .export import answers
from .model import Network
from .recipe import TrainerError

log = logging.getLogger(__name__)

# One sentence at a time, a few, and as many as fit.
BATCH_PADDED_WORDS = (1, 200, 20000)
SCORE_TOLERANCE = 0.002
# Two runtimes round differently, which can tip a mention that lies right on the line.
MENTIONS_PER_TIPPED_ONE = 2000

Mentions = dict[tuple[int, int, int, str], float]


def find_binary(given: str) -> str:
    found = shutil.which(given)
    if found is None:
        raise TrainerError(
            f"cannot run `{given}`, which checks the bundle; build it with "
            "`cargo build --release` and pass --hyperspan target/release/hyperspan"
        )
    return found


def check_served(binary: str, bundle: Path, network: Network, texts: list[str]) -> None:
    expected: Mentions = {
        (index, mention["byte_start"], mention["byte_end"], mention["label"]): mention["score"]
        for index, answer in enumerate(answers(network, texts))
        for mention in answer["mentions"]
    }
    for padded_words in BATCH_PADDED_WORDS:
        served = _serve(binary, bundle, texts, padded_words)
        tipped = len(expected.keys() ^ served.keys())
        gap = max((abs(served[key] - expected[key]) for key in served.keys() & expected), default=0)
        summary = (
            f"served in batches of {padded_words} words: {tipped} of {len(expected)} dev mentions "
            f"differ, and scores by at most {gap:.4f}"
        )
        if tipped > len(expected) // MENTIONS_PER_TIPPED_ONE or gap > SCORE_TOLERANCE:
            raise TrainerError(f"the bundle does not match the network; {summary}")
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
