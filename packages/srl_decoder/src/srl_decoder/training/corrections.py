"""A user's corrected records, as the sentences and predicates that the tagger is asked about."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rolemask_common.basics.errors import UserError, note
from srl_decoder.corpus.records import NOUN, Argument, Record, Span, make_record
from srl_decoder.inference.labeller import Labeller
from srl_decoder.inference.parts import Parts
from srl_decoder.inference.reading import Read, Request, read_texts


def as_tagged(records: Sequence[Record], parts: Parts) -> list[Record]:
    """Each has one normalised sentence. An event with auxiliaries gives one for each part."""
    if converted := next((r for r in records if any(a.function for a in r.arguments)), None):
        raise UserError(
            f"{converted.origin}: these are PropBank roles, which are derived from the model's "
            "own. Correct the output of label without --roles propbank"
        )
    if nouns := sum(record.kind == NOUN for record in records):
        note(f"{nouns:,} records are of event nouns, which the tagger does not learn.")
    records = _with_edited_offsets([record for record in records if record.kind != NOUN], parts)
    requests = {record.text: Request(record.text, record.origin, 1) for record in records}
    texts, _ = read_texts(list(requests.values()), parts)
    sentences, found, outside = dict(zip(requests, texts, strict=True)), list[Record](), []
    for record in records:
        assert record.predicate
        if isinstance(own := sentences[record.text], UserError):
            raise own
        start = record.predicate.start
        sentence = next((one for one in own if start < one.reading.copy.ends[-1]), None)
        if sentence is None:
            raise UserError(f"{record.origin}: the predicate lies in no sentence")
        copy = sentence.reading.copy
        inside = [a for a in record.arguments if copy.starts[0] < a.end and a.start < copy.ends[-1]]
        outside += [record.origin] * (len(record.arguments) - len(inside))
        arguments = [replace(one, **vars(copy.forth(one))) for one in inside]
        found += _by_part(record, arguments, sentence, parts)
    if outside:
        note(
            f"{len(outside):,} arguments lie outside their predicate's sentence, and are not "
            f"learned. The first: {outside[0]}"
        )
    return found


def _with_edited_offsets(records: Sequence[Record], parts: Parts) -> list[Record]:
    """A `text` that is the labeller's own answer was left alone, so its offsets are the edit."""
    texts = list(dict.fromkeys(record.text for record in records if record.moved))
    answers = {
        (record.text, record.predicate): {Span(a.start, a.end) for a in record.arguments}
        for labelled in (Labeller(parts)(texts) if texts else [])
        for record in labelled
    }
    settled, origins = [], []
    for record in records:
        spans = answers.get((record.text, record.predicate), set())
        back = {at: edit for at, edit in record.moved.items() if at in spans and edit not in spans}
        if back:
            arguments = (
                replace(one, **vars(back.get(span := Span(one.start, one.end), span)))
                for one in record.arguments
            )
            checked = make_record(record.text, record.predicate, arguments, record.origin)
            record = replace(record, arguments=checked.arguments)
            origins.append(record.origin)
        settled.append(record)
    if origins:
        note(
            f"In {len(origins):,} of those, the text is the labeller's own, so the edited start "
            f"and end are learned instead. The first: {origins[0]}"
        )
    return settled


def _by_part(
    record: Record, arguments: list[Argument], sentence: Read, parts: Parts
) -> Iterator[Record]:
    """An argument goes to the part that finds something there, or else to the content word."""
    assert record.predicate
    copy, spans = sentence.reading.copy, [sentence.reading.copy.forth(record.predicate)]
    for event in sentence.predicates if record.normal_form and parts.has_functions else []:
        spans = list(event.parts) if copy.back(event.span) == record.predicate else spans
    today = Labeller(parts)([copy.text], [spans])[0] if len(spans) > 1 else []

    def part_of(argument: Argument) -> int:
        found = (
            n for n, part in enumerate(today) if any(a.overlaps(argument) for a in part.arguments)
        )
        return next(found, 0)

    for number, span in enumerate(spans):
        # A copula that the text leaves unsaid stands for the same characters as its complement.
        own = (
            replace(a, end=span.start) if a.start < span.start < a.end == span.end else a
            for a in arguments
        )
        yield replace(
            sentence.record(span),
            arguments=tuple(a for a in own if part_of(a) == number),
            origin=record.origin,
        )
