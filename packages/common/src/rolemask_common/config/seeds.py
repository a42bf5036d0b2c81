"""Seed lists, and random streams named by what they are for.

No stream has a state to save: each is a function of the seed and a key, such as the step. That
is why a resumed run, or one on more devices, draws the same batches and masks.
"""

import re

import numpy as np

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import digest

MAX_SEEDS = 1000


def parse_seeds(text: str) -> list[int]:
    """`0`, `0-9` or `0,2,5-7`: a list, never a count."""
    seeds: list[int] = []
    for part in re.split(r"[,\s]+", re.sub(r"\s*-\s*", "-", text.strip("[] "))):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise UserError(f"seeds {text!r}: give a list or a range, such as 0, 0,1,2 or 0-9")
        seeds += range(int(match[1]), int(match[2] or match[1]) + 1)[: MAX_SEEDS + 1]
    if len(seeds) > MAX_SEEDS:
        raise UserError(f"seeds {text!r}: more than {MAX_SEEDS} seeds")
    return sorted(set(seeds))


def format_seeds(seeds: list[int]) -> str:
    if len(seeds) == 1:
        return f"seed {seeds[0]}"
    if seeds == list(range(seeds[0], seeds[-1] + 1)):
        return f"seeds {seeds[0]}–{seeds[-1]}"
    return "seeds " + ", ".join(map(str, seeds))


def derive(*key: int | str) -> int:
    return int(digest(key)[:15], 16)


def generator(*key: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(*key))


def draw(size: int, start: int, count: int, *key: int | str) -> list[int]:
    """`count` indices from position `start` of an endless row of shuffles of range(size)."""
    first, last = start // size, (start + count - 1) // size
    orders = [generator(*key, turn).permutation(size) for turn in range(first, last + 1)]
    return np.concatenate(orders)[start % size :][:count].tolist()
