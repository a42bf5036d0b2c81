"""What the `model` and `data` sections of both programs' configurations have in common."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from rolemask_common.basics.errors import UserError, require_not_negative, require_positive

SPLITS = ("train", "validation", "test")

MAX_FOLDS = 100
_MAX_WORKERS = 32


class ModelSettings:
    """A subclass is a frozen dataclass, whose fields and docstring are the section's options."""

    backbone: str
    revision: str | None
    weight_decay: float
    warmup: float
    clip: float
    patience: int | None
    compile: bool

    def __post_init__(self) -> None:
        # An infinite limit turns clipping off.
        require_positive("model", clip=min(self.clip, 1), patience=self.patience)
        require_not_negative("model", weight_decay=self.weight_decay)
        if not 0 <= self.warmup < 1:
            raise UserError(
                f"model.warmup is a share of the steps, from 0 to below 1: {self.warmup}"
            )

    @property
    def paths(self) -> dict[str, str]:
        """Its other options that may name a folder, as they are from anywhere."""
        return {}


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """A subclass adds its own options, and says what a corpus may be.

    Args:
        train: A training file, in place of the corpus.
        validation: A validation file. Without one, a tenth of the data is held out.
        test: A test file. Without one, a tenth of the data is held out.
        encoding: The files' encoding, or FILE=NAME, or several with commas.
        split_seed: Decides the split. It is not the run's seed, so that all runs share a split.
        max_train: Use this many sentences or texts for training.
        max_eval: Use this many of the corpus's for validation, and for the test.
        batch_size: Labelled examples in a step, over all devices.
        batch_tokens: Most tokens in one micro-batch. It bounds memory; the step stays the same.
        cache: Keep what is frozen on disk: layers' output, and token scores.
        packing: Put several texts in each row of a few fixed shapes. By default, on a GPU.
        workers: Processes that build batches ahead. By default 1 on a GPU, and 0 on a CPU.
        folds: For cross-validation, cut all the data into this many parts.
        fold: The part that is tested, from 0. The next one is for validation.
    """

    incidental: ClassVar[tuple[str, ...]] = (
        *SPLITS,
        "corpus",
        "encoding",
        "cache",
        "batch_tokens",
        "packing",
        "workers",
    )
    """Options that may change without making another run. The data's hash covers the files."""

    names: ClassVar[Collection[str]]
    """The corpora that go by a name, and not by a file's."""

    corpus: str
    train: str | None = None
    validation: str | None = None
    test: str | None = None
    encoding: str = "utf-8"
    split_seed: int = 0
    max_train: int | None = None
    max_eval: int | None = None
    batch_size: int = 32
    batch_tokens: int | None = None
    cache: bool = True
    packing: bool | None = None
    workers: int | None = None
    folds: int | None = None
    fold: int = 0

    def __post_init__(self) -> None:
        self._check_folds()
        names = ("batch_size", "batch_tokens", "max_train", "max_eval")
        require_positive("data", **{name: getattr(self, name) for name in names})
        if self.workers is not None and not 0 <= self.workers <= _MAX_WORKERS:
            raise UserError(f"data.workers must be from 0 to {_MAX_WORKERS}, not {self.workers}")

    def _check_folds(self) -> None:
        if self.folds is not None and not 3 <= self.folds <= MAX_FOLDS:
            raise UserError(f"data.folds must be from 3 to {MAX_FOLDS}, not {self.folds}")
        if not 0 <= self.fold < (self.folds or 1):
            raise UserError(f"data.fold counts from 0 to below data.folds, and is {self.fold}")
        if self.folds and self.files:
            raise UserError("data.folds makes its own splits: leave out data.validation and test")

    def fold_names(self) -> list[str]:
        """The split that each fold goes to. The one after the test's is for validation."""
        names = ["train"] * (self.folds or 0)
        if names:
            names[self.fold], names[(self.fold + 1) % len(names)] = "test", "validation"
        return names

    @property
    def source(self) -> str:
        """Where the training split comes from, and every split that has no file of its own."""
        return self.train or self.corpus

    @property
    def files(self) -> dict[str, str]:
        given = {"validation": self.validation, "test": self.test}
        return {name: file for name, file in given.items() if file}

    @property
    def inputs(self) -> list[str]:
        """All that may name a file."""
        return [self.source, *self.files.values()]

    def whole_path(self, source: str) -> str:
        return source if source in self.names or source == "-" else os.path.abspath(source)

    def limit(self, split: str) -> int | None:
        return self.max_train if split == "train" else self.max_eval
