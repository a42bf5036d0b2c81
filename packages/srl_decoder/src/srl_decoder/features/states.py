"""The frozen layers' states for each example, computed once for each sentence."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from rolemask_common.basics.arrays import pad, pad_masks
from rolemask_common.modeling.batching import Batching, in_chunks
from srl_decoder.features.examples import Example, usual_mask
from srl_decoder.features.seams import EncoderNetwork
from srl_decoder.features.tokens import Sentence


@dataclass(frozen=True)
class View:
    """A sentence in which only the first `visible` ids are keys, or under a method's own mask."""

    sentence: Sentence
    visible: int
    masked: Example | None = None

    @classmethod
    def of(cls, example: Example) -> "View":
        sentence = example.sentence.full or example.sentence
        rows = len(sentence.row_words)
        if example.visible:
            rows = example.sentence.first_row + example.visible
        visible = sentence.pools[rows - 1][1] if sentence.pools else rows
        return cls(sentence, visible, example if example.masks_frozen_layers else None)

    @classmethod
    def whole(cls, sentence: Sentence) -> "View":
        return cls(sentence, len(sentence.ids))

    @cached_property
    def key(self) -> str:
        key = f"{self.sentence.key}-{self.visible}"
        if self.masked is None:
            return key
        return f"{key}-{hashlib.sha256(self.attends().tobytes()).hexdigest()[:32]}"

    def attends(self) -> np.ndarray:
        """[query, key] over the ids. Those outside the example's window keep the usual mask."""
        assert self.masked
        sentence, causal = self.sentence, self.sentence.causal
        mask = usual_mask(len(sentence.ids), self.visible, causal)
        pools = sentence.pools or list(pairwise(range(len(sentence.ids) + 1)))
        window = pools[self.masked.sentence.first_row :][: len(self.masked)]
        # An encoder's token can belong to two words, and is then the later one's.
        row_of = {token: row for row, pool in enumerate(window) for token in range(*pool)}
        ids, rows = np.array(list(row_of)), np.array(list(row_of.values()))
        own = self.masked.attends(causal)[rows[:, None], rows]
        # The tokens of one row keep their order among themselves.
        mask[ids[:, None], ids] = own & (mask[ids[:, None], ids] | (rows[:, None] != rows))
        return mask

    def __len__(self) -> int:
        return len(self.sentence.row_words)


class _Merged:
    """All views of one sentence in one sequence.

    A causal model gives the visible ids the same states in every view, so they are there once.
    Each view's hidden ids follow: they keep their positions, and attend to its visible ids alone.
    """

    def __init__(self, views: list[View], causal: bool) -> None:
        self.views, ids = views, views[0].sentence.ids
        shared = max(view.visible for view in views)
        self.positions = list(range(shared))
        self.reach = list(range(1, shared + 1)) if causal else [shared] * shared
        self.tails = []
        for view in views:
            self.tails.append(len(self.positions))
            self.positions += range(view.visible, len(ids))
            self.reach += [view.visible] * (len(ids) - view.visible)
        self.ids = [ids[position] for position in self.positions]

    def __len__(self) -> int:
        return len(self.ids)

    def attends(self) -> np.ndarray:
        """[query, key]. A view under a method's own mask is alone in its sequence."""
        if self.views[0].masked:
            return self.views[0].attends()
        return np.arange(len(self)) < np.array(self.reach)[:, None]

    def unpack(self, hidden: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        for view, tail in zip(self.views, self.tails, strict=True):
            sentence = view.sentence
            states = np.concatenate(
                [hidden[: view.visible], hidden[tail:][: len(sentence.ids) - view.visible]]
            )
            if sentence.pools:
                states = np.stack(
                    [states[a] if b - a == 1 else states[a:b].mean(0) for a, b in sentence.pools]
                )
            yield view.key, states


def encode(
    views: Sequence[View], encoder: EncoderNetwork, batching: Batching
) -> dict[str, np.ndarray]:
    """Each view's states [rows, hidden], by its key."""
    sequences = [
        _Merged(part, same[0].sentence.causal)
        for same in by_sentence(views)
        for part in _mergeable(same)
    ]
    found: dict[str, np.ndarray] = {}
    for batch in batching(sequences, len):
        if any(sequence.views[0].masked for sequence in batch):
            reach = pad_masks([sequence.attends() for sequence in batch])
        else:
            reach = pad([sequence.reach for sequence in batch], 1)
        ids, positions = pad([one.ids for one in batch]), pad([one.positions for one in batch])
        hidden = encoder(ids, positions, reach, np.array(list(map(len, batch))))
        for sequence, states in zip(batch, hidden, strict=True):
            found.update(sequence.unpack(states))
    return found


def rows_of(example: Example) -> slice:
    """The example's own, among its view's."""
    return slice(example.sentence.first_row, example.sentence.first_row + len(example))


def word_states(sentence: Sentence, states: np.ndarray) -> np.ndarray:
    """[words, hidden], from those of `View.whole`."""
    return states[sentence.tagged.start : sentence.tagged.stop]


def _mergeable(views: list[View]) -> list[list[View]]:
    """Attention is quadratic in a sequence's length, so very many views are merged apart."""
    usual = (view for view in views if view.masked is None)
    merged = in_chunks(usual, lambda view: len(view.sentence.ids) - view.visible, 512)
    return [*merged, *([view] for view in views if view.masked)]


def by_sentence(views: Iterable[View]) -> list[list[View]]:
    distinct = {view.key: view for view in views}
    ordered = (distinct[key] for key in sorted(distinct))
    return [list(same) for _, same in groupby(ordered, key=lambda view: view.sentence.key)]
