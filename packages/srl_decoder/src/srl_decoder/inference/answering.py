"""The whole way of a text, from a request to its records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from rolemask_common.basics.arrays import pad_states
from rolemask_common.basics.errors import UserError
from srl_decoder.corpus.records import NOUN, Record, Span
from srl_decoder.events.conventions import follow
from srl_decoder.events.describing import described
from srl_decoder.events.omitted import Labelled, resolve
from srl_decoder.events.passages import EARLIER_SENTENCES
from srl_decoder.features.examples import Example, Rows
from srl_decoder.features.states import View, encode, rows_of
from srl_decoder.inference.parts import Parts
from srl_decoder.inference.reading import (
    Read,
    Request,
    States,
    all_sentences,
    read_texts,
    regrouped,
)
from srl_decoder.japanese.dates import with_lost_dates
from srl_decoder.japanese.full_names import FullNames
from srl_decoder.japanese.joining import join
from srl_decoder.japanese.phrases import phrase
from srl_decoder.propbank.convert import convert
from srl_decoder.propbank.model import PropBank


def answer(
    requests: Sequence[Request], parts: Parts, propbank: PropBank | None = None
) -> list[list[Record] | UserError]:
    """Each text's records, or the error that it has."""
    lines = {request.line for request in requests}
    earlier = {one.line: one for r in requests for one in r.earlier if one.line not in lines}
    read, states = read_texts([*requests, *earlier.values()], parts)
    texts = read[: len(requests)]
    texts = regrouped(texts, _with_arguments(all_sentences(texts), states, parts))
    turns = {text[0].request.line: text for text in read if text and isinstance(text, list)}
    if parts.resolver and NOUN in parts.flags:
        texts = regrouped(texts, (one.with_event_nouns() for one in all_sentences(texts)))
    texts = regrouped(texts, _with_omitted(texts, turns, states, parts))
    return [text if isinstance(text, UserError) else _finished(text, propbank) for text in texts]


def _with_arguments(sentences: list[Read], states: States, parts: Parts) -> Iterator[Read]:
    # Only a model of Keyaki's functions has learned an auxiliary's own arguments.
    most = None if parts.has_functions else 1
    examples = [
        parts.example(0, sentence.record(span, inflection), sentence.tokens)
        for sentence in sentences
        for predicate, inflection in zip(sentence.predicates, sentence.inflections, strict=True)
        for span in predicate.parts[:most]
    ]
    unseen = [view for view in map(View.of, examples) if view.key not in states]
    tagged = iter(_tag(examples, states | encode(unseen, parts.encoder, parts.batching), parts))
    for sentence in sentences:
        records, words = [], sentence.reading.analysis.words
        for predicate, inflection in zip(sentence.predicates, sentence.inflections, strict=True):
            labelled = list(islice(tagged, len(predicate.parts[:most])))
            record = replace(labelled[0], predicate=predicate.span, kind=predicate.kind)
            if parts.has_functions and not predicate.given:
                record = replace(record, arguments=join(labelled, words, inflection, parts.roles))
            records.append(record)
        if parts.has_functions and "TMP" in parts.roles and sentence.request.predicates is None:
            records = with_lost_dates(records, words, sentence.inflections)
        yield replace(sentence, records=records)


def _with_omitted(
    texts: list[list[Read] | UserError], turns: dict[int, list[Read]], states: States, parts: Parts
) -> list[Read]:
    """`turns` has the sentences of any earlier turn, by its line."""
    sentences = all_sentences(texts)
    if not parts.resolver:
        return sentences
    labelled = []
    for text in (text for text in texts if text and isinstance(text, list)):
        before = [s for turn in text[0].request.earlier for s in turns.get(turn.line, ())]
        context = (
            Labelled(replace(s.said(states), earlier_line=s.request.line), (), False)
            for s in before[-EARLIER_SENTENCES:]
        )
        own = (Labelled(s.said(states), s.records, s.request.predicates is not None) for s in text)
        labelled.append([*context, *own])
    records = resolve(labelled, parts.resolver, parts.flags, parts.calibration)
    completed = (replace(s, records=own) for s, own in zip(sentences, records, strict=True))
    return [sentence.without_bare_nouns() for sentence in completed]


def _finished(sentences: list[Read], propbank: PropBank | None) -> list[Record]:
    placed: list[tuple[int, Record]] = []
    names = FullNames([sentence.reading for sentence in sentences])
    for sentence in sentences:
        reading, events, people = sentence.reading, sentence.inflections, sentence.request.people
        records = described(sentence.records, reading, events, len(placed) + 1, people, names)
        for predicate, inflection, record in zip(sentence.predicates, events, records, strict=True):
            if propbank:
                record = convert(record, reading.analysis, inflection, propbank)
            place, span = predicate.given or (0, reading.copy.back(predicate.span))
            placed.append((place, replace(_in_text(record, sentence), predicate=span)))
    # The user's own predicates keep the user's order.
    return [record for _, record in sorted(placed, key=lambda pair: pair[0])]


def _in_text(record: Record, sentence: Read) -> Record:
    """With offsets into the text as it was given."""
    (copy, analysis, _), request, arguments = sentence.reading, sentence.request, []
    for argument in record.arguments:
        closing, placed = phrase(*analysis, argument), copy.back(argument)
        head, text = copy.back(closing.head), request.text[placed.start : placed.end]
        arguments.append(replace(placed, text=text, head=head, particle=closing.particle))
    whole = copy.back(Span(0, len(copy.text)))
    return replace(
        record, text=request.text, arguments=tuple(arguments), line=request.line, sentence=whole
    )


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
                replace(a, confidence=parts.calibration.stated(a.confidence or 0))
                for a in record.arguments
            )
            found[number] = follow(parts.conventions, replace(record, arguments=arguments, **more))
    return [found[number] for number in numbers]
