"""The event table: a row for each event, in the active voice."""

import re
from collections.abc import Iterable

from srl_decoder.corpus.keyaki import KNOWN_FUNCTIONS
from srl_decoder.corpus.records import EVENT_DETAILS, NOUN, Argument, Omitted, Record
from srl_decoder.features.calibration import Calibration
from srl_decoder.japanese.roles import EVENT_ROLES

COLUMNS = (
    *("line", "sentence", "normal_form", "negated", "tense", "modality"),
    *(*EVENT_ROLES, *EVENT_DETAILS, "confidence", "kind"),
)
TEXT, CHECKED, AS_LABELLED = "text", "checked", "as_labelled"
"""A workbook's further columns: the whole text, the user's mark, and the cells as they were."""
TAKEN_NAMES = frozenset({*COLUMNS, TEXT, CHECKED, AS_LABELLED, "error"})

_PROPBANK_ROLE = re.compile(r"([CR]-)?Arg([0-9A]|M.*)")
_NO_SUBJECT, _CALIBRATION = 0.5, Calibration(0.69, 0.82)
"""What an empty subject counts for, and a line fitted on Wikipedia's validation split."""
_SUREST_NOUN = 0.9
"""Event nouns have too few validation rows for a line of their own."""


def event_row(record: Record) -> dict[str, object]:
    """A cell that has several phrases, or modalities, has them in order with commas between."""
    assert record.sentence
    return {
        "line": record.line,
        "sentence": record.text[record.sentence.start : record.sentence.end],
        "normal_form": record.normal_form,
        "negated": record.negated,
        "tense": record.tense,
        "modality": ", ".join(record.modality or ()) or None,
        **{column: _cell(record, column) for column in EVENT_ROLES},
        **{name: getattr(record, name) for name in EVENT_DETAILS},
        "confidence": row_confidence(record),
        "kind": record.kind,
        **{name: _cell(record, name) for name in own_columns(a.role for a in record.arguments)},
    }


def own_columns(roles: Iterable[str]) -> dict[str, str]:
    """The column of each role that is the user's own, with that role."""
    own = (r for r in roles if r not in KNOWN_FUNCTIONS and not _PROPBANK_ROLE.fullmatch(r))
    return {role + " (role)" * (role in TAKEN_NAMES): role for role in sorted(own)}


def in_column(record: Record, column: str) -> list[Argument | Omitted]:
    return [
        one
        for one in record.participants
        if one.event_role == column
        or (column not in EVENT_ROLES and column in own_columns([one.role]))
    ]


def _cell(record: Record, column: str) -> str | None:
    return ", ".join(map(shown, in_column(record, column))) or None


def shown(one: Argument | Omitted) -> str:
    return _without_particle(one) if isinstance(one, Argument) else named(one)


def row_confidence(record: Record) -> float:
    """The probability that the row's subject and object are both right."""
    if record.kind == NOUN:
        return round(min([_SUREST_NOUN, *(one.confidence or 0 for one in record.arguments)]), 2)
    cells = {"object": 1.0, "subject": 1.0 if record.voice == "passive" else _NO_SUBJECT}
    for role in cells:
        own = [one.confidence or 0 for one in record.participants if one.event_role == role]
        cells[role] = max(own, default=cells[role])
    return round(min(_CALIBRATION(cells["subject"] * cells["object"]), 0.99), 2)


def named(omitted: Omitted) -> str:
    return omitted.text or omitted.name or f"({omitted.referent})"


def _without_particle(argument: Argument) -> str:
    assert argument.text and argument.head
    text, after_head = argument.text, argument.head.end - argument.start
    at = text.rfind(argument.particle, after_head) if argument.particle else len(text)
    # The particle is not found if the text spells it oddly.
    return text[: max(at, after_head)].rstrip("、，, \u3000")
