"""The binary under test, and sentences to give it."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release" / "hyperspan"
NESTED = "Two NF-kappaB binding sites lie upstream of the promoter in human T cells."
SENTENCES = [
    NESTED,
    "The human IL-2 receptor alpha gene is silent in resting T cells.",
    "We measured GATA-1 mRNA in K562 cells and in CD34+ progenitors.",
    "Nothing else changed.",
    "TNF-alpha and IL-4 did not alter binding of c-Jun to the AP-1 site in Jurkat cells.",
    "Monocytes from 12 donors were kept for two days, washed, and then counted again.",
]


def program(name):
    """Skips a test that needs a missing program, or fails it in CI."""
    folders = [str(ROOT / "target/tools/bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {name}")
    return found


def environment(options=None):
    """Options such as `{"kafka.group": "g"}` as variables, without the caller's own settings."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HYPERSPAN__") or name == "HYPERSPAN__RUNTIME__LIBRARY"
    }
    for key, value in (options or {}).items():
        name = "__".join(key.split(".", 2)).replace(".", "_").upper()
        kept[f"HYPERSPAN__{name}"] = str(value)
    return kept


def hyperspan(*arguments, stdin=b"", options=None, cwd=ROOT / "tests", succeeds=True):
    result = subprocess.run(
        [BINARY, *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        env=environment(options),
        cwd=cwd,
        capture_output=True,
        timeout=300,
    )
    result.stderr = result.stderr.decode()
    assert result.returncode == (0 if succeeds else 1), result.stderr
    return result


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def annotate(records, *arguments, **keywords):
    result = hyperspan("annotate", *arguments, stdin=as_lines(records), **keywords)
    return [json.loads(line) for line in result.stdout.splitlines()]


def mentions(output):
    return output["annotation"]["mentions"]


def mixed_texts(count, seed=0):
    """Texts of many lengths, no two alike."""
    rng = random.Random(seed)
    words = " ".join(SENTENCES).split()
    starts = (rng.randrange(len(words) - 30) for _ in range(count))
    return [
        " ".join([*words[start : start + rng.randint(1, 30)], f"p{number}"])
        for number, start in enumerate(starts)
    ]


def wait_for(condition, what, seconds=120):
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause := min(pause * 1.2, 0.5))
    return value
