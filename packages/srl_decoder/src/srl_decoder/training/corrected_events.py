"""A checked row as a record again, with offsets and roles: what the labeller should have said."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.basics.label_names import fold
from srl_decoder.corpus.cases import cases_of
from srl_decoder.corpus.records import (
    ACCUSATIVE,
    DATIVE,
    NOMINATIVE,
    Argument,
    Omitted,
    Record,
    Span,
)
from srl_decoder.events.passages import NONE, UNKNOWN
from srl_decoder.events.table import event_row, in_column, own_columns, shown
from srl_decoder.inference.reading import Request
from srl_decoder.japanese.functions import may_be_stated, with_functions, with_particles
from srl_decoder.japanese.roles import EVENT_ROLES
from srl_decoder.training.cells import is_same, phrases_of, places_of, referent_of, the_one
from srl_decoder.training.checked_events import CheckedEvent, CheckedText, note_rows
from srl_decoder.training.documents import Answers
from srl_decoder.training.event_rows import EventRow

_MOST_SHOWN = 10
_PLAIN = "OBL"
_MAY_BE_UNSAID = ("subject", "object", "recipient", "causer")


class Correction(NamedTuple):
    """The `record` has the stated arguments, and the `answers` are the resolver's.

    An answer in an earlier turn has negative offsets.
    """

    row: EventRow
    record: Record
    answers: Answers
    is_changed: bool


class CorrectedText(NamedTuple):
    request: Request
    corrections: list[Correction]


def context_of(request: Request) -> str:
    """What stands before a text, in a conversation."""
    return "".join(f"{turn.text}\n" for turn in request.earlier)


def corrected_texts(
    texts: Sequence[CheckedText], roles: Collection[str], columns: Mapping[str, str]
) -> list[CorrectedText]:
    """`roles` are the tagger's, and `columns` has the role of each column of the user's own."""
    corrected, errors = [], []
    remarks: dict[str, list[str]] = {}
    for text in texts:
        corrections = []
        for event in text.events:
            reader = _RowReader(text, event, roles, columns, [])
            try:
                corrections.append(reader.correction())
            except UserError as error:
                if event.may_be_ours:
                    reader.remarks[:] = ["name what the table's sentences lack, and are left out"]
                else:
                    errors.append(f"{event.row.origin}: {error}")
            for remark in dict.fromkeys(reader.remarks):
                remarks.setdefault(remark, []).append(event.row.origin)
        corrected += [CorrectedText(text.request, corrections)] if corrections else []
    if errors:
        more = [f"{len(errors):,} rows in all have such mistakes"] * (len(errors) > _MOST_SHOWN)
        raise UserError("\n".join([*errors[:_MOST_SHOWN], *more]))
    for remark, origins in remarks.items():
        note_rows(origins, remark)
    return corrected


@dataclass(frozen=True)
class _RowReader:
    text: CheckedText
    event: CheckedEvent
    roles: Collection[str]
    columns: Mapping[str, str]
    remarks: list[str]
    """What cannot be learned as it stands."""

    def correction(self) -> Correction:
        row, record = self.event.row, self.event.record
        cells = {column: self._cell(column) for column in row.cells}
        usual = [one for column in cells if column in EVENT_ROLES for one in cells[column]]
        own = [
            (column, one) for column in cells if column not in EVENT_ROLES for one in cells[column]
        ]
        stated = self._apart([one for one in usual if isinstance(one, Argument)])
        # What the table does not show stays as the labeller has it.
        stated += [
            replace(one, event_role=None) if one.event_role in cells else one
            for one in record.arguments
            if (one.event_role not in cells or self._has_own_role(one))
            and not any(one.overlaps(other) for other in stated)
        ]
        # A phrase keeps a role of the user's only while it stands in that role's column.
        stated = [
            replace(one, role="" if one.event_role else _PLAIN) if self._has_own_role(one) else one
            for one in stated
        ]
        unsaid = [one for one in usual if isinstance(one, Omitted)]
        whole = self._with_functions(stated, unsaid)
        arguments = list(whole.arguments)
        for column, one in own:
            if isinstance(one, Argument):
                arguments = [other for other in arguments if not one.overlaps(other)]
                arguments.append(replace(one, role=self.columns.get(column, column)))
            else:
                self._cannot_learn()
        taught = replace(record, arguments=tuple(sorted(arguments)), origin=row.origin)
        return Correction(row, taught, self._answers(whole), self.event.is_changed)

    def _has_own_role(self, argument: Argument) -> bool:
        return not own_columns([argument.role]).keys().isdisjoint(self.event.row.cells)

    def _cell(self, column: str) -> list[Argument | Omitted]:
        """A cell that the user left alone is never their mistake."""
        row = self.event.row
        try:
            return list(self._participants(column))
        except UserError as error:
            if not is_same(row.cells[column], (row.as_labelled or {}).get(column, "")):
                raise UserError(f"in {column}, {error}") from None
        self.remarks.append("have a cell that the table's texts do not explain. It is not learned")
        return in_column(self.event.record, column)

    def _participants(self, column: str) -> Iterator[Argument | Omitted]:
        """A new one has no role yet."""
        record, cell = self.event.record, self.event.row.cells[column]
        if is_same(cell, str(event_row(record).get(column) or "")):
            yield from in_column(record, column)
            return
        for phrase in dict.fromkeys(phrases_of(cell, lambda one: bool(self._places(one)))):
            alike = [one for one in record.participants if fold(shown(one)) == fold(phrase)]
            if same := [one for one in alike if one in in_column(record, column)]:
                yield same[0]
            elif len(alike) == 1 and isinstance(alike[0], Argument):
                yield replace(alike[0], role="", event_role=column)
            else:
                yield self._new(phrase, column)

    def _new(self, phrase: str, column: str) -> Argument | Omitted:
        record, unsaid = self.event.record, Omitted("", "", event_role=column)
        assert record.sentence and record.predicate
        people = {fold(name): person for person, name in self.text.request.people.items()}
        if referent := people.get(fold(phrase)) or referent_of(phrase):
            return replace(unsaid, referent=referent)
        if not (places := self._places(phrase)):
            raise UserError(
                f"{excerpt(phrase)} is not in the text. Copy its words, or write (writer), "
                "(reader), (someone) or (something)"
            )
        inside = [place for place in places if record.sentence.holds(place)]
        if not inside:
            earlier = [place for place in places if place.start < record.sentence.start]
            if len(earlier) > 1:
                self.remarks.append("name what earlier sentences say twice. The nearer is taken")
            return replace(unsaid, **vars(earlier[-1])) if earlier else unsaid
        copy, analysis, _ = self.event.sentence.reading
        if "#" not in fold(phrase):
            edges = {copy.ends[word.end - 1] for word in analysis.words}
            inside = [place for place in inside if place.end in edges] or inside
        place = the_one(phrase, inside)
        if (span := copy.forth(place)).start >= span.end:
            return unsaid
        span = with_particles(analysis, span, copy.forth(record.predicate))
        is_stated = column not in _MAY_BE_UNSAID or (
            may_be_stated(analysis, span, self.event.inflection)
            and (
                place.start >= record.predicate.end or not self._is_another_events(copy.back(span))
            )
        )
        stated = Argument(**vars(copy.back(span)), role="", event_role=column)
        return stated if is_stated else replace(unsaid, **vars(place))

    @cached_property
    def _context(self) -> str:
        return context_of(self.text.request)

    def _places(self, phrase: str) -> list[Span]:
        shift, found = len(self._context), places_of(phrase, self._context + self.event.record.text)
        return [Span(place.start - shift, place.end - shift) for place in found]

    def _is_another_events(self, span: Span) -> bool:
        """A phrase that two clauses share is stated for one of them."""
        rows = {id(event.record): event.row for event in self.text.events}
        for record in self.text.records:
            if record is self.event.record or record in self.text.deleted:
                continue
            for one in (a for a in record.arguments if a.end == span.end and a.event_role):
                row = rows.get(id(record))
                if not row or any(shown(one) in cell for cell in row.cells.values()):
                    return True
        return False

    def _apart(self, arguments: list[Argument]) -> list[Argument]:
        """The labeller itself never gives two that overlap."""
        for number, one in enumerate(arguments):
            if other := next((a for a in arguments[:number] if a.overlaps(one)), None):
                words = excerpt(self.event.record.text[one.start : one.end])
                raise UserError(f"{words} in {one.event_role} overlaps the {other.event_role}")
        return arguments

    def _with_functions(self, stated: list[Argument], unsaid: list[Omitted]) -> Record:
        copy, analysis, _ = self.event.sentence.reading
        in_copy = tuple(replace(one, **vars(copy.forth(one))) for one in stated)
        asked = replace(self.event.record, text=copy.text, arguments=in_copy, omitted=tuple(unsaid))
        found = with_functions(asked, analysis, self.event.inflection, self.roles)
        pairs = zip(stated, found.arguments, strict=True)
        arguments = [replace(one, role=named.role) for one, named in pairs if named.role]
        placed = (one for one in found.omitted or () if one.span or one.referent or one.text)
        omitted = [one for one in placed if one.event_role]
        lost = (a.event_role != b.event_role for a, b in zip(stated, found.arguments, strict=True))
        if len(omitted) < len(unsaid) or any(lost):
            self._cannot_learn()
        return replace(self.event.record, arguments=tuple(arguments), omitted=tuple(omitted))

    def _cannot_learn(self) -> None:
        self.remarks.append(
            "have a phrase that the labeller cannot give there, such as a time from another "
            "sentence. It is not learned"
        )

    def _answers(self, right: Record) -> Answers:
        """A case whose answer the table does not show teaches nothing."""
        answers: Answers = {}
        for argument in right.arguments:
            for case, is_an_answer in cases_of(argument, right.text).items():
                answers.setdefault(case, []).extend([argument] * is_an_answer)
        for one in right.omitted or ():
            found = [one.referent] if one.referent else [one.span] if one.span else []
            answers.setdefault(one.case, []).extend(found or self._places(one.text or ""))
        cells, before = self.event.row.cells, self.event.record.omitted or ()
        empty = {NOMINATIVE} if "subject" in cells else set()
        empty |= {ACCUSATIVE} if "object" in cells else set()
        empty |= {one.case for one in before if one.case == DATIVE}
        empty -= {one.case for one in before if one.event_role not in cells}
        nothing: Answers = {case: [NONE, UNKNOWN] for case in sorted(empty)}
        return nothing | answers
