"""Records from the bracketed role columns of CoNLL-2005 and CoNLL-2012."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.storage.files import StrPath, location
from srl_decoder.corpus.records import Argument, Record, Span, make_record

_CELL = re.compile(r"(?:\(([^()*\s]+))?\*(\))?")
_ANY_BRACKETS = re.compile(r"(\([^()*\s]+)*\*\)*")
_PREDICATE = "V"
_WORD_2012, _LEMMA_2012, _ROLES_2012 = 3, 6, 11


def is_row(line: str) -> bool:
    cells = line.split()
    return len(cells) > 1 and (
        cells[1:] == ["-"] or any(_ANY_BRACKETS.fullmatch(cell) for cell in cells[2:] or cells[1:])
    )


def read_brackets(lines: Iterable[tuple[int, str]], path: StrPath) -> Iterator[Record]:
    marks = ("#begin document", "#end document")
    rows = (
        (n, [] if line.startswith(marks) else re.findall(r"[^ \t]+", line)) for n, line in lines
    )
    for filled, block in groupby(rows, key=lambda row: bool("".join(row[1]).strip())):
        if filled:
            yield from _records(list(block), path)


def _records(rows: list[tuple[int, list[str]]], path: StrPath) -> Iterator[Record]:
    """A sentence has a column for each of its predicates."""
    origin, first = location(path, rows[0][0]), rows[0][1]
    for number, cells in rows:
        if len(cells) != len(first):
            raise UserError(
                f"{location(path, number)}: {len(cells)} columns, in a sentence with {len(first)}"
            )
    columns = list(zip(*(cells for _, cells in rows), strict=True))
    is_2012 = len(first) > _ROLES_2012 and first[1].isdecimal() and first[2].isdecimal()
    words = columns[_WORD_2012 if is_2012 else 0]
    if words.count("[WORD]") > len(words) / 2:
        raise UserError(f"{origin}: this is an OntoNotes skeleton, whose words are not filled in")
    if words.count("-") > len(words) / 2:
        raise UserError(f"{origin}: the words are missing. Paste them in as the first column")
    text, offsets = _join(words)
    with_verb = [i for i, own in enumerate(columns) if i and any("(V*" in cell for cell in own)]
    roles = columns[_ROLES_2012:-1] if is_2012 else columns[min(with_verb, default=len(first)) :]
    if len(rows) == 1 and "*" in first[1:] and not with_verb:
        # OntoNotes gives a lone word that is no predicate a column all the same.
        yield Record(text, None, origin=origin)
        return
    if not roles:
        if not is_2012 and set(columns[-1]) != {"-"}:
            raise UserError(f"{origin}: a column of roles needs a (V*) for its predicate")
        yield Record(text, None, origin=origin)
    for column in roles:
        spans = list(_spans(column, [location(path, number) for number, _ in rows]))
        if not (verb := next((span for span in spans if span[2] == _PREDICATE), None)):
            raise UserError(f"{origin}: a column of roles needs a (V*) for its predicate")
        arguments = [
            Argument(offsets[start].start, offsets[last].end, "C-V" if role == _PREDICATE else role)
            for start, last, role in spans
            if (start, last, role) != verb
        ]
        lemma, sense = rows[verb[0]][1][_LEMMA_2012:][:2] if is_2012 else ("-", "-")
        frame = None if "-" in (lemma, sense) else f"{lemma}.{sense}"
        predicate = Span(offsets[verb[0]].start, offsets[verb[1]].end)
        yield make_record(text, predicate, arguments, origin, frame=frame)


def _join(words: Iterable[str]) -> tuple[str, list[Span]]:
    """Japanese and Chinese words are joined with nothing, and others with spaces."""
    words = list(words)
    gap = "" if re.search("[ぁ-ヿ一-鿿]", "".join(words)) else " "
    offsets, position = [], 0
    for word in words:
        offsets.append(Span(position, position + len(word)))
        position += len(word) + len(gap)
    return gap.join(words), offsets


def _spans(column: Iterable[str], origins: list[str]) -> Iterator[tuple[int, int, str]]:
    opened: tuple[int, str] | None = None
    for index, (cell, origin) in enumerate(zip(column, origins, strict=True)):
        match = _CELL.fullmatch(cell)
        if not match or (match[1] and opened):
            raise UserError(
                f"{origin}: {excerpt(cell)} is no role's bracket, or lies inside another"
            )
        opened = (index, match[1]) if match[1] else opened
        if match[2] and not opened:
            raise UserError(f"{origin}: {excerpt(cell)} closes no bracket")
        if match[2] and opened:
            yield opened[0], index, opened[1]
            opened = None
    if opened:
        raise UserError(f"{origins[opened[0]]}: the bracket of {opened[1]} is never closed")
