"""Records ready for the tagger, one at a time and padded together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rolemask_common.basics.arrays import length_mask, pad, pad_masks
from rolemask_common.basics.errors import UserError
from srl_decoder.corpus.records import Record
from srl_decoder.features.plan import Plan
from srl_decoder.features.tokens import SPECIAL, Sentence, morphology_codes

NO_FRAME = -100


@dataclass(frozen=True)
class Example:
    index: int
    record: Record
    sentence: Sentence
    predicate_word: int
    visible: int | None = None
    """How many rows, from the start, may be attended to. None is all of them."""
    tags: Sequence[int] = ()
    frame: int = NO_FRAME
    attention: "Callable[[Example, np.ndarray], np.ndarray] | None" = None
    """A method's own, which `attends` asks."""
    masks_frozen_layers: bool = False

    def __len__(self) -> int:
        return len(self.sentence.row_words)

    @cached_property
    def predicate(self) -> range:
        """The predicate's first word, among the tagged rows."""
        words = self.sentence.tagged_words
        first = words.index(self.predicate_word)
        return range(first, first + words.count(self.predicate_word))

    @property
    def words(self) -> np.ndarray:
        """[rows]: the number of each row's word, and -1 for a start or end token."""
        return np.array(self.sentence.row_words)

    def attends(self, causal: bool) -> np.ndarray:
        """[query, key] over the rows, under a method's own mask."""
        assert self.attention
        allowed = usual_mask(len(self), self.visible or len(self), causal)
        own = np.asarray(self.attention(self, allowed))
        if (own.shape, own.dtype) != (allowed.shape, bool):
            raise UserError("a method's attention must give booleans in the shape of `allowed`")
        return own


def usual_mask(length: int, visible: int, causal: bool) -> np.ndarray:
    """[query, key], where only the first `visible` are keys."""
    keys = np.tile(np.arange(length) < visible, (length, 1))
    return np.tril(keys) if causal else keys


@dataclass(frozen=True)
class ExampleMaker:
    plan: Plan
    restrict: Callable[[Example], Example] | None = None
    """Gives an example what its method says of attention."""

    def __call__(self, index: int, record: Record, sentence: Sentence) -> Example:
        assert record.predicate
        word = sentence.word_at(record.predicate.start)
        if window := self.plan.window:
            sentence = sentence.window(word - window[0], word + window[1])
        example = Example(index, record, sentence, word)
        return self.restrict(example) if self.restrict else example


@dataclass(frozen=True)
class Rows:
    """All that the tagger reads of some examples, besides their states. `Batch` describes each."""

    keys: np.ndarray
    special: np.ndarray
    distance: np.ndarray
    tagged: np.ndarray
    mask: np.ndarray
    inside: np.ndarray
    predicate_first: np.ndarray
    predicate_last: np.ndarray
    codes: np.ndarray | None
    attends: np.ndarray | None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def of(cls, examples: Sequence[Example], plan: Plan) -> Self:
        sentences = [example.sentence for example in examples]
        row_words = pad([sentence.row_words for sentence in sentences], SPECIAL)
        tagged = pad([sentence.tagged for sentence in sentences])
        mask = length_mask([len(sentence.tagged) for sentence in sentences])
        words = np.take_along_axis(row_words, tagged, 1)
        inside = mask & (words == np.roll(words, 1, 1))
        inside[:, 0] = False
        causal = not plan.bidirectional
        return cls(
            keys=np.arange(row_words.shape[1]) < [[e.visible or len(e)] for e in examples],
            special=row_words == SPECIAL,
            distance=row_words - [[example.predicate_word] for example in examples],
            tagged=tagged,
            mask=mask,
            inside=inside,
            predicate_first=np.array([example.predicate[0] for example in examples]),
            predicate_last=np.array([example.predicate[-1] for example in examples]),
            codes=_codes(sentences).reshape(*mask.shape, -1) if plan.morphology else None,
            attends=pad_masks([e.attends(causal) for e in examples])
            if examples[0].attention
            else None,
        )


def _codes(sentences: Sequence[Sentence]) -> np.ndarray:
    return pad(
        [[c for w in s.tagged_words for c in morphology_codes(s.analyses[w])] for s in sentences]
    )
