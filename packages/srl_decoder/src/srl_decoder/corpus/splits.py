"""The 8:1:1 split, and folds."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Literal

from srl_decoder.corpus.records import Record

SplitBy = Literal["sentence", "record"]


def text_hash(text: str, seed: int = 0) -> int:
    return int(hashlib.sha256((f"{seed}\n{text}" if seed else text).encode()).hexdigest(), 16)


def split_records(
    records: list[Record], by: SplitBy, seed: int = 0, folds: Sequence[str] = ()
) -> dict[str, list[Record]]:
    """Each split is in hash order, so its start is a fair sample of it.

    `folds` names the split of each equal part, in place of 8:1:1.
    """
    names = folds or ["train"] * 8 + ["validation", "test"]
    splits: dict[str, list[Record]] = {"train": [], "validation": [], "test": []}
    if by == "sentence":
        for record in sorted(records, key=lambda r: text_hash(r.text, seed)):
            splits[names[text_hash(record.text, seed) % len(names)]].append(record)
        return splits
    # As in the paper. One sentence's records can then stand on both sides.
    order = sorted(records, key=lambda r: text_hash(f"{r.text}\n{r.predicate}", seed))
    if not folds:
        tenth = len(order) // 10
        return {
            "train": order[2 * tenth :],
            "validation": order[tenth : 2 * tenth],
            "test": order[:tenth],
        }
    for record, name in zip(order, cycle(folds)):
        splits[name].append(record)
    return splits


def first_sentences(
    records: list[Record], count: int | None, wanted: Callable[[Record], bool]
) -> list[Record]:
    """All records of the first `count` sentences that are wanted."""
    kept: set[str] = set()
    for text, record in {record.text: record for record in records}.items():
        if len(kept) == count:
            break
        if wanted(record):
            kept.add(text)
    return [record for record in records if record.text in kept]
