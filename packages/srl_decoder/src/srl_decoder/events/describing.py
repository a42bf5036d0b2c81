"""What a sentence's events are counted by and acted on: topics, statements, deadlines and links."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from srl_decoder.corpus.records import NOUN, Argument, Record, Span
from srl_decoder.japanese.acts import with_actor
from srl_decoder.japanese.analysis import Analysis
from srl_decoder.japanese.deadlines import deadlines
from srl_decoder.japanese.entities import name_of, nouns_of, phrase_alone
from srl_decoder.japanese.full_names import FullNames
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.links import QUOTATION, links
from srl_decoder.japanese.reading import Reading
from srl_decoder.japanese.roles import with_event_roles
from srl_decoder.japanese.statements import statement

People = Mapping[str, str]
"""The names of the `writer` and the `reader`, where they are known."""


def described(
    records: Sequence[Record],
    reading: Reading,
    events: Sequence[Inflection],
    first_number: int,
    people: People,
    names: FullNames,
) -> Iterator[Record]:
    copy, analysis, _ = reading
    due, linked = deadlines(analysis.words, events), links(analysis.words, events)
    for n, (record, event, link) in enumerate(zip(records, events, linked, strict=True)):
        record = with_event_roles(record, analysis.words, event)
        if not (link and link.kind == QUOTATION):
            record = with_actor(record, reading, event)
        omitted = record.omitted and tuple(
            replace(one, name=people.get(one.referent or "")) for one in record.omitted
        )
        record = replace(record, event=first_number + n, omitted=omitted)
        if link:
            record = replace(record, link=link.kind, linked_to=first_number + link.to)
        if n in due:
            written = copy.back(due[n])
            record = replace(record, deadline=copy.original[written.start : written.end])
        record = _with_entities(record, reading, names, {})
        # 部屋の掃除 says nothing of the room.
        if NOUN not in event.marks:
            ends = (one.end for one in events if one.end <= event.first and NOUN not in one.marks)
            record = _with_topic(record, analysis, event, max(ends, default=0))
        # Only now, since a speaker is no topic.
        yield _with_entities(record, reading, names, people) if people else record


def _with_entities(record: Record, reading: Reading, names: FullNames, people: People) -> Record:
    subject, thing = (_entity(record, r, reading, names, people) for r in ("subject", "object"))
    return replace(record, subject_entity=subject, object_entity=thing)


def _with_topic(record: Record, analysis: Analysis, event: Inflection, after: int) -> Record:
    said = statement(analysis, event, is_of_object=not record.subject_entity, after=after)
    topic = record.subject_entity or record.object_entity
    return replace(record, topic=topic if said else None, statement=said)


def _entity(
    record: Record, role: str, reading: Reading, names: FullNames, people: People
) -> str | None:
    found: list[str] = []
    for one in (one for one in record.participants if one.event_role == role):
        if isinstance(one, Argument):
            end = reading.copy.back(one).end
            found += (names.of(name, end) for name in _named(reading.analysis, one, people))
        elif one.text and (alone := phrase_alone(one.text)).words:
            # Another turn's 私 is someone else.
            own = _named(alone, Span(0, len(alone.text)), people if one.span else {})
            found += (names.of(name, one.end or 0) for name in own)
        elif one.referent and one.referent in people:
            found.append(people[one.referent])
    return ", ".join(dict.fromkeys(found)) or None


def _named(analysis: Analysis, span: Span, people: People) -> Iterator[str]:
    for noun in nouns_of(analysis, span):
        known = (name for person, name in people.items() if noun[-1].has(person.upper()))
        yield next(known, name_of(analysis.text, noun))
