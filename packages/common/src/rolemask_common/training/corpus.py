"""A run's data as it was read, before any model is loaded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from rolemask_common.basics.errors import UserError
from rolemask_common.config.files import read_yaml
from rolemask_common.reporting.run_result import DataSummary
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training.settings import SPLITS, DataSettings


class WithOwnKeys(Protocol):
    @property
    def extra(self) -> Mapping[str, Any]:
        """The keys or columns of the user's own."""


class ChangedDataError(UserError):
    pass


ItemT = TypeVar("ItemT", bound=WithOwnKeys)
SettingsT = TypeVar("SettingsT", bound=DataSettings)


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

    @property
    def pool(self) -> dict[str, list[ItemT]]:
        """All that any seed's splits may hold."""
        return self.splits

    @property
    def extra_hash(self) -> str:
        """That of the user's own keys, which only their plug-ins read."""
        return digest({name: [item.extra for item in part] for name, part in self.pool.items()})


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


def split_of_run(
    folder: RunFolder,
    split: str | None,
    settings_class: Callable[..., SettingsT],
    read: Callable[[SettingsT, Sequence[str], int], Corpus[ItemT]],
) -> list[ItemT]:
    if split is None:
        raise UserError(f"{folder.path} is a run. Name one of its splits with --split")
    return splits_of_run(folder, settings_class, read)[split]


def splits_of_run(
    folder: RunFolder,
    settings_class: Callable[..., SettingsT],
    read: Callable[[SettingsT, Sequence[str], int], Corpus[ItemT]],
) -> dict[str, list[ItemT]]:
    """The splits as a run had them. Only its configuration's `data` is read, so no code runs.

    `read` takes the settings, the splits that are needed, and the run's seed.
    """
    identity = read_stamped(folder.identity, folder.program, ["identity"])["identity"]
    path = folder.path / "config.yaml"
    try:
        # Whatever classes the run learned, it has them now.
        # The run has learned its classes, whatever their names look like.
        learned = {"new_classes": True} if hasattr(settings_class, "new_classes") else {}
        settings = settings_class(**read_yaml(path)["data"] | learned)
    except (KeyError, TypeError) as error:
        raise UserError(f"{path}: its data section cannot be read ({error})") from error
    corpus = read(settings, SPLITS, identity["the seed"])
    if corpus.summary["hash"] != identity["the data's hash"]:
        raise ChangedDataError(f"{folder.path}: its data has changed since the run")
    return corpus.splits
