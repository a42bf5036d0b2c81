"""Some consecutive sentences, as the network that finds omitted arguments reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rolemask_common.basics.arrays import length_mask, pad, pad_states
from srl_decoder.corpus.records import NOUN, REFERENTS
from srl_decoder.features.tokens import morphology_codes
from srl_decoder.japanese.chains import MARKS
from srl_decoder.japanese.event_nouns import linked_nouns
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.reading import Reading

NONE, UNKNOWN = "none", "unknown"
OUTSIDE = (NONE, UNKNOWN, *REFERENTS)
"""The answers that come before the nouns: no such argument, one that the text never names, …"""
FLAGS = ("opens a sentence", "predicate", "negated", *MARKS, NOUN)
"""What a resolver is told of a word. It keeps the names that it was trained with."""
DISTANCES, LAYOUTS = 31, 30

_NEW_SENTENCES = EARLIER_SENTENCES = 4


@dataclass(frozen=True)
class Said:
    """A sentence, with its words' frozen `states` [words, hidden] and its events' predicates."""

    reading: Reading
    states: np.ndarray
    predicates: Sequence[Inflection]
    earlier_line: int | None = None
    """The line of its text, if that is an earlier turn of a conversation."""

    @cached_property
    def nouns(self) -> list[int]:
        """The words that a clause may leave unsaid."""
        auxiliary = {index for one in self.predicates for index in range(one.main + 1, one.end)}
        words = enumerate(self.reading.analysis.words)
        return [index for index, word in words if word.has("MENTION") and index not in auxiliary]

    @cached_property
    def extents(self) -> list[tuple[int, int]]:
        """Each predicate's main word, and its last auxiliary."""
        return [(predicate.main, predicate.end - 1) for predicate in self.predicates]

    def flags(self, names: Sequence[str]) -> np.ndarray:
        flags = np.zeros((len(self.states), len(names)), np.float32)
        flags[0, names.index("opens a sentence")] = 1
        for predicate, extent in zip(self.predicates, self.extents, strict=True):
            raised = {*predicate.marks, "negated" * (predicate.denial is not None)}
            if NOUN not in raised:
                raised.add("predicate")
            flags[list(extent)] += [name in raised for name in names]
        return flags.clip(0, 1)


class Inputs(NamedTuple):
    """What a `ResolverNetwork` takes, for B passages of W words and C nouns, and N predicates."""

    states: np.ndarray
    """[B, W, H]"""
    codes: np.ndarray
    """[B, W, 3]"""
    flags: np.ndarray
    """[B, W, FLAGS]"""
    real: np.ndarray
    """[B, W]"""
    nouns: np.ndarray
    """[B, C]: each noun's word."""
    predicates: np.ndarray
    """[N, 3]: each one's passage, main word and last word."""
    distance: np.ndarray
    """[N, C]: below DISTANCES."""
    layout: np.ndarray
    """[N, C]: the sentences and predicates between the two, below LAYOUTS. -1 rules a noun out."""


@dataclass(frozen=True)
class Passage:
    """The predicates of the sentences from `first_new` on are asked about."""

    sentences: Sequence[Said]
    first_new: int = 0

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(one.states) for one in self.sentences), initial=0))

    @cached_property
    def nouns(self) -> list[tuple[int, int]]:
        """Each one's sentence, and its word there."""
        return [(n, word) for n, one in enumerate(self.sentences) for word in one.nouns]

    @cached_property
    def asked(self) -> list[tuple[int, int]]:
        """Each predicate's sentence, and its number there."""
        new = list(enumerate(self.sentences))[self.first_new :]
        return [(n, number) for n, one in new for number in range(len(one.predicates))]

    @cached_property
    def codes(self) -> list[int]:
        words = (word for one in self.sentences for word in one.reading.analysis.words)
        return [code for word in words for code in morphology_codes(word)]

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """In the passage's words: the nouns [C], and the predicates' extents [N, 2]."""
        starts, sentences = self._starts, self.sentences
        nouns = np.array([starts[n] + word for n, word in self.nouns], np.int64)
        return nouns, np.array([np.add(starts[n], sentences[n].extents[k]) for n, k in self.asked])

    @cached_property
    def pairs(self) -> np.ndarray:
        """[2, N, C]: `distance` and `layout`."""
        nouns, extents = self.places
        main, last = extents.T[..., None]
        half, offset = DISTANCES // 2, nouns - main
        distance = half + np.sign(offset) * np.ceil(2 * np.log2(abs(offset) + 1)).clip(0, half)
        every = [
            start + event.main
            for start, one in zip(self._starts, self.sentences, strict=False)
            for event in one.predicates
            if NOUN not in event.marks
        ]
        between = abs(np.searchsorted(every, nouns) - np.searchsorted(every, main)).clip(0, 5)
        back = np.array([[n] for n, _ in self.asked]) - np.array([n for n, _ in self.nouns], int)
        layout = 6 * np.where(offset > 0, 4, back.clip(0, 3)) + between
        first = np.array(
            [[self._starts[n] + self.sentences[n].predicates[k].first] for n, k in self.asked]
        )
        possible = (back >= 0) & ((nouns < first) | (nouns > last))
        for row, (n, number) in enumerate(self.asked):
            if NOUN in (event := self.sentences[n].predicates[number]).marks:
                linked = linked_nouns(self.sentences[n].reading.analysis.words, event.first)
                possible[row] = [at == n and word in linked for at, word in self.nouns]
        return np.stack([distance, np.where(possible, layout, -1)]).astype(np.int64)


def windows(sentences: Sequence[Said]) -> Iterator[tuple[int, Passage]]:
    """A text in passages, each after the number of its first sentence. None is read thrice."""
    earlier = sum(sentence.earlier_line is not None for sentence in sentences)
    for new in range(earlier, len(sentences), _NEW_SENTENCES):
        first = max(0, new - EARLIER_SENTENCES)
        passage = Passage(sentences[first : new + _NEW_SENTENCES], new - first)
        if passage.asked:
            yield first, passage


def inputs_of(passages: Sequence[Passage], flags: Sequence[str] = FLAGS) -> Inputs:
    real = length_mask(list(map(len, passages)))
    # One more noun, which is ruled out, keeps the arrays from being empty.
    nouns = pad([[*passage.places[0], 0] for passage in passages])
    distance, layout = np.concatenate(
        [
            np.pad(
                p.pairs, [(0, 0), (0, 0), (0, nouns.shape[1] - len(p.nouns))], constant_values=-1
            )
            for p in passages
        ],
        1,
    )
    return Inputs(
        pad_states([np.concatenate([one.states for one in p.sentences]) for p in passages]),
        pad([passage.codes for passage in passages]).reshape(*real.shape, -1),
        pad_states([np.concatenate([one.flags(flags) for one in p.sentences]) for p in passages]),
        real,
        nouns,
        np.array([(n, *extent) for n, p in enumerate(passages) for extent in p.places[1]]),
        distance.clip(0),
        layout,
    )
