"""The first half of a text's way: its sentences, their frozen states and their predicates."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from rolemask_common.basics.errors import UserError, note
from srl_decoder.corpus.records import NOUN, Record, Span, make_record
from srl_decoder.events.conventions import dropped_events
from srl_decoder.events.passages import Said
from srl_decoder.features.proposals import Proposal, choose
from srl_decoder.features.states import View, encode, word_states
from srl_decoder.features.tokens import MAX_CHARACTERS, Sentence, Tokenizer, TooLongError
from srl_decoder.inference.parts import Parts
from srl_decoder.japanese.event_nouns import event_nouns
from srl_decoder.japanese.events import Predicate, gather
from srl_decoder.japanese.inflection import Inflection, inflect
from srl_decoder.japanese.predicates import find_predicates
from srl_decoder.japanese.reading import Reading, read_text
from srl_decoder.japanese.sentences import clause_boundary

Offsets = Sequence[Span | tuple[int, int]]
States = dict[str, np.ndarray]
"""By the key of their view."""


class Request(NamedTuple):
    """`origin` names the text in messages. With no `predicates`, they are found."""

    text: str
    origin: str
    line: int
    predicates: Offsets | None = None
    extra: Mapping[str, object] = {}
    people: Mapping[str, str] = {}
    """The names of the `writer` and the `reader`, where they are known."""
    earlier: Sequence["Request"] = ()
    """In a conversation, the last turns before this one."""


@dataclass(frozen=True)
class Read:
    """A sentence. Each of its predicates has an inflection and, once it is labelled, a record."""

    request: Request
    reading: Reading
    tokens: Sentence
    predicates: Sequence[Predicate] = ()
    inflections: Sequence[Inflection] = ()
    records: Sequence[Record] = ()

    def with_predicates(self, predicates: Sequence[Predicate]) -> "Read":
        spans = [predicate.span for predicate in predicates]
        inflections = inflect(self.reading.analysis, spans, self.reading.closing)
        return replace(self, predicates=predicates, inflections=inflections)

    def without(self, normal_forms: Collection[str | None]) -> "Read":
        """Before it is labelled."""
        if not normal_forms:
            return self
        kept = [one.normal_form not in normal_forms for one in self.inflections]
        predicates, inflections = compress(self.predicates, kept), compress(self.inflections, kept)
        return replace(self, predicates=list(predicates), inflections=list(inflections))

    def with_event_nouns(self) -> "Read":
        """With the nouns that may be events, in their places among the other predicates."""
        if self.request.predicates is not None:
            return self
        nouns = [
            (predicate, event, replace(self.record(predicate.span, event), kind=NOUN))
            for predicate, event in event_nouns(self.reading.analysis, self.inflections)
        ]
        clauses = zip_longest(self.predicates, self.inflections, self.records)
        return self._with(sorted([*clauses, *nouns], key=lambda one: one[0].span.start))

    def without_bare_nouns(self) -> "Read":
        """A noun is an event only if it has an argument."""
        events = zip(self.predicates, self.inflections, self.records, strict=True)
        return self._with([(p, i, r) for p, i, r in events if r.kind != NOUN or r.arguments])

    def _with(self, events: Sequence[tuple[Predicate, Inflection, Record]]) -> "Read":
        predicates, inflections, records = zip(*events, strict=True) if events else ((), (), ())
        return replace(self, predicates=predicates, inflections=inflections, records=records)

    def record(self, span: Span, inflection: Inflection | None = None) -> Record:
        """With no arguments yet, and with offsets into the normalised copy."""
        fields: dict[str, Any] = (inflection or inflect(self.reading.analysis, [span])[0]).fields
        origin, extra = self.request.origin, self.request.extra
        return Record(self.reading.copy.text, span, origin=origin, extra=extra, **fields)

    def word_states(self, states: States) -> np.ndarray:
        return word_states(self.tokens, states[View.whole(self.tokens).key])

    def said(self, states: States) -> Said:
        return Said(self.reading, self.word_states(states), self.inflections)


def read_texts(
    requests: Sequence[Request], parts: Parts
) -> tuple[list[list[Read] | UserError], States]:
    texts = [sentences_of(request, parts) for request in requests]
    needed = [
        View.whole(sentence.tokens)
        for sentence in all_sentences(texts)
        if parts.resolver or (parts.finder and sentence.request.predicates is None)
    ]
    states = encode(needed, parts.encoder, parts.batching)
    return regrouped(texts, with_events(all_sentences(texts), states, parts)), states


def all_sentences(texts: Iterable[list[Read] | UserError]) -> list[Read]:
    return [sentence for text in texts if isinstance(text, list) for sentence in text]


def regrouped(
    texts: Iterable[list[Read] | UserError], sentences: Iterable[Read]
) -> list[list[Read] | UserError]:
    """The texts, with these in place of `all_sentences`."""
    rest = iter(sentences)
    return [list(islice(rest, len(text))) if isinstance(text, list) else text for text in texts]


def sentences_of(request: Request, parts: Parts) -> list[Read] | UserError:
    """They have the user's own predicates, and no others yet."""
    sentences, tokenizer = list[Read](), parts.tokenizer
    try:
        for whole in read_text(request.text, tokenizer.segment, request.predicates is None):
            sentences += (pieces := list(_fitting(request, whole, tokenizer)))
            if len(pieces) > 1:
                note(
                    f"{request.origin}: a sentence of over {tokenizer.limit:,} tokens is read "
                    f"in {len(pieces):,} parts"
                )
        given = _given_predicates(request, sentences)
    except UserError as error:
        return error
    return [read.with_predicates(own) for read, own in zip(sentences, given, strict=True)]


def _fitting(request: Request, whole: Reading, tokenizer: Tokenizer) -> Iterator[Read]:
    """The sentence or, if it is past the model's limit, its parts."""
    text, words = whole.analysis
    if len(text) <= MAX_CHARACTERS:
        with suppress(TooLongError):
            yield Read(request, whole, tokenizer(text, request.origin, words))
            return
    cut = clause_boundary(text, words)
    for part in whole.parts(tokenizer.segment, range(cut), range(cut, len(text))):
        yield from _fitting(request, part, tokenizer)


def _given_predicates(request: Request, sentences: Sequence[Read]) -> list[list[Predicate]]:
    """For each sentence, the user's own predicates that start in it."""
    placed: list[list[Predicate]] = [[] for _ in sentences]
    for number, offsets in enumerate(request.predicates or []):
        given = Span(*offsets) if isinstance(offsets, Sequence) else offsets
        make_record(request.text, given, [], request.origin)
        if not sentences:
            raise UserError(f"{request.origin}: the text has no words")
        at = bisect_right(sentences[:-1], given.start, key=lambda read: read.reading.copy.ends[-1])
        span = sentences[at].reading.copy.forth(given)
        placed[at].append(Predicate(span, None, (span,), given=(number, given)))
    return placed


def with_events(sentences: Sequence[Read], states: States, parts: Parts) -> list[Read]:
    """Each with the predicates that are found in it, unless the user gave them."""
    words = {
        number: sentence.reading.analysis.words
        for number, sentence in enumerate(sentences)
        if sentence.request.predicates is None
    }
    if parts.finder:
        asked = {n: found for n, own in words.items() if (found := Proposal.of(own)).candidates}
        rows = [sentences[number].word_states(states) for number in asked]
        chosen = dict(zip(asked, choose(parts.finder, list(asked.values()), rows), strict=True))
    else:
        chosen = {number: find_predicates(own) for number, own in words.items()}
    events = {number: gather(candidates, words[number]) for number, candidates in chosen.items()}
    dropped = dropped_events(parts.conventions)
    return [
        sentence.with_predicates(events[number]).without(dropped) if number in events else sentence
        for number, sentence in enumerate(sentences)
    ]
