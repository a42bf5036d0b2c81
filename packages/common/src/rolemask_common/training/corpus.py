"""A run's data as it was read, before any model is loaded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from rolemask_common.errors import UserError
from rolemask_common.reporting.run_result import DataSummary
from rolemask_common.storage.files import digest
from rolemask_common.training.settings import DataSettings

ItemT = TypeVar("ItemT")


@dataclass(frozen=True)
class Corpus(ABC, Generic[ItemT]):
    splits: dict[str, list[ItemT]]
    title: str
    """The data's name and how it was split, for a table's title."""
    notes: list[str]

    @abstractmethod
    def as_json(self, item: ItemT) -> object:
        """All of an item that the data's hash has to cover."""

    @cached_property
    def summary(self) -> DataSummary:
        content = {name: list(map(self.as_json, part)) for name, part in self.splits.items()}
        sizes = {name: len(part) for name, part in self.splits.items()}
        return {"title": self.title, "hash": digest(content), "sizes": sizes}


def read_splits(
    settings: DataSettings,
    needed: Sequence[str],
    read_file: Callable[[str], list[ItemT]],
    split_source: Callable[[], dict[str, list[ItemT]]],
) -> dict[str, list[ItemT]]:
    """Each needed split, from its own file or else from `split_source`."""
    files = settings.files
    held = split_source() if set(needed) - set(files) else {}
    splits = {name: read_file(files[name]) if name in files else held[name] for name in needed}
    for name, items in splits.items():
        if not items:
            raise UserError(
                f"{files.get(name, settings.source)}: too little data to leave any for "
                f"the {name} split. Add more, or give the splits as files"
            )
    return splits
