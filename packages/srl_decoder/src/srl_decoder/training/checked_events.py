"""Which of the labeller's events each row of a table is, and which rows count as right."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.modeling.batching import in_chunks
from srl_decoder.corpus.records import NOUN, Record, Span
from srl_decoder.events.table import event_row, row_confidence
from srl_decoder.inference.answering import answer
from srl_decoder.inference.labeller import CHUNK_CHARACTERS
from srl_decoder.inference.parts import Parts
from srl_decoder.inference.reading import Read, Request, read_texts
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.training.cells import is_same, places_of
from srl_decoder.training.event_rows import EventRow, TableText

_MOST_DELETED = 0.25
"""Where a greater share of the rows is gone, the table was cut down and not corrected."""


class CheckedEvent(NamedTuple):
    """A row that counts as right, with the labeller's own `record` for it."""

    row: EventRow
    record: Record
    sentence: Read
    inflection: Inflection
    is_changed: bool
    may_be_ours: bool
    """Whether its cells may be answers that the labeller gave in another context."""


class CheckedText(NamedTuple):
    """`records` are all that the labeller finds in it."""

    request: Request
    records: list[Record]
    events: list[CheckedEvent]
    deleted: list[Record]


def checked_texts(table: Sequence[TableText], parts: Parts, all_checked: bool) -> list[CheckedText]:
    """`parts` are to run as they did for the table."""
    found = list(_labelled(table, parts))
    pairs = [_paired(text, records) for text, (records, _) in zip(table, found, strict=True)]
    can_tell = all_checked or _shows_changes([pair for own in pairs for pair in own])
    texts, unknown, nouns = [], [], []
    for text, (records, sentences), own in zip(table, found, pairs, strict=True):
        events = []
        for row, record in own:
            is_changed = _is_changed(row, record) and (can_tell or row.as_labelled is not None)
            if not (is_changed or row.marked or all_checked):
                continue
            if record is None:
                unknown.append(row.origin)
            elif (place := _place_of(record, sentences)) is None:
                nouns.append(row.origin)
            else:
                may_be_ours = not (text.is_whole or row.marked or _is_repeated(row, record))
                events.append(CheckedEvent(row, record, *place, is_changed, may_be_ours))
        present = {id(record) for _, record in own}
        gone = [r for r in records if id(r) not in present and _place_of(r, sentences)]
        # A row that was not recognised may stand for one of them.
        deleted = gone if can_tell and all(r for _, r in own) else []
        texts.append(CheckedText(text.request, records, events, deleted))
    note_rows(unknown, "are no event that the labeller finds, and are not learned")
    note_rows(nouns, "are event nouns, which are not learned")
    missing = sum(len(text.deleted) for text in texts)
    if missing > _MOST_DELETED * sum(len(text.records) for text in texts):
        note(f"{missing:,} rows are gone. So many are only set aside, and teach nothing")
        texts = [text._replace(deleted=[]) for text in texts]
    return texts


def note_rows(origins: Sequence[str], what: str) -> None:
    if origins:
        note(f"{len(origins):,} rows {what}. The first: {origins[0]}")


def _labelled(
    table: Sequence[TableText], parts: Parts
) -> Iterator[tuple[list[Record], list[Read]]]:
    for chunk in in_chunks((t.request for t in table), lambda r: len(r.text), CHUNK_CHARACTERS):
        for both in zip(answer(chunk, parts), read_texts(chunk, parts)[0], strict=True):
            records, sentences = both
            if isinstance(records, UserError):
                raise records
            assert isinstance(sentences, list)
            yield records, sentences


def _paired(text: TableText, records: list[Record]) -> list[tuple[EventRow, Record | None]]:
    by_sentence = defaultdict(list)
    for row in text.rows:
        by_sentence[row.sentence].append(row)
    pairs, taken = list[tuple[EventRow, Record | None]](), set[int]()
    for sentence, rows in by_sentence.items():
        if not (places := places_of(sentence, text.request.text)):
            raise UserError(
                f"{rows[0].origin}: the sentence {excerpt(sentence)} is not in its text"
            )
        own = [r for r in records if r.predicate and any(p.holds(r.predicate) for p in places)]
        shift = _shift(rows, own)
        for row in rows:
            free = [record for record in own if id(record) not in taken]
            numbered = [r for r in free if row.event is not None and r.event == row.event - shift]
            named = [record for record in free if record.normal_form == row.normal_form]
            both = [record for record in numbered if record.normal_form == row.normal_form]
            # The user may have mended the normal form.
            renamed = [r for r in numbered if all(o.normal_form != r.normal_form for o in rows)]
            record = next(iter(both or named or renamed), None)
            taken.add(id(record))
            pairs.append((row, record))
    return pairs


def _shift(rows: Sequence[EventRow], records: Sequence[Record]) -> int:
    """How far a sentence's events are numbered ahead, as when earlier sentences are missing."""
    votes = Counter[int]()
    for row in rows:
        for record in (one for one in records if one.normal_form == row.normal_form):
            if row.event is not None and record.event:
                votes[row.event - record.event] += 2 + _is_repeated(row, record)
    return max(votes, key=lambda shift: (votes[shift], -abs(shift)), default=0)


def _is_repeated(row: EventRow, record: Record) -> bool:
    """Whether the labeller is as sure as the table says, as it is of the same answer."""
    try:
        return float((row.confidence or "").replace(",", ".")) == row_confidence(record)
    except ValueError:
        return True


def _shows_changes(pairs: Sequence[tuple[EventRow, Record | None]]) -> bool:
    """Without `as_labelled`, a change is what differs from the labeller's answer now."""
    others = [
        row.origin
        for row, record in pairs
        if row.as_labelled is None and not (record and _is_repeated(row, record))
    ]
    if 2 * len(others) > len(pairs):
        note(
            "The table is from another labeller, or lacks much of its texts, so nothing shows "
            "which rows you changed. Only marked rows count. --model names the table's labeller"
        )
        return False
    note_rows(others, "now get another confidence, so one that you left alone may seem changed")
    return True


def _is_changed(row: EventRow, record: Record | None) -> bool:
    before = row.as_labelled if row.as_labelled is not None else event_row(record) if record else {}
    return not all(is_same(cell, str(before.get(name) or "")) for name, cell in row.cells.items())


def _place_of(record: Record, sentences: Sequence[Read]) -> tuple[Read, Inflection] | None:
    """None for an event that the tagger was not asked about."""
    for sentence in sentences if record.kind != NOUN else ():
        copy = sentence.reading.copy
        if copy.back(Span(0, len(copy.text))) == record.sentence:
            for predicate, inflection in zip(
                sentence.predicates, sentence.inflections, strict=True
            ):
                if copy.back(predicate.span) == record.predicate:
                    return sentence, inflection
    return None
