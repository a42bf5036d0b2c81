"""A text as the sentences that the model reads, and its records as the user gets them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rolemask_common.errors import UserError
from rolemask_common.words import Segmenter, Word
from srl_decoder.corpus.records import Record, Span, make_record
from srl_decoder.features.tokens import check_length
from srl_decoder.text.grammar import inflection, phrase
from srl_decoder.text.normalise import Normalised, SpanT, normalise
from srl_decoder.text.sentences import split_sentences

Offsets = Sequence[Span | tuple[int, int]]


class Request(NamedTuple):
    """`origin` names the text in messages. With no `predicates`, they are found."""

    text: str
    origin: str
    line: int
    predicates: Offsets | None = None
    extra: Mapping[str, object] = {}


class Wanted(NamedTuple):
    """A predicate in its sentence. `given` is the user's own span in the text, with its place."""

    span: Span
    kind: str | None = None
    given: tuple[int, Span] | None = None


@dataclass(frozen=True)
class RawSentence:
    """`text` and `words` are of the normalised copy, in which the sentence stands at `span`."""

    request: Request
    normalised: Normalised
    span: Span
    text: str
    words: list[Word]
    given: list[Wanted]
    """The user's own predicates."""

    def record(self, wanted: Wanted) -> Record:
        inflected = inflection(self.text, self.words, wanted.span)._asdict()
        return Record(
            self.text,
            wanted.span,
            kind=wanted.kind,
            origin=self.request.origin,
            extra=self.request.extra,
            **inflected,
        )

    def in_text(self, record: Record, wanted: Wanted) -> Record:
        """A labelled record of this sentence, with offsets into the text as it was given."""
        text, arguments = self.request.text, []
        for argument in record.arguments:
            found, own = phrase(self.text, self.words, argument), self._back(argument)
            head, characters = self._back(found.head), text[own.start : own.end]
            arguments.append(replace(own, text=characters, head=head, particle=found.particle))
        return replace(
            record,
            text=text,
            predicate=wanted.given[1] if wanted.given else self._back(wanted.span),
            arguments=tuple(arguments),
            line=self.request.line,
            sentence=self.normalised.back(self.span),
        )

    def _back(self, span: SpanT) -> SpanT:
        return self.normalised.back(_shifted(span, self.span.start))


def read_sentences(request: Request, segment: Segmenter) -> Iterator[RawSentence]:
    """Every sentence or, if the predicates are given, those that have one."""
    normalised = normalise(request.text)
    spans = list(split_sentences(normalised.text, segment))
    given = _place(request, normalised, spans)
    for span in spans if request.predicates is None else given:
        text = normalised.text[span.start : span.end]
        check_length(text, request.origin)
        yield RawSentence(request, normalised, span, text, segment(text), given.get(span, []))


def _place(request: Request, normalised: Normalised, spans: list[Span]) -> dict[Span, list[Wanted]]:
    """The user's own predicates, by the sentence that each starts in."""
    placed: dict[Span, list[Wanted]] = {}
    for number, offsets in enumerate(request.predicates or []):
        given = Span(*offsets) if isinstance(offsets, Sequence) else offsets
        make_record(request.text, given, [], request.origin)
        if not spans:
            raise UserError(f"{request.origin}: the text has no words")
        span = normalised.forth(given)
        sentence = next((s for s in spans if span.start < s.end), spans[-1])
        wanted = Wanted(_shifted(span, -sentence.start), given=(number, given))
        placed.setdefault(sentence, []).append(wanted)
    return placed


def _shifted(span: SpanT, offset: int) -> SpanT:
    return replace(span, start=span.start + offset, end=span.end + offset)
