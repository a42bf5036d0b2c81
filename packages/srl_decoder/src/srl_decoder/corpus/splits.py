"""The 8:1:1 split."""

import hashlib
from collections.abc import Callable
from typing import Literal

from srl_decoder.corpus.records import Record

SplitBy = Literal["sentence", "record"]


def text_hash(text: str) -> int:
    return int(hashlib.sha256(text.encode()).hexdigest(), 16)


def split_records(records: list[Record], by: SplitBy) -> dict[str, list[Record]]:
    """Each split is in hash order, so its start is a fair sample of it. No run's seed is used."""
    if by == "record":
        # As in the paper. One sentence's records can then stand on both sides.
        order = sorted(records, key=lambda r: text_hash(f"{r.text}\n{r.predicate}"))
        tenth = len(order) // 10
        return {
            "train": order[2 * tenth :],
            "validation": order[tenth : 2 * tenth],
            "test": order[:tenth],
        }
    names = ["train"] * 8 + ["validation", "test"]
    splits: dict[str, list[Record]] = {name: [] for name in names}
    for record in sorted(records, key=lambda r: text_hash(r.text)):
        splits[names[text_hash(record.text) % 10]].append(record)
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
