"""The whole way of a text, from a request to its records."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from rolemask_common.arrays import pad_states
from rolemask_common.errors import UserError
from srl_decoder.corpus.records import Record
from srl_decoder.events.conventions import follow
from srl_decoder.events.roles import with_event_roles
from srl_decoder.features.examples import Example, Rows
from srl_decoder.features.states import View, encode, rows_of
from srl_decoder.inference.parts import Parts
from srl_decoder.inference.reading import Read, States, read_texts
from srl_decoder.inference.sentences import Request
from srl_decoder.japanese.events import join
from srl_decoder.propbank.convert import convert
from srl_decoder.propbank.model import PropBank


def answer(
    requests: Sequence[Request], parts: Parts, propbank: PropBank | None = None
) -> list[list[Record] | UserError]:
    """Each text's records, or the error that it has."""
    texts, states = read_texts(requests, parts)
    good = [text for text in texts if isinstance(text, list)]
    _find_arguments([sentence for text in good for sentence in text], states, parts)
    if parts.search:
        parts.search([[one.labelled(states) for one in text] for text in good])
    return [text if isinstance(text, UserError) else _finished(text, propbank) for text in texts]


def _find_arguments(sentences: list[Read], states: States, parts: Parts) -> None:
    examples = [
        parts.example(0, one.raw.record(span), one.tokens)
        for one in sentences
        for predicate in one.predicates
        for span in predicate.parts
    ]
    unseen = [view for view in map(View.of, examples) if view.key not in states]
    tagged = iter(_tag(examples, states | encode(unseen, parts.encoder, parts.batching), parts))
    for one in sentences:
        for predicate in one.predicates:
            own = list(islice(tagged, len(predicate.parts)))
            if not predicate.given:
                event = one.raw.record(predicate.span, predicate.kind)
                own = [join(event, own, one.raw.inflections, parts.roles)]
            one.records.append(own[0])


def _finished(sentences: list[Read], propbank: PropBank | None) -> list[Record]:
    found = []
    for one in sentences:
        for predicate, record in zip(one.predicates, one.records, strict=True):
            marks = one.raw.inflections.marks(predicate.span)
            record = with_event_roles(record, one.raw.words, marks)
            if propbank:
                record = convert(record, one.raw.words, propbank)
            found.append((predicate.given or (), one.raw.in_text(record, predicate)))
    # The user's own predicates keep the user's order.
    return [record for _, record in sorted(found, key=lambda pair: pair[0])]


def _tag(examples: list[Example], states: States, parts: Parts) -> list[Record]:
    found = dict[int, Record]()
    numbers, budget = range(len(examples)), 2 * parts.batching.tokens
    for batch in parts.batching(numbers, lambda number: len(examples[number]), budget):
        own = [examples[number] for number in batch]
        rows = Rows.of(own, parts.example.plan)
        padded = pad_states([states[View.of(one).key][rows_of(one)] for one in own])
        emissions, fields = parts.tagger(padded, rows, own)
        records = parts.decoder.records(
            own, emissions, rows.mask, rows.inside, confidence=True, threshold=parts.threshold
        )
        for number, record, more in zip(batch, records, fields, strict=True):
            arguments = tuple(
                replace(a, confidence=parts.calibration(a.confidence or 0))
                for a in record.arguments
            )
            record = replace(record, arguments=arguments, **more)
            found[number] = follow(parts.conventions, record, examples[number].sentence.analyses)
    return [found[number] for number in numbers]
