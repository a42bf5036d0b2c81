"""What a sentence's events are counted by and acted on: topics, statements, deadlines and links."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from srl_decoder.corpus.records import Argument, Record, Span
from srl_decoder.japanese.acts import with_actor
from srl_decoder.japanese.analysis import Analysis
from srl_decoder.japanese.deadlines import deadlines
from srl_decoder.japanese.entities import name_of, nouns_of, phrase_alone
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
        after = max((other.end for other in events if other.end <= event.first), default=0)
        yield _with_topic(record, analysis, event, after, people)


def _with_topic(
    record: Record, analysis: Analysis, event: Inflection, after: int, people: People
) -> Record:
    subject, thing = (_names(record, role, analysis, {}) for role in ("subject", "object"))
    said = statement(analysis, event, is_of_object=not subject, after=after)
    return replace(
        record,
        subject_entity=_names(record, "subject", analysis, people) if people else subject,
        object_entity=_names(record, "object", analysis, people) if people else thing,
        topic=(subject or thing) if said else None,
        statement=said,
    )


def _names(record: Record, role: str, analysis: Analysis, people: People) -> str | None:
    names: list[str] = []
    for one in (one for one in record.participants if one.event_role == role):
        if isinstance(one, Argument):
            names += _named(analysis, one, people)
        elif one.text and (alone := phrase_alone(one.text)).words:
            # Another turn's 私 is someone else.
            names += _named(alone, Span(0, len(alone.text)), people if one.span else {})
        elif one.referent and one.referent in people:
            names.append(people[one.referent])
    return ", ".join(dict.fromkeys(names)) or None


def _named(analysis: Analysis, span: Span, people: People) -> Iterator[str]:
    for noun in nouns_of(analysis, span):
        known = (name for person, name in people.items() if noun[-1].has(person.upper()))
        yield next(known, name_of(analysis.text, noun))
