"""The training loop. Each epoch depends only on the seed and the checkpoint before it."""

import copy
import hashlib
import logging
import pickle
import random
import time
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from . import _core
from .loss import batch_loss
from .network import Network
from .recipe import Recipe, TrainerError
from .tuning import describe, evaluate

log = logging.getLogger(__name__)

WARM_UP_SHARE = 0.05
MAX_PRETRAINED_GRADIENT = 1.0


class Run:
    """A network in training, and the checkpoint from which it resumes."""

    def __init__(
        self, recipe: Recipe, network: Network, dev: _core.Corpus, checkpoint: Path
    ) -> None:
        self.training = recipe.training
        self.network = network
        self.dev = dev
        self.checkpoint = checkpoint
        trained = [
            (name, weights) for name, weights in network.named_parameters() if weights.requires_grad
        ]
        self.pretrained = [
            weights for name, weights in trained if name.startswith("pretrained.encoder.")
        ]
        fresh = [weights for name, weights in trained if not name.startswith("pretrained.encoder.")]
        groups = [
            {"params": fresh, "peak": self.training.learning_rate},
            {"params": self.pretrained, "peak": self.training.pretrained_learning_rate},
        ]
        self.optimiser = torch.optim.AdamW(
            groups, weight_decay=self.training.weight_decay, fused=True
        )
        self.epochs_done = 0
        self.best: dict[str, Any] = {"f1": -1.0}
        self.fingerprint = _fingerprint(recipe)
        if checkpoint.exists():
            self._resume()
        elif self.training.start_from:
            self._borrow_weights(self.training.start_from)

    def finish(self, sets: list[_core.TrainingSet]) -> None:
        """Trains the epochs that are left, and leaves the network at its best on dev data."""
        while self.epochs_done < self.training.epochs:
            began = time.monotonic()
            loss = self._train_epoch(sets)
            self.epochs_done += 1
            report = evaluate(self.network.tagger, self.dev, self.network.eval().score)
            if report["overall"]["f1"] >= self.best["f1"]:
                weights = copy.deepcopy(self.network.state_dict())
                self.best = {"f1": report["overall"]["f1"], "weights": weights}
            self._save()
            log.info(
                "epoch %d/%d: loss %.4f, dev %s, %.0f s",
                *(self.epochs_done, self.training.epochs, loss),
                *(describe(report), time.monotonic() - began),
            )
        self.network.load_state_dict(self.best["weights"])

    def _train_epoch(self, sets: list[_core.TrainingSet]) -> float:
        shuffler = random.Random(f"{self.training.seed} {self.epochs_done}")
        torch.manual_seed(shuffler.getrandbits(63))
        batches = [
            (examples, batch) for examples in sets for batch in self._batches(examples, shuffler)
        ]
        shuffler.shuffle(batches)
        self.network.train()
        total = 0.0
        label = f"epoch {self.epochs_done + 1}"
        for step, (examples, indices) in enumerate(tqdm(batches, label, leave=False, disable=None)):
            done = (self.epochs_done + (step + 0.5) / len(batches)) / self.training.epochs
            for group in self.optimiser.param_groups:
                group["lr"] = group["peak"] * min(done / WARM_UP_SHARE, 1 - done)
            self.optimiser.zero_grad()
            loss = batch_loss(self.network, examples.batch(indices), self.training)
            torch.autograd.backward(loss)
            if self.pretrained:
                torch.nn.utils.clip_grad_norm_(self.pretrained, MAX_PRETRAINED_GRADIENT)
            self.optimiser.step()
            total += loss.item()
        return total / max(len(batches), 1)

    def _batches(self, examples: _core.TrainingSet, shuffler: random.Random) -> list[list[int]]:
        sizes = examples.sizes()
        order = shuffler.sample(range(len(sizes)), len(sizes))
        groups = _core.group([sizes[index] for index in order], self.training.batch_padded_words)
        return [[order[place] for place in group] for group in groups]

    def _save(self) -> None:
        state = {
            "fingerprint": self.fingerprint,
            "epochs_done": self.epochs_done,
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "best": self.best,
        }
        partial = self.checkpoint.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(self.checkpoint)

    def _borrow_weights(self, checkpoint: Path) -> None:
        try:
            weights = torch.load(checkpoint, map_location="cpu")["best"]["weights"]
            self.network.load_state_dict(weights)
        except (RuntimeError, KeyError, pickle.UnpicklingError):
            raise TrainerError(
                f"{checkpoint} is not the checkpoint of a run with the same [model] and labels"
            ) from None

    def _resume(self) -> None:
        state = torch.load(self.checkpoint, map_location="cpu")
        if state["fingerprint"] != self.fingerprint:
            raise TrainerError(
                f"{self.checkpoint} comes from another recipe or other data; "
                "pass --restart to discard it, or --output to train elsewhere"
            )
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.epochs_done, self.best = state["epochs_done"], state["best"]
        log.info("resuming after epoch %d", self.epochs_done)


def _fingerprint(recipe: Recipe) -> str:
    # One checkpoint can be exported at each precision.
    exclude = {"model": {"pretrained_precision"}}
    settings = recipe.model_dump_json(include={"model", "training"}, exclude=exclude)
    digest = hashlib.sha256(settings.encode())
    paths = [recipe.data.train, recipe.data.dev]
    if recipe.distillation:
        digest.update(str(recipe.distillation.gold_repeats).encode())
        paths += [*recipe.distillation.teachers, *recipe.distillation.text_files()]
    for path in paths:
        for file in sorted(filter(Path.is_file, [path, *path.glob("*")])):
            digest.update(file.read_bytes())
    return digest.hexdigest()
