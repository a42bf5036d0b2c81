"""What `train` knows of its rows. It is no part of the model, since a hash confirms a guess."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from domain_mask.linear.familiarity import text_hashes
from domain_mask.linear.pool import Pool
from rolemask_common.storage.files import atomic_write
from rolemask_common.storage.tensor_files import load_tensors, save_tensors

_FILE = "candidates/rows.safetensors"
_MOST_HELD_OUT = 1000


@dataclass(frozen=True)
class RowRecord:
    """`gold` and `logits` [rows, labels] are for the rows whose texts' hashes are `held_out`."""

    bias: np.ndarray
    """The model's, which shows whose record this is."""
    learned: np.ndarray
    """A hash of each labelled text, so that `suggest` asks for none of them again."""
    held_out: np.ndarray
    gold: np.ndarray
    logits: np.ndarray

    @classmethod
    def of(cls, bias: np.ndarray, pool: Pool, rows: np.ndarray, logits: np.ndarray) -> Self:
        """`logits` are the blend's held-out ones, for `rows`."""
        hashes, sample = text_hashes(pool.items), np.argsort(pool.groups[rows])[:_MOST_HELD_OUT]
        rows, logits = rows[sample], logits[sample].astype(np.float32)
        return cls(bias.astype(np.float32), hashes, hashes[rows], pool.gold[rows], logits)

    def save(self, train_folder: Path) -> None:
        with atomic_write(train_folder / _FILE) as scratch:
            save_tensors(scratch, vars(self))

    @classmethod
    def beside(cls, model: Path, bias: np.ndarray) -> Self | None:
        """None for a model that has left `train`'s folder."""
        if not (file := model.absolute().parent / _FILE).is_file():
            return None
        record = cls(**load_tensors(file, "numpy")[0])
        return record if np.array_equal(record.bias, bias) else None
