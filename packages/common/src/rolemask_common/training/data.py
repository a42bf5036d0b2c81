"""What both data modules share: global batches, and each rank's part of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from rolemask_common.errors import UserError, note
from rolemask_common.modeling.batching import by_token_count
from rolemask_common.modeling.hardware import frozen_dtype
from rolemask_common.seeds import generator
from rolemask_common.storage.files import digest

T = TypeVar("T")

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Place:
    """Where this process stands in a run."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    precision: str = "32-true"
    rank: int = 0
    ranks: int = 1

    @property
    def dtype(self) -> torch.dtype:
        return frozen_dtype(self.precision)


class Data(LightningDataModule):
    """A subclass reads `splits`, and `bind` turns them into `examples` for one network.

    An example's `len` is its number of positions.
    """

    locations: ClassVar[tuple[str, ...]] = ("corpus", *SPLITS, "encoding", "cache", "batch_tokens")
    """Arguments that may change without changing a run, since the data's hash covers them."""

    splits: dict[str, list[Any]]
    examples: dict[str, list[Any]]

    def __init__(
        self,
        corpus: str,
        validation: str | None,
        test: str | None,
        batch_size: int,
        batch_tokens: int | None,
    ) -> None:
        super().__init__()
        self.corpus = corpus
        given = {"validation": validation, "test": test}
        self.files = {name: file for name, file in given.items() if file}
        self._prepared = False
        require_positive("data", batch_size=batch_size, batch_tokens=batch_tokens)
        self.batch_size, self.batch_tokens = batch_size, batch_tokens
        self.seed = 0
        self.notes: list[str] = []
        self.place = Place()

    def read(self, needed: Sequence[str] = SPLITS) -> None:
        """Read and check the files, before any model is loaded."""
        held = self.split_corpus() if set(needed) - set(self.files) else {}
        self.splits = {
            name: self.read_file(self.files[name]) if name in self.files else held[name]
            for name in needed
        }
        for name, items in self.splits.items():
            if not items:
                raise UserError(
                    f"{self.files.get(name, self.corpus)}: too little data to leave any for "
                    f"the {name} split. Add more, or give the splits as files"
                )

    def read_file(self, source: str) -> list[Any]:
        raise NotImplementedError

    def split_corpus(self) -> dict[str, list[Any]]:
        """The training split, and each split that was not given as a file."""
        raise NotImplementedError

    def content(self) -> object:
        """All that was read, as JSON, for the data's hash."""
        raise NotImplementedError

    def title(self) -> str:
        """The data's name and how it was split, for a table's title."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Fill the caches. Every rank calls this, and they share the work."""

    def collate(self, examples: list[Any]) -> Any:
        raise NotImplementedError

    def training_batch(self, epoch: int, index: int) -> Any:
        raise NotImplementedError

    def remark(self, message: str) -> None:
        """Say something about the data now, and again in the report."""
        if message not in self.notes:
            self.notes.append(message)
            note(message)

    def summary(self) -> dict[str, Any]:
        sizes = {name: len(items) for name, items in self.splits.items()}
        return {"title": self.title(), "hash": digest(self.content()), "sizes": sizes}

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.splits["train"]) / self.batch_size)

    @property
    def token_budget(self) -> int:
        return self.batch_tokens or (1024 if self.place.device.type == "cpu" else 8192)

    def global_batch(self, epoch: int, index: int) -> list[Any]:
        """A step's examples, drawn at random whatever the number of devices."""
        examples = self.examples["train"]
        order = generator(self.seed, "order", epoch).permutation(len(examples))
        return [examples[i] for i in order[index * self.batch_size :][: self.batch_size]]

    def share(self, items: Sequence[T], length: Callable[[Any], int] = len) -> list[list[T]]:
        """This rank's part of a global batch, in passes of similar length. It may be empty."""
        mine = sorted(items, key=length)[self.place.rank :: self.place.ranks]
        return by_token_count(mine, length, self.token_budget)

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        trainer = self.trainer
        device, precision = trainer.strategy.root_device, str(trainer.precision)
        self.place = Place(device, precision, trainer.global_rank, trainer.world_size)
        if not self._prepared:
            self.prepare()
            self._prepared = True

    def transfer_batch_to_device(self, batch: Any, device: torch.device, _: int) -> Any:
        """Build the batch only now, so that Lightning never walks through its records.

        Each pass moves when its turn comes, so that a device holds one at a time.
        """
        return batch()

    def train_dataloader(self) -> DataLoader[Any]:
        trainer = self.trainer
        assert trainer is not None
        return _loader(
            self.steps_per_epoch, lambda i: self.training_batch(trainer.current_epoch, i)
        )

    def val_dataloader(self) -> DataLoader[Any]:
        return self._evaluation("validation")

    def test_dataloader(self) -> DataLoader[Any]:
        return self._evaluation("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        return self._evaluation("test")

    def _evaluation(self, split: str) -> DataLoader[Any]:
        """Each step is a list of one batch, or of none where the ranks do not come out even."""
        batches = by_token_count(self.examples[split], len, 2 * self.token_budget)
        mine = batches[self.place.rank :: self.place.ranks]
        steps = math.ceil(len(batches) / self.place.ranks)
        return _loader(steps, lambda i: [self.collate(batch) for batch in mine[i : i + 1]])


def require_positive(section: str, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value > 0:
            raise UserError(f"{section}.{name} must be above 0, not {value}")


def _loader(steps: int, make: Callable[[int], Any]) -> DataLoader[Any]:
    recipes: Any = [partial(make, index) for index in range(steps)]
    return DataLoader(recipes, batch_size=None, collate_fn=lambda recipe: recipe)
