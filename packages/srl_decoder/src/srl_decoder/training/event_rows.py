"""Reading an event table that a person has worked on."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.basics.label_names import fold, plain
from rolemask_common.storage import files
from rolemask_common.storage.columns import TITLE_LINES, Dialect, InputRow
from rolemask_common.storage.result_table import as_cell
from rolemask_common.storage.sheets import Uncomputed
from rolemask_common.storage.tables import InputText, read_rows, suffix
from srl_decoder.events.table import AS_LABELLED, CHECKED, TAKEN_NAMES, TEXT
from srl_decoder.inference.conversations import as_turns
from srl_decoder.inference.reading import Request
from srl_decoder.japanese.roles import EVENT_ROLES
from srl_decoder.training.cells import stands_in

_NEEDED = ("line", "sentence", "normal_form", "event")
_YES = frozenset({"yes", "y", "true", "1", "ok", "x", "o", "✓", "✔", "☑", "○", "◯", "〇"})
_NO = frozenset({"", "no", "n", "false", "0"})
_NEW = " (new)"
_QUOTED_FORMULA = re.compile(r"^'(?=\s*[-+=@])")
"""As our CSV has a text that a spreadsheet would compute."""


class EventRow(NamedTuple):
    """`cells` are those of the roles. Only a workbook keeps them `as_labelled` too."""

    origin: str
    event: int | None
    sentence: str
    normal_form: str
    cells: dict[str, str]
    marked: bool
    as_labelled: dict[str, str] | None
    confidence: str | None


class TableText(NamedTuple):
    """Unless it `is_whole`, the text is put together from the sentences that have a row."""

    request: Request
    rows: list[EventRow]
    is_whole: bool


def is_event_table(path: str, encoding: str) -> bool:
    """A .tsv or .txt file may hold CoNLL's columns instead."""
    if suffix(path) not in (".tsv", ".txt") or not os.path.isfile(path):
        return suffix(path) in (".csv", ".xlsx")
    lines = islice(files.read_lines(path, encoding), TITLE_LINES)
    return any("normal_form" in map(fold, re.split('[\t,;"]', line)) for _, line in lines)


def read_event_table(
    path: str, encoding: str, speaker: str | None, conversation: str | None
) -> list[TableText]:
    turn_columns = list(filter(None, (speaker, conversation)))
    read = list(_sound_rows(path, encoding, turn_columns))
    names = _our_names(list(read[0].every))
    cells = [{name: _text(row.every.get(column)) for name, column in names.items()} for row in read]
    # A text that --on-error skipped has a row with no event.
    pairs = [(row, own) for row, own in zip(read, cells, strict=True) if not own.get("error")]
    grouped = _by_text(pairs)
    texts = [_text_of([own for _, own in group]) for group in grouped]
    roles = {name: names[name] for name in EVENT_ROLES if name in names}
    roles |= _own_roles(grouped, texts, names, turn_columns)
    if not roles:
        raise UserError(f"{path}: it has none of the columns {', '.join(EVENT_ROLES)}")
    inputs = (
        InputText(text, number, row.origin, dict(zip(turn_columns, row.cells[4:], strict=True)))
        for number, (text, ((row, _), *_)) in enumerate(zip(texts, grouped, strict=True), 1)
    )
    requests = (
        as_turns(inputs, speaker, conversation)
        if turn_columns
        else {text.line: Request(text.text, text.origin, text.line) for text in inputs}
    )
    return [
        TableText(
            requests[number],
            [_event_row(row, own, roles) for row, own in group],
            any(own.get(TEXT) for _, own in group),
        )
        for number, group in enumerate(grouped, 1)
    ]


_Row = tuple[InputRow, dict[str, str]]
"""With the cells of our columns."""


def _sound_rows(path: str, encoding: str, also: Sequence[str]) -> Iterator[InputRow]:
    try:
        for row in read_rows(path, [*_NEEDED, *also], Dialect(encoding)):
            if row.error:
                raise UserError(row.error)
            if any(isinstance(cell, Uncomputed) for cell in row.every.values()):
                raise UserError(f"{row.origin}: a formula has no stored value. Type the text")
            yield row
    except UserError as error:
        # The reader's own advice names options that adapt lacks.
        cause, advice, _ = str(error).partition(" Name yours with")
        more = " adapt reads what label --output or label --format csv wrote" * bool(advice)
        raise UserError(cause + more) from None


def _text(cell: object) -> str:
    return _QUOTED_FORMULA.sub("", as_cell(cell))


def _our_names(header: Sequence[str]) -> dict[str, str]:
    """Each of our columns, as this table calls it. A kept column may have taken its name."""
    called = {fold(name): name for name in header}
    found = {name: called.get(name + _NEW, called.get(name)) for name in TAKEN_NAMES}
    return {name: column for name, column in found.items() if column}


def _by_text(rows: Sequence[_Row]) -> list[list[_Row]]:
    """In the order of lines and events, however the table was sorted."""
    texts, groups = dict[int, str](), defaultdict[tuple[int, str], list[_Row]](list)
    for row, cells in rows:
        if cells.get(TEXT):
            texts.setdefault(_number(row, cells, "line"), cells[TEXT])
    seen: dict[object, str] = {}
    for row, cells in rows:
        line = _number(row, cells, "line")
        key = line, cells.get(TEXT) or texts.get(line, "")
        if not cells["sentence"].strip():
            raise UserError(f"{row.origin}: the sentence is missing")
        groups[key].append((row, cells))
        if cells["event"].strip():
            first = seen.setdefault((key, _number(row, cells, "event")), row.origin)
            if first != row.origin:
                raise UserError(f"{row.origin}: it has the line and the event of {first}")
    return [
        sorted(groups[key], key=lambda pair: int(plain(pair[1]["event"]) or 0))
        for key in sorted(groups)
    ]


def _number(row: InputRow, cells: Mapping[str, str], name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", number := plain(cells[name]).replace(",", "")):
        raise UserError(f"{row.origin}: {name} must be a number, not {excerpt(cells[name])}")
    return int(number)


def _text_of(rows: Sequence[Mapping[str, str]]) -> str:
    if whole := next((row[TEXT] for row in rows if row.get(TEXT)), None):
        return whole
    sentences = [""]
    for sentence in (row["sentence"].strip() for row in rows):
        # Where two clauses share a verb, the second one's sentence is the end of the first's.
        sentences += [sentence] * (not sentences[-1].endswith(sentence))
    return "\n".join(sentences[1:])


def _own_roles(
    grouped: Sequence[Sequence[_Row]],
    texts: Sequence[str],
    names: Mapping[str, str],
    turn_columns: Sequence[str],
) -> dict[str, str]:
    """The other columns whose cells are mostly words of their texts. Kept ones come first."""
    header = list(grouped[0][0][0].every) if grouped else [names["sentence"]]
    roles, others = {}, []
    for column in header:
        if column in names.values() or fold(column) in map(fold, turn_columns):
            continue
        found = [
            stands_in(cell, text)
            for group, text in zip(grouped, texts, strict=True)
            for row, _ in group
            if (cell := _text(row.every[column]).strip())
        ]
        is_kept = header.index(column) < header.index(names["sentence"])
        # A column with no name goes by its number.
        if not is_kept and not column.isdecimal() and 2 * sum(found) >= len(found):
            roles[column.strip()] = column
        elif found:
            others.append(column)
    if others:
        note(
            f"Nothing is learned from the columns {', '.join(others)}. A role of your own has a "
            "name, stands to the right of sentence, and holds words of the text. A "
            "conversation needs --speaker-column and --conversation-column, as label did"
        )
    return roles


def _event_row(row: InputRow, cells: Mapping[str, str], roles: Mapping[str, str]) -> EventRow:
    if (mark := plain(cells.get(CHECKED, "")).rstrip("\ufe0f")) not in _YES | _NO:
        raise UserError(
            f"{row.origin}: {CHECKED} is {excerpt(cells[CHECKED])}. Write yes, or leave it empty"
        )
    return EventRow(
        row.origin,
        _number(row, cells, "event") if cells["event"].strip() else None,
        cells["sentence"].strip(),
        cells["normal_form"].strip(),
        {role: _text(row.every[column]).strip() for role, column in roles.items()},
        mark in _YES,
        _as_labelled(cells.get(AS_LABELLED), row.origin),
        cells.get("confidence"),
    )


def _as_labelled(cell: str | None, origin: str) -> dict[str, str] | None:
    if not cell:
        return None
    try:
        return {name: text.strip() for name, text in json.loads(cell).items()}
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f"{origin}: {AS_LABELLED} is not as label wrote it. Empty it") from None
