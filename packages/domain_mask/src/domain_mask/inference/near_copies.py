"""Texts that say the same but for a number, a name or a date, as a form letter's copies do."""

import re
from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.tfidf import words_of

_SHARED_WORDS = 0.7


def originals(items: Sequence[Item], most: int) -> list[int]:
    """The places of the first `most` items that are no near copy of an earlier one of those."""
    shape, places = Shape.of(items), list[int]()
    sizes = np.zeros(min(most, len(items)))
    holders: dict[str, array[int]] = defaultdict(lambda: array("i"))
    for place, item in enumerate(items):
        words = {"0" if re.search(r"\d", word) else word for word in words_of(item.joined, shape)}
        holding = np.frombuffer(b"".join(holders[word] for word in words), np.intc)
        shared = np.bincount(holding, minlength=len(places))
        if (2 * shared >= _SHARED_WORDS * (sizes[: len(places)] + len(words))).any():
            continue
        for word in words:
            holders[word].append(len(places))
        sizes[len(places)] = len(words)
        places.append(place)
        if len(places) == most:
            break
    return places
