"""The recipe file: everything that decides what a run produces."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
)


class TrainerError(Exception):
    """A problem that the user can fix, shown without a traceback."""


def _locate(path: Path, info: ValidationInfo) -> Path:
    expanded = os.path.expandvars(path.expanduser())
    if "$" in expanded:
        raise ValueError(f"{expanded} names an environment variable that is not set")
    return Path(info.context or ".", expanded).resolve()


RecipePath = Annotated[Path, pydantic.AfterValidator(_locate)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Template = Literal["exact", "lower", "stem", "shape"] | dict[Literal["prefix", "suffix"], int]


class Section(pydantic.BaseModel, frozen=True):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                [nearest] = difflib.get_close_matches(key, cls.model_fields, n=1, cutoff=0)
                raise ValueError(f"unknown key `{key}`; the nearest known one is `{nearest}`")
        return values


class Data(Section, frozen=True):
    train: RecipePath
    dev: RecipePath
    format: Literal["jsonl", "conll", "brat", "paper"] | None = None


class Model(Section, frozen=True):
    max_mention_words: PositiveInt | Literal["none"] = 16
    window_words: PositiveInt = 512
    context_words: PositiveInt = 24
    templates: tuple[Template, ...] = (
        "exact",
        "lower",
        "stem",
        "shape",
        {"prefix": 2},
        {"prefix": 4},
        {"suffix": 2},
        {"suffix": 4},
    )
    table_rows: PositiveInt = 65536
    word_size: PositiveInt = 64
    character_lstm_size: NonNegativeInt = 0
    pretrained: str | None = None
    pretrained_layers: PositiveInt | None = None
    pretrained_size: PositiveInt = 256
    pretrained_precision: Literal["int8", "fp16", "fp32"] = "int8"
    lstm_size: NonNegativeInt = 64
    spans: Literal["sum", "lstm"] = "sum"
    span_size: PositiveInt = 32
    decoder: Literal["hypergraph", "independent"] = "hypergraph"
    gate_threshold: Rate = 0.03

    @pydantic.field_validator("pretrained")
    @classmethod
    def _locate_folder(cls, name: str | None, info: ValidationInfo) -> str | None:
        folder = name and _locate(Path(name), info)
        return str(folder) if folder and folder.is_dir() else name

    @property
    def is_linear(self) -> bool:
        return self.lstm_size == 0

    @property
    def precision(self) -> str:
        return self.pretrained_precision if self.pretrained else "fp32"

    @property
    def mention_limit(self) -> int | None:
        return None if self.max_mention_words == "none" else self.max_mention_words


class Training(Section, frozen=True):
    seed: int = 1
    start_from: RecipePath | None = None
    epochs: PositiveInt = 20
    batch_padded_words: PositiveInt = 1000
    learning_rate: PositiveFloat = 0.01
    pretrained_learning_rate: PositiveFloat = 5e-5
    bfloat16: bool = False
    weight_decay: NonNegativeFloat = 0.05
    feature_dropout: Rate = 0.3
    word_dropout: Rate = 0.3
    input_dropout: Rate = 0.3
    dropout: Rate = 0.15
    false_start_margin: NonNegativeFloat = 0.0
    missed_start_margin: NonNegativeFloat = 0.0


class Distillation(Section, frozen=True):
    teachers: Annotated[tuple[RecipePath, ...], Field(min_length=1)]
    text: Annotated[tuple[RecipePath, ...], Field(min_length=1)]
    gold_repeats: NonNegativeInt = 1

    def text_files(self) -> list[Path]:
        """A name may hold `*`."""
        matches = (sorted(path.parent.glob(path.name)) or [path] for path in self.text)
        return [file for files in matches for file in files]


class Recipe(Section, frozen=True):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
    data: Data
    model: Model = Model()
    training: Training = Training()
    distillation: Distillation | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        """Paths in the file are relative to it, and may name environment variables."""
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            return cls.model_validate(values, context=path.parent)
        except pydantic.ValidationError as error:
            raise TrainerError(f"{path}: " + "; ".join(map(_explain, error.errors()))) from None
        except UnicodeDecodeError:
            raise TrainerError(f"{path} is not UTF-8; save it as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise TrainerError(f"{path}: {error}") from None


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    message: str = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
