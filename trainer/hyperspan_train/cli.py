"""`hyperspan-train`: train, export, and check the bundle against the served path."""

import argparse
import logging
import sys
from pathlib import Path

import torch

from . import _core
from .bundle import write_bundle
from .graph import Graph, export_graph
from .network import Network
from .recipe import Recipe, TrainerError
from .served import check_served, find_binary
from .teachers import taught_examples
from .train import Run
from .tuning import describe, evaluate, tune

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
    parser.add_argument(
        "--hyperspan", default="hyperspan", help="the binary that checks the bundle"
    )
    return parser.parse_args()


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise TrainerError(f"cannot train on {name}: {error}") from None
    return device


def report_unreachable(name: str, corpus: _core.Corpus, examples: _core.TrainingSet) -> None:
    reasons = examples.unreachable_lines()
    total = sum(map(len, reasons.values()))
    log.info("%s: the model cannot reach %d of %d mentions", name, total, corpus.mention_count())
    for reason, lines in reasons.items():
        log.info("  %d %s (first in the record on line %d)", len(lines), reason, lines[0])


def train(recipe: Recipe, dev: _core.Corpus, device: torch.device, checkpoint: Path) -> Network:
    corpus = _core.Corpus(recipe.data.train, recipe.data.format)
    if not corpus.labels():
        raise TrainerError(f"{recipe.data.train} holds no mentions to learn from")
    torch.manual_seed(recipe.training.seed)
    network = Network(recipe.model, recipe.training, sorted(corpus.labels())).to(device)
    sets = [_core.TrainingSet(corpus, network.tagger)]
    report_unreachable("train", corpus, sets[0])
    report_unreachable("dev", dev, _core.TrainingSet(dev, network.tagger))
    training = Run(recipe, network, dev, checkpoint)
    if recipe.distillation:
        threads = torch.get_num_threads()
        taught = taught_examples(
            recipe.distillation, network.tagger, [corpus, dev], checkpoint.parent, threads
        )
        sets = [*sets * recipe.distillation.gold_repeats, taught]
    log.info("training on %s", device)
    training.finish(sets)
    return network


def export(recipe: Recipe, network: Network, dev: _core.Corpus, bundle: Path) -> None:
    network.freeze()
    tune(network, dev)
    graph = export_graph(network, recipe.model.precision == "int8")
    exported = Graph(graph, torch.get_num_threads()).score
    report = evaluate(network.tagger, dev, exported)
    log.info(
        "as exported: dev %s, calibration error %.3f", describe(report), report["calibration_error"]
    )
    write_bundle(network, graph, exported, recipe.name, report, bundle)


def run(arguments: argparse.Namespace) -> None:
    recipe = Recipe.load(arguments.recipe)
    binary = find_binary(arguments.hyperspan)
    device = choose_device(arguments.device)
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    # The optimiser's averages for rare rows decay into subnormal numbers, which are very slow.
    torch.set_flush_denormal(True)
    dev = _core.Corpus(recipe.data.dev, recipe.data.format)
    output: Path = arguments.output or Path("runs", recipe.name)
    output.mkdir(parents=True, exist_ok=True)
    checkpoint, bundle = output / "checkpoint.pt", output / "bundle"
    if arguments.restart:
        checkpoint.unlink(missing_ok=True)
    network = train(recipe, dev, device, checkpoint)
    export(recipe, network, dev, bundle)
    check_served(binary, bundle, network, dev.texts(), recipe.model.precision)
    log.info("the bundle is in %s", bundle)


def main() -> None:
    arguments = parse_arguments()
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    try:
        run(arguments)
    except (TrainerError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; run the same command to resume from the last whole epoch")
