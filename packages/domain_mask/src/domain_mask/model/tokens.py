"""Texts as token ids, with each token's word and characters."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.families import ENCODERS
from rolemask_common.modeling.pretrained import Pretrained, resolve
from rolemask_common.modeling.segmenter import segmenter
from rolemask_common.modeling.vocabulary import Token, Vocabulary
from rolemask_common.storage.files import digest
from rolemask_common.storage.tables import given_texts

_WITHOUT_SPACES = re.compile("[\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]")


def find_model(name: str, revision: str | None = None) -> Pretrained:
    return require_family(resolve(name, revision))


def require_family(model: Pretrained) -> Pretrained:
    return model.require(ENCODERS, "The families that work here are")


@dataclass(frozen=True)
class Tokens:
    """One text. `ids` has a special token at each end; `words` and `offsets` cover those between.

    `cut` counts the tokens that the length limit took off. An unlabelled text has no `label`.
    """

    text: str
    ids: tuple[int, ...]
    words: tuple[int, ...]
    offsets: tuple[tuple[int, int], ...]
    cut: int = 0
    label: str | None = None
    extra: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)
    """A labelled row's other columns."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def key(self) -> str:
        return digest([self.ids, self.words])


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary, max_length: int | None = None) -> None:
        if max_length is not None and max_length < 3:
            raise UserError(
                f"a length limit of {max_length} leaves no room between the special tokens"
            )
        self.vocabulary = vocabulary
        self.max_length = min(max_length or vocabulary.max_tokens, vocabulary.max_tokens)

    def __call__(self, text: str) -> Tokens:
        return self._first(text, self.max_length - 2)

    def whole(self, text: str) -> Tokens:
        """All of a text, however long it is."""
        return self._first(text, None)

    def _first(self, text: str, limit: int | None) -> Tokens:
        tokens = self.vocabulary.encode(text)
        kept = tokens[:limit]
        offsets = tuple(span for _, _, span in kept)
        words = tuple(word for _, word, _ in kept)
        if _WITHOUT_SPACES.search(text):
            # Only as far as the tokens reach, since the text may be far longer.
            ends = [word.end for word in segmenter()(text[: offsets[-1][1] + 100])] if kept else []
            words = tuple(bisect_right(ends, start) for start, _ in offsets)
        return Tokens(text, self._ids(kept), words, offsets, len(tokens) - len(kept))

    def split(self, whole: Tokens) -> list[Tokens]:
        """Windows of equal length that fit. Each has the whole `text`, and words from 0."""
        first, *ids, last = whole.ids
        count = max(1, math.ceil(len(ids) / (self.max_length - 2)))
        bounds = pairwise(len(ids) * number // count for number in range(count + 1))
        return [
            Tokens(
                whole.text,
                (first, *ids[part], last),
                _from_zero(whole.words[part]),
                whole.offsets[part],
            )
            for part in (slice(*pair) for pair in bounds)
        ]

    def all_of(self, texts: Sequence[str]) -> list[Tokens]:
        """Every token of these texts, in windows that can be masked."""
        return [window for text in texts for window in self.split(self.whole(text))]

    def windows(self, text: str) -> list[Tokens]:
        """They are for classifying alone, which needs no words."""
        tokens = self.vocabulary.encode(text)
        return self.split(Tokens(text, self._ids(tokens), (), tuple(one.span for one in tokens)))

    def _ids(self, tokens: list[Token]) -> tuple[int, ...]:
        first, last = self.vocabulary.ends
        ids = first, *(token.id for token in tokens), last
        self.vocabulary.check_ids(ids)
        return ids

    def each(self, texts: Sequence[str]) -> list[Tokens]:
        return [self(text) for text in given_texts(texts)]

    def pieces(self, tokens: Tokens) -> list[str]:
        """The tokens between the special ones, as the vocabulary spells them."""
        return list(map(self.vocabulary.piece, tokens.ids[1:-1]))


def _from_zero(words: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(word - words[0] for word in words)
