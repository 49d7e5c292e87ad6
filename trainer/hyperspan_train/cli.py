"""`hyperspan-train`: train, export, and check the bundle against the served path."""

import argparse
import logging
import sys
from pathlib import Path

import torch

from . import _core
from .export import write_bundle
from .recipe import Recipe, TrainerError
from .served import check_served, find_binary
from .train import Run, describe, evaluate, report_unreachable, tune_start_bias

log = logging.getLogger(__name__)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hyperspan-train",
        description="Trains a model and exports it as a bundle. Run it again to resume.",
    )
    parser.add_argument("recipe", type=Path, help="a TOML file that names the data and settings")
    parser.add_argument(
        "--output", type=Path, help="where the checkpoint and the bundle go (default: runs/NAME)"
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument("--threads", type=int, help="CPU threads (default: one for each core)")
    parser.add_argument("--restart", action="store_true", help="discard an earlier checkpoint")
    parser.add_argument("--hyperspan", default="hyperspan", help="the binary that checks the bundle")
    return parser.parse_args()


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise TrainerError(f"cannot train on {name}: {error}") from None
    return device


def train(arguments: argparse.Namespace) -> None:
    recipe = Recipe.load(arguments.recipe)
    binary = find_binary(arguments.hyperspan)
    device = choose_device(arguments.device)
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    # The optimiser's averages for rare rows decay into subnormal numbers, which are very slow.
    torch.set_flush_denormal(True)
    try:
        corpus = _core.Corpus(recipe.data.train, recipe.data.format)
        dev = _core.Corpus(recipe.data.dev, recipe.data.format)
        run = Run(recipe, corpus, dev, device)
    except ValueError as error:
        raise TrainerError(str(error)) from None
    report_unreachable("train", corpus, run.network)
    report_unreachable("dev", dev, run.network)

    output: Path = arguments.output or Path("runs", recipe.name)
    output.mkdir(parents=True, exist_ok=True)
    checkpoint, bundle = output / "checkpoint.pt", output / "bundle"
    if arguments.restart:
        checkpoint.unlink(missing_ok=True)
    log.info("training on %s", device)
    network = run.finish(checkpoint).cpu()

    network.embedding.quantise()
    tune_start_bias(network, dev)
    report = evaluate(network, dev)
    log.info("as exported, with a start bias of %.2f: dev %s", network.start_bias, describe(report))
    write_bundle(network, recipe.name, report, bundle)
    check_served(binary, bundle, network, dev.texts())
    log.info("the bundle is in %s", bundle)


def main() -> None:
    arguments = parse_arguments()
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    try:
        train(arguments)
    except (TrainerError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; run the same command to resume from the last whole epoch")
