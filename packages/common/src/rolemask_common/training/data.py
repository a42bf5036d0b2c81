"""What both data modules share: each step's examples, and this rank's micro-batches of them."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler

from rolemask_common.config.seeds import generator
from rolemask_common.modeling.collate import Batch
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.training import lightning_internals
from rolemask_common.training.schedule import Timetable
from rolemask_common.training.settings import DataSettings

ExampleT = TypeVar("ExampleT", bound=Sized)
SizedT = TypeVar("SizedT", bound=Sized)
BatchT = TypeVar("BatchT", bound=Batch)
KeyT = TypeVar("KeyT")


@dataclass(frozen=True)
class Context:
    """What a run settles before it builds its data module and its LightningModule."""

    seed: int
    runtime: Runtime
    timetable: Timetable


@dataclass
class MicroBatches(Generic[BatchT]):
    """This rank's part of a batch, which may be empty. Iterating gives it on the device."""

    parts: Sequence[BatchT]
    count: int
    """What the loss is divided by: the examples or targets in the batch, over all ranks."""
    tokens: int = 0
    """The batch's real tokens, over all ranks."""
    move: Callable[[BatchT], BatchT] | None = None

    def __iter__(self) -> Iterator[BatchT]:
        # Each part moves when its turn comes, so that a device holds one at a time.
        return map(self.move, self.parts) if self.move else iter(self.parts)


class StepBatches(Generic[BatchT]):
    """One step's batches, by name. It is no dataclass, so that Lightning never walks through it."""

    def __init__(self, named: Mapping[str, MicroBatches[BatchT]]) -> None:
        self.named = named

    def pin_memory(self) -> Self:
        for batches in self.named.values():
            batches.parts = [part.pin_memory() for part in batches.parts]
        return self


class Position(NamedTuple):
    """Where a training step is in the run. Each counts from 0."""

    stage: int
    epoch: int
    in_epoch: int


class Data(LightningDataModule, ABC, Generic[ExampleT, BatchT]):
    """Batches of finished examples. An example's `len` is its number of positions."""

    def __init__(
        self, examples: Mapping[str, list[ExampleT]], settings: DataSettings, context: Context
    ) -> None:
        super().__init__()
        self.examples, self.batch_size, self.context = examples, settings.batch_size, context
        self.batch_tokens = settings.batch_tokens or context.runtime.batch_tokens
        self.on_gpu = context.runtime.device.type == "cuda"
        workers = int(self.on_gpu) if settings.workers is None else settings.workers
        # A worker inherits the caches by forking.
        self.workers = workers if _can_fork(context.runtime) else 0

    @abstractmethod
    def collate(self, examples: Sequence[ExampleT]) -> BatchT: ...

    @abstractmethod
    def training_batches(self, position: Position) -> Mapping[str, MicroBatches[BatchT]]:
        """A step's batches. They depend on the seed and the position alone."""

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples["train"]) / self.batch_size)

    def global_batch(self, epoch: int, index: int) -> list[ExampleT]:
        """A step's examples, drawn at random whatever the number of devices."""
        examples = self.examples["train"]
        order = generator(self.context.seed, "order", epoch).permutation(len(examples))
        return [examples[i] for i in order[index * self.batch_size :][: self.batch_size]]

    def for_this_rank(self, items: Sequence[SizedT], whole: bool = False) -> list[list[SizedT]]:
        """This rank's micro-batches of a global batch. A `whole` one is rank 0's, in its order."""
        runtime = self.context.runtime
        if whole:
            return [list(items)] if items and runtime.rank == 0 else []
        mine = sorted(items, key=len)[runtime.rank :: runtime.ranks]
        return runtime.micro_batches(mine, len, self.batch_tokens)

    def micro_batches(
        self, examples: Sequence[ExampleT], whole: bool = False
    ) -> MicroBatches[BatchT]:
        parts = list(map(self.collate, self.for_this_rank(examples, whole)))
        return MicroBatches(parts, len(examples), sum(map(len, examples)))

    def to_device(self, batch: BatchT) -> BatchT:
        return batch.to(self.context.runtime.device)

    def transfer_batch_to_device(
        self, batch: StepBatches[BatchT], device: torch.device, dataloader_idx: int
    ) -> StepBatches[BatchT]:
        for batches in batch.named.values():
            batches.move = self.to_device
        return batch

    def train_dataloader(self) -> DataLoader[StepBatches[BatchT]]:
        # A resumed run starts its loader before Lightning tells the sampler the epoch.
        start = lightning_internals.next_step(self.trainer) if self.trainer else (0, 0)
        positions = _Positions(self.context, self.steps_per_epoch, start)
        return self._loader(self.training_batches, positions)

    def val_dataloader(self) -> DataLoader[StepBatches[BatchT]]:
        return self._evaluation("validation")

    def test_dataloader(self) -> DataLoader[StepBatches[BatchT]]:
        return self._evaluation("test")

    def predict_dataloader(self) -> DataLoader[StepBatches[BatchT]]:
        return self._evaluation("test")

    def _evaluation(self, split: str) -> DataLoader[StepBatches[BatchT]]:
        """Each step has one micro-batch, or none where the ranks do not come out even."""
        runtime = self.context.runtime
        groups = runtime.micro_batches(self.examples[split], len, 2 * self.batch_tokens)
        mine = groups[runtime.rank :: runtime.ranks]

        def build(index: int) -> dict[str, MicroBatches[BatchT]]:
            parts = list(map(self.collate, mine[index : index + 1]))
            return {split: MicroBatches(parts, len(self.examples[split]))}

        return self._loader(build, range(math.ceil(len(groups) / runtime.ranks)))

    def _loader(
        self,
        build: Callable[[KeyT], Mapping[str, MicroBatches[BatchT]]],
        keys: Sampler[KeyT] | Sequence[KeyT],
    ) -> DataLoader[StepBatches[BatchT]]:
        return DataLoader(
            _Steps(build),
            batch_size=None,
            sampler=keys,
            num_workers=self.workers,
            multiprocessing_context="fork" if self.workers else None,
            persistent_workers=self.workers > 0,
            pin_memory=self.on_gpu,
        )


def _can_fork(runtime: Runtime) -> bool:
    """Before Python 3.11.10, a child hangs if it is forked just as a native thread enters Python.

    That is CPython's gh-112275, and the threads that connect ranks do so after an exchange.
    """
    return sys.platform == "linux" and (runtime.ranks == 1 or sys.version_info >= (3, 11, 10))


class _Steps(Dataset[StepBatches[BatchT]], Generic[KeyT, BatchT]):
    def __init__(self, build: Callable[[KeyT], Mapping[str, MicroBatches[BatchT]]]) -> None:
        self.build = build

    def __getitem__(self, index: KeyT) -> StepBatches[BatchT]:
        return StepBatches(self.build(index))


class _Positions(Sampler[Position]):
    def __init__(self, context: Context, steps: int, start: tuple[int, int]) -> None:
        """`start` is the first epoch, and the first step in it."""
        self.timetable, self.steps = context.timetable, steps
        self.start, self.epoch = start, start[0]

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Position]:
        stage = self.timetable.stage_at(self.epoch)
        first = self.start[1] if self.epoch == self.start[0] else 0
        return iter([Position(stage, self.epoch, index) for index in range(first, self.steps)])
