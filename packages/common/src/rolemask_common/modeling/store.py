"""Tensors computed once and kept memory-mapped in the cache."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Protocol, TypeVar

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from torch import Tensor

from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.progress import human_size, progress
from rolemask_common.modeling.deadline import check_time
from rolemask_common.storage.cache import cache_root
from rolemask_common.storage.files import atomic_write, digest, write_json
from rolemask_common.storage.tensor_files import is_intact, map_tensors, save_tensors

FORMAT_VERSION = 1


class Item(Protocol):
    @property
    def key(self) -> str:
        """A digest of all that the item's tensor depends on, besides the store's identity."""

    def __len__(self) -> int:
        """The rows of its tensor."""


ItemT = TypeVar("ItemT", bound=Item)


class Store:
    """A mapping from keys to tensors, in shards that are each written whole.

    `identity` names everything that all entries depend on, such as the model and the precision.
    """

    def __init__(self, kind: str, identity: Mapping[str, object]) -> None:
        self.identity = {**identity, "format_version": FORMAT_VERSION}
        self.folder = cache_root() / kind / digest(self.identity)
        self._opened: set[Path] = set()
        self._unchecked: dict[Path, tuple[dict[str, Tensor], dict[str, str]]] = {}
        self._entries: dict[str, tuple[Tensor, int, int]] = {}
        self._refresh()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> Tensor:
        values, start, end = self._entries[key]
        return values[start:end]

    def fill(
        self,
        chunks: Sequence[Sequence[ItemT]],
        compute: Callable[[list[ItemT]], Iterable[Tensor]],
        title: str,
        row_bytes: int,
        cost: Callable[[ItemT], float] = len,
    ) -> None:
        """Compute what is missing, a shard per chunk, so that an interruption loses one chunk.

        Processes that fill the same chunks share the work: each takes those that nobody holds,
        then waits for the rest. Ranks thus need no barrier, and none waits long for another.
        """
        self._check(item for chunk in chunks for item in chunk)
        pending = [(chunk, missing) for chunk in chunks if (missing := self._missing(chunk))]
        if not pending:
            return
        write_json(self.folder / "about.json", self.identity)
        items = [item for _, missing in pending for item in missing]
        self._announce(title, row_bytes * sum(map(len, items)))
        held, done = [], 0.0
        with progress(title, sum(map(cost, items))) as bar:
            for chunk, missing in pending:
                try:
                    self._fill_chunk(chunk, compute, 0, lambda item: bar.update(cost(item)))
                except Timeout:
                    held.append(chunk)
                # Other processes' chunks count too, or the time left would be far too long.
                done += sum(map(cost, missing))
                bar.update(done - bar.n)
            for chunk in held:
                self._fill_chunk(chunk, compute, -1, lambda _: None)

    def _fill_chunk(
        self,
        chunk: Sequence[ItemT],
        compute: Callable[[list[ItemT]], Iterable[Tensor]],
        timeout: float,
        computed: Callable[[ItemT], object],
    ) -> None:
        name = digest([item.key for item in chunk])
        with FileLock(self.folder / f"{name}.lock", timeout=timeout):
            self._refresh()
            self._check(chunk)
            if todo := self._missing(chunk):
                values = {}
                for item, value in zip(todo, compute(todo), strict=True):
                    values[item.key] = value.cpu()
                    computed(item)
                    check_time()
                self._write(values)

    def _missing(self, chunk: Sequence[ItemT]) -> list[ItemT]:
        return [item for item in chunk if item.key not in self]

    def _announce(self, title: str, size: int) -> None:
        free = shutil.disk_usage(self.folder).free
        needs = f"{title} will take {human_size(size)} in {self.folder}"
        if size > free:
            raise UserError(
                f"{needs}, where {human_size(free)} is free. Move the cache with ROLEMASK_CACHE, "
                "or make room with the cache command"
            )
        note(needs)

    def _write(self, values: dict[str, Tensor]) -> None:
        bounds = torch.tensor([0, *accumulate(map(len, values.values()))])
        path = self.folder / f"{uuid.uuid4().hex}.safetensors"
        with atomic_write(path) as scratch:
            tensors = {"values": torch.cat(list(values.values())), "bounds": bounds}
            save_tensors(scratch, tensors, keys=" ".join(values))
        self._open(path)
        del self._unchecked[path]

    def _refresh(self) -> None:
        for path in sorted(set(self.folder.glob("*.safetensors")) - self._opened):
            try:
                self._open(path)
            except (SafetensorError, FileNotFoundError, KeyError, ValueError):
                _discard(path)

    def _open(self, path: Path) -> None:
        tensors, metadata = map_tensors(path)
        pairs = zip(metadata["keys"].split(), pairwise(tensors["bounds"].tolist()), strict=True)
        self._entries |= {key: (tensors["values"], start, end) for key, (start, end) in pairs}
        self._unchecked[path] = tensors, metadata
        self._opened.add(path)

    def _check(self, items: Iterable[Item]) -> None:
        """A shard is read through for its checksum when one of its entries is first needed."""
        if not self._unchecked:
            return
        needed = {id(self._entries[item.key][0]) for item in items if item.key in self}
        for path, (tensors, metadata) in list(self._unchecked.items()):
            values = tensors["values"]
            if id(values) in needed:
                del self._unchecked[path]
                if not is_intact(tensors, metadata):
                    self._entries = {k: e for k, e in self._entries.items() if e[0] is not values}
                    _discard(path)


def _discard(path: Path) -> None:
    note(f"{path} is damaged; what it held will be computed again")
    path.unlink(missing_ok=True)
