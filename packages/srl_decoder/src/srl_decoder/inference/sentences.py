"""A text as the sentences that the model reads, and its records as the user gets them."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rolemask_common.errors import UserError, note
from rolemask_common.words import Segmenter, Word
from srl_decoder.corpus.records import Record, Span, make_record
from srl_decoder.features.tokens import MAX_CHARACTERS, Sentence, Tokenizer, TooLongError
from srl_decoder.japanese.analysis import analyse
from srl_decoder.japanese.events import Predicate
from srl_decoder.japanese.gaps import close_gaps
from srl_decoder.japanese.inflection import Inflections
from srl_decoder.japanese.normalise import Normalised, normalise
from srl_decoder.japanese.phrases import phrase
from srl_decoder.japanese.predicates import final_noun
from srl_decoder.japanese.sentences import clause_boundary, split_sentences

Offsets = Sequence[Span | tuple[int, int]]


class Request(NamedTuple):
    """`origin` names the text in messages. With no `predicates`, they are found."""

    text: str
    origin: str
    line: int
    predicates: Offsets | None = None
    extra: Mapping[str, object] = {}


@dataclass(frozen=True)
class RawSentence:
    """`words` are those of the normalised `copy`."""

    request: Request
    copy: Normalised
    words: list[Word]

    @cached_property
    def inflections(self) -> Inflections:
        return Inflections(self.copy.text, self.words)

    def record(self, predicate: Span, kind: str | None = None) -> Record:
        return Record(
            self.copy.text,
            predicate,
            kind=kind,
            origin=self.request.origin,
            extra=self.request.extra,
            **self.inflections(predicate)._asdict(),
        )

    def in_text(self, record: Record, predicate: Predicate) -> Record:
        """A labelled record of this sentence, with offsets into the text as it was given."""
        text, copy, arguments = self.request.text, self.copy, []
        for argument in record.arguments:
            found, own = phrase(copy.text, self.words, argument), copy.back(argument)
            head, characters = copy.back(found.head), text[own.start : own.end]
            arguments.append(replace(own, text=characters, head=head, particle=found.particle))
        return replace(
            record,
            text=text,
            predicate=predicate.given[1] if predicate.given else copy.back(predicate.span),
            arguments=tuple(arguments),
            line=self.request.line,
            sentence=copy.back(Span(0, len(copy.text))),
        )


def read_sentences(request: Request, segment: Segmenter) -> Iterator[RawSentence]:
    whole = close_gaps(normalise(request.text), segment)
    for span in split_sentences(whole.text, segment):
        copy = whole.only(range(span.start, span.end))
        words = analyse(copy.text, segment(copy.text)).words
        if request.predicates is None and (noun := final_noun(words)):
            copy = copy.with_unsaid("だ", Span(noun.start, noun.end))
            words = analyse(copy.text, segment(copy.text)).words
        if words:
            yield RawSentence(request, copy, words)


def tokenised(sentence: RawSentence, tokenizer: Tokenizer) -> list[tuple[RawSentence, Sentence]]:
    """The sentence with its tokens or, if it is past the model's limit, its parts with theirs."""
    parts = list(_fitting(sentence, tokenizer))
    if len(parts) > 1:
        note(
            f"{sentence.request.origin}: a sentence of over {tokenizer.limit:,} tokens is read "
            f"in {len(parts):,} parts"
        )
    return parts


def _fitting(whole: RawSentence, tokenizer: Tokenizer) -> Iterator[tuple[RawSentence, Sentence]]:
    text = whole.copy.text
    if len(text) <= MAX_CHARACTERS:
        with suppress(TooLongError):
            yield whole, tokenizer(text, whole.request.origin, whole.words)
            return
    cut = clause_boundary(text, whole.words)
    for copy in map(whole.copy.only, (range(cut), range(cut, len(text)))):
        if words := analyse(copy.text, tokenizer.segment(copy.text)).words:
            yield from _fitting(RawSentence(whole.request, copy, words), tokenizer)


def given_predicates(request: Request, sentences: Sequence[RawSentence]) -> list[list[Predicate]]:
    """For each sentence, the user's own predicates that start in it."""
    placed: list[list[Predicate]] = [[] for _ in sentences]
    for number, offsets in enumerate(request.predicates or []):
        given = Span(*offsets) if isinstance(offsets, Sequence) else offsets
        make_record(request.text, given, [], request.origin)
        if not sentences:
            raise UserError(f"{request.origin}: the text has no words")
        at = bisect_right(sentences[:-1], given.start, key=lambda one: one.copy.ends[-1])
        span = sentences[at].copy.forth(given)
        placed[at].append(Predicate(span, None, (span,), given=(number, given)))
    return placed
