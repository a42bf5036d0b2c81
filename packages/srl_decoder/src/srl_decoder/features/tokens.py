"""Sentences as token ids, and as the rows of hidden states that the trained layers see."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.segmenter import Segmenter, Word, compose, segmenter
from rolemask_common.modeling.vocabulary import Vocabulary
from rolemask_common.storage.files import digest
from srl_decoder.corpus.records import Span
from srl_decoder.features.plan import Plan

MAX_CHARACTERS = 10_000
MAX_TOKENS = 2048
SPECIAL = -1


class TooLongError(UserError):
    pass


@dataclass(frozen=True)
class Sentence:
    """A row is one id or, with `pools`, the mean over a range of ids."""

    words: tuple[tuple[int, int], ...]
    ids: tuple[int, ...]
    pools: tuple[tuple[int, int], ...] | None
    row_words: tuple[int, ...]
    """Each row's word, or SPECIAL."""
    tagged: range
    """The rows that get tags."""
    analyses: tuple[Word, ...] = ()
    """What UniDic says of each word."""
    full: "Sentence | None" = None
    """The sentence that this one is a window on, which starts at its row `first_row`."""
    first_row: int = 0
    causal: bool = True
    """Whether it is for a decoder."""

    @cached_property
    def tagged_words(self) -> tuple[int, ...]:
        return self.row_words[self.tagged.start : self.tagged.stop]

    def word_at(self, offset: int) -> int:
        """The word that holds a character or, from white space, the next word."""
        index = bisect_right(self.words, offset, key=lambda word: word[1])
        return min(index, len(self.words) - 1)

    def window(self, first: int, last: int) -> "Sentence":
        """The rows of these words alone. Words keep their numbers."""
        words = self.tagged_words
        if first <= words[0] and words[-1] <= last:
            return self
        rows = self.tagged[bisect_left(words, first) : bisect_right(words, last)]
        kept = self.row_words[rows.start : rows.stop]
        return replace(
            self, row_words=kept, tagged=range(len(kept)), full=self, first_row=rows.start
        )

    def reaches(self, span: Span) -> bool:
        """Whether all of a span's words get tags."""
        first, last = self.tagged_words[0], self.tagged_words[-1]
        return (first == 0 or self.words[first - 1][1] <= span.start) and (
            last + 1 == len(self.words) or span.end <= self.words[last + 1][0]
        )

    @cached_property
    def key(self) -> str:
        return digest([self.ids, self.pools])


class Tokenizer:
    def __init__(
        self, vocabulary: Vocabulary, dictionary: str, plan: Plan, prefixed_words: bool = False
    ) -> None:
        self.vocabulary, self.plan, self.segment = vocabulary, plan, segmenter(dictionary)
        self._bare = vocabulary if plan.encoder or prefixed_words else vocabulary.without_prefix()
        self.limit = min(MAX_TOKENS, vocabulary.max_tokens)
        self._word_ids = lru_cache(100_000)(self._encode_word)
        self._given = vocabulary, dictionary, plan, prefixed_words

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._given

    def __call__(self, text: str, origin: str, known: Sequence[Word] = ()) -> Sentence:
        """`known` has the text's words, if it has been split already."""
        analyses = tuple(known) or split_words(self.segment, text, origin)
        words = tuple((word.start, word.end) for word in analyses)
        sentence = (
            self._at_once(text, words) if self.plan.encoder else self._word_by_word(text, words)
        )
        if (length := max(len(sentence.ids), len(sentence.row_words))) > self.limit:
            raise TooLongError(
                f"{origin}: a sentence of {length:,} tokens; the limit is {self.limit:,}"
            )
        self.vocabulary.check_ids(sentence.ids)
        return replace(sentence, analyses=analyses, causal=not self.plan.encoder)

    def _encode_word(self, word: str, opens_text: bool) -> list[int]:
        tokens = (self.vocabulary if opens_text else self._bare).encode(word)
        # A word that the tokenizer normalises to nothing still needs a row for its tag.
        return [token.id for token in tokens] or [self.vocabulary.unknown]

    def _word_by_word(self, text: str, words: tuple[tuple[int, int], ...]) -> Sentence:
        """Byte-level tokens can straddle two words, so a decoder gets each word on its own."""
        copies = 2 if self.plan.repeat else 1
        spelt = [compose(text[start:end]) for start, end in words]
        own, opening = [self._word_ids(word, False) for word in spelt], [*self.vocabulary.opening]
        if (first := self._word_ids(spelt[0], True))[1:] == own[0]:
            # A prefix that is a token of its own is no part of the first word.
            opening = [*opening, first[0]]
        else:
            own[0] = first
        units = [(SPECIAL, [token]) for token in opening] + list(enumerate(own)) * copies
        ids = tuple(token for _, tokens in units for token in tokens)
        if self.plan.words:
            pools = tuple(pairwise([0, *accumulate(len(tokens) for _, tokens in units)]))
            row_words = tuple(word for word, _ in units)
        else:
            pools, row_words = None, tuple(word for word, tokens in units for _ in tokens)
        count = (len(row_words) - len(opening)) // copies
        return Sentence(words, ids, pools, row_words, range(len(row_words) - count, len(row_words)))

    def _at_once(self, text: str, words: tuple[tuple[int, int], ...]) -> Sentence:
        """An encoder gets the sentence as it was pretrained; a word is the tokens that touch it."""
        tokens, ends = self.vocabulary.encode(text), self.vocabulary.ends
        ids = (ends[0], *(token.id for token in tokens), ends[1])
        offsets = [(0, 0), *(token.span for token in tokens)]
        pools, first, closing = [(0, 1)], 1, len(ids) - 1
        for start, end in words:
            while first < closing and offsets[first][1] <= start:
                first += 1
            last = first + 1
            while last < closing and offsets[last][0] < end:
                last += 1
            pools.append((first, last))
        pools.append((closing, closing + 1))
        row_words = (SPECIAL, *range(len(words)), SPECIAL)
        return Sentence(words, ids, tuple(pools), row_words, range(1, len(words) + 1))


def split_words(segment: Segmenter, text: str, origin: str) -> tuple[Word, ...]:
    if len(text) > MAX_CHARACTERS:
        raise UserError(
            f"{origin}: a sentence of {len(text):,} characters; the limit is {MAX_CHARACTERS:,}"
        )
    if not (words := tuple(segment(text))):
        raise UserError(f"{origin}: the text has no words")
    return words


def morphology_codes(word: Word) -> tuple[int, ...]:
    """Hashes of a word's class, inflection and lemma, so that no vocabulary has to be stored."""
    return _codes(word.pos, word.subpos, word.detail, word.form, word.lemma)


@lru_cache(100_000)
def _codes(pos: str, subpos: str, detail: str, form: str, lemma: str) -> tuple[int, ...]:
    keys = (f"class {pos} {subpos} {detail}", f"form {form}", f"lemma {pos} {lemma}")
    return tuple(zlib.crc32(key.encode()) for key in keys)
