"""What a whole process costs, start-up included."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from support.product import environment

ROUNDS = 3
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


@dataclass
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float
    log: str


def measure(command: Sequence[str | Path], options: Mapping[str, object] | None = None) -> Usage:
    with tempfile.TemporaryFile("w+") as log:
        before, began, peak_kb = getrusage(RUSAGE_CHILDREN), time.perf_counter(), 0
        process = subprocess.Popen(
            command, env=environment(options) | ONE_THREAD, stdout=subprocess.DEVNULL, stderr=log
        )
        # getrusage's peak would count this Python process, of which the child starts as a copy.
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak_kb = int(
                    Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                )
            time.sleep(min(0.02, (time.perf_counter() - began) / 50))
        wall_s, after = time.perf_counter() - began, getrusage(RUSAGE_CHILDREN)
        log.seek(0)
        cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        usage = Usage(wall_s, cpu_s, peak_kb * 1024 / 1e6, log.read())
    if process.returncode:
        raise RuntimeError(f"{command} failed: {usage.log}")
    return usage


def medians(runs: Mapping[str, Callable[[], Usage]], rounds: int = ROUNDS) -> dict[str, Usage]:
    """Takes turns, so that a slow spell of the machine falls on all alike."""
    turns = [{name: run() for name, run in runs.items()} for _ in range(rounds)]

    def middle(usages: list[Usage]) -> Usage:
        by_cpu = sorted(usages, key=lambda usage: usage.cpu_s)[len(usages) // 2]
        wall_s = statistics.median(usage.wall_s for usage in usages)
        return Usage(wall_s, by_cpu.cpu_s, max(usage.peak_mb for usage in usages), by_cpu.log)

    return {name: middle([turn[name] for turn in turns]) for name in runs}
