"""A frozen encoder's pooled states as features. A long text is read in windows, and never cut."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from domain_mask.corpus.items import Item, Shape, marked_spans
from rolemask_common.basics.arrays import length_mask, pad
from rolemask_common.modeling.batching import Batching
from rolemask_common.modeling.sentence_encoders import Reading
from rolemask_common.modeling.vocabulary import Vocabulary

FrozenNetwork = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Ids and their mask [texts, length] → states [texts, length, hidden]."""


class _Window(NamedTuple):
    """`members` [parts, tokens] says which tokens count for each mean."""

    number: int
    ids: list[int]
    members: np.ndarray


@dataclass
class Embedder:
    network: FrozenNetwork
    vocabulary: Vocabulary
    longest: int
    """The most tokens that the network takes."""
    reading: Reading
    shape: Shape
    batching: Batching

    def __call__(self, items: Sequence[Item]) -> np.ndarray:
        items = list(map(self.shown, items))
        texts = dict.fromkeys(text for item in items for text in item if text is not None)
        distinct = sorted(texts, key=len, reverse=True)
        found = dict(zip(distinct, self.vectors(distinct), strict=True))
        first = np.stack([found[item.text] for item in items])
        if not self.shape.pairs:
            return first
        second = np.stack([found[item.pair or ""] for item in items])
        return np.hstack([first, second, np.abs(first - second), first * second])

    def shown(self, item: Item) -> Item:
        return Item(self.reading.shown(item.text), item.pair and self.reading.shown(item.pair))

    def scores(self, items: Sequence[Item], weights: np.ndarray) -> np.ndarray:
        return self(items) @ weights

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, parts × hidden]. Each part has length 1, or 0 if it has no token."""
        windows = [w for number, text in enumerate(texts) for w in self._windows(number, text)]
        pooled: list[list[np.ndarray]] = [[] for _ in texts]
        for batch in self.batching(windows, lambda window: len(window.ids)):
            ids = [window.ids for window in batch]
            self.vocabulary.check_ids(map(max, ids))
            states = self.network(
                pad(ids, self.vocabulary.padding), length_mask(list(map(len, ids)))
            )
            for window, own in zip(batch, states, strict=True):
                pooled[window.number].append(self._pooled(own[: len(window.ids)], window.members))
        sums = np.stack([np.sum(own, 0) for own in pooled])
        return (sums / np.linalg.norm(sums, axis=-1, keepdims=True).clip(1e-12)).reshape(
            len(texts), -1
        )

    def _pooled(self, states: np.ndarray, members: np.ndarray) -> np.ndarray:
        """[parts, hidden], each times its number of tokens, so that windows can be summed."""
        sums = members @ states
        if self.reading.pooling != "mean":
            own = states[members[0] > 0]
            sums[0] = len(own) * (own[0] if self.reading.pooling == "cls" else own.max(0))
        return sums

    def _windows(self, number: int, text: str) -> list[_Window]:
        vocabulary, reading = self.vocabulary, self.reading
        text = reading.prefix + (text.lower() if reading.lower_case else text)
        tokens, (first, last) = vocabulary.encode(text), vocabulary.ends
        # The space that ends a prefix may belong to the text's first token.
        prefix_end = len(reading.prefix.rstrip())
        opening = [first, *(token.id for token in tokens if token.span[0] < prefix_end)]
        tokens = tokens[len(opening) - 1 :]
        ids, ends = [t.id for t in tokens], np.array([t.span[1] for t in tokens])
        spans = (marked_spans(text) or [(0, 0)] * 3) if self.shape.markers else []
        members = np.stack([ends >= 0, *((a < ends) & (ends <= b) for a, b in spans)])
        longest = min(reading.window, self.longest)
        size, windows = max(1, longest - len(opening) - 1), []
        for start in range(0, max(len(ids), 1), size):
            own = np.pad(members[:, start : start + size], ((0, 0), (len(opening), 1))).astype(
                np.float32
            )
            # Sentence encoders were trained with the special tokens in their mean.
            own[0, len(opening) if prefix_end and not reading.pools_prefix else 0 :] = 1
            windows.append(_Window(number, [*opening, *ids[start : start + size], last], own))
        return windows
