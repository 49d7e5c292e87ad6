"""The training loop. Each epoch depends only on the seed and the checkpoint before it."""

import copy
import hashlib
import json
import logging
import random
import time
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from . import _core
from .loss import batch_loss
from .model import Network
from .recipe import Recipe, TrainerError

log = logging.getLogger(__name__)

EVALUATION_PADDED_WORDS = 4096
START_BIASES = (0.0, 0.25, -0.25, 0.5, -0.5, 0.75, 1.0, -1.0, 1.25, 1.5, 2.0, -2.0)
WARM_UP_SHARE = 0.05


def evaluate(network: Network, corpus: _core.Corpus) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(
        corpus.evaluate(network.settings(), EVALUATION_PADDED_WORDS, network.score)
    )
    return report


def describe(report: dict[str, Any]) -> str:
    return "P {precision:.2f} R {recall:.2f} F1 {f1:.2f}".format(**report["overall"])


def report_unreachable(name: str, corpus: _core.Corpus, network: Network) -> None:
    reasons = _core.TrainingSet(corpus, network.settings()).unreachable_lines()
    total = sum(map(len, reasons.values()))
    log.info("%s: the model cannot reach %d of %d mentions", name, total, corpus.mention_count())
    for reason, lines in reasons.items():
        log.info("  %d %s (first in the record on line %d)", len(lines), reason, lines[0])


def tune_start_bias(network: Network, dev: _core.Corpus) -> None:
    """Balances precision and recall on dev data."""

    def f1(bias: float) -> float:
        network.start_bias = bias
        return float(evaluate(network, dev)["overall"]["f1"])

    network.start_bias = max(START_BIASES, key=f1)


class Run:
    """A network in training, and the checkpoint from which it resumes."""

    def __init__(
        self, recipe: Recipe, train: _core.Corpus, dev: _core.Corpus, device: torch.device
    ) -> None:
        if not train.labels():
            raise TrainerError(f"{recipe.data.train} holds no mentions to learn from")
        self.training = recipe.training
        self.dev = dev
        torch.manual_seed(recipe.training.seed)
        self.network = Network(recipe.model, recipe.training, sorted(train.labels())).to(device)
        self.examples = _core.TrainingSet(train, self.network.settings())
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=recipe.training.weight_decay, fused=True
        )
        self.epochs_done = 0
        self.best: dict[str, Any] = {"f1": -1.0}
        self.fingerprint = _fingerprint(recipe)

    def finish(self, checkpoint: Path) -> Network:
        """Trains the epochs that are left, and returns the network at its best on dev data."""
        if checkpoint.exists():
            self._resume(checkpoint)
        while self.epochs_done < self.training.epochs:
            began = time.monotonic()
            loss = self._train_epoch()
            self.epochs_done += 1
            report = evaluate(self.network, self.dev)
            if report["overall"]["f1"] >= self.best["f1"]:
                weights = copy.deepcopy(self.network.state_dict())
                self.best = {"f1": report["overall"]["f1"], "weights": weights}
            self._save(checkpoint)
            log.info(
                "epoch %d/%d: loss %.4f, dev %s, %.0f s",
                *(self.epochs_done, self.training.epochs, loss),
                *(describe(report), time.monotonic() - began),
            )
        self.network.load_state_dict(self.best["weights"])
        return self.network

    def _train_epoch(self) -> float:
        shuffler = random.Random(f"{self.training.seed} {self.epochs_done}")
        torch.manual_seed(shuffler.getrandbits(63))
        batches = self._batches(shuffler)
        self.network.train()
        total = 0.0
        label = f"epoch {self.epochs_done + 1}"
        for step, indices in enumerate(tqdm(batches, label, leave=False, disable=None)):
            done = (self.epochs_done + (step + 0.5) / len(batches)) / self.training.epochs
            for group in self.optimiser.param_groups:
                group["lr"] = self.training.learning_rate * min(done / WARM_UP_SHARE, 1 - done)
            self.optimiser.zero_grad()
            loss = batch_loss(self.network, self.examples.batch(indices), self.training)
            torch.autograd.backward(loss)
            self.optimiser.step()
            total += loss.item()
        return total / max(len(batches), 1)

    def _batches(self, shuffler: random.Random) -> list[list[int]]:
        lengths = self.examples.lengths()
        order = shuffler.sample(range(len(lengths)), len(lengths))
        groups = _core.group([lengths[index] for index in order], self.training.batch_padded_words)
        shuffler.shuffle(groups)
        batches = [[order[place] for place in group] for group in groups]
        # Batch normalisation needs more than one word.
        return [batch for batch in batches if len(batch) > 1 or lengths[batch[0]] > 1]

    def _save(self, checkpoint: Path) -> None:
        state = {
            "fingerprint": self.fingerprint,
            "epochs_done": self.epochs_done,
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "best": self.best,
        }
        partial = checkpoint.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(checkpoint)

    def _resume(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, map_location="cpu")
        if state["fingerprint"] != self.fingerprint:
            raise TrainerError(
                f"{checkpoint} comes from another recipe or other data; "
                "pass --restart to discard it, or --output to train elsewhere"
            )
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.epochs_done, self.best = state["epochs_done"], state["best"]
        log.info("resuming after epoch %d", self.epochs_done)


def _fingerprint(recipe: Recipe) -> str:
    digest = hashlib.sha256(recipe.model_dump_json(include={"model", "training"}).encode())
    for path in (recipe.data.train, recipe.data.dev):
        for file in sorted(filter(Path.is_file, [path, *path.glob("*")])):
            digest.update(file.read_bytes())
    return digest.hexdigest()
