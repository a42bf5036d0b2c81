"""Records as CoNLL-style columns: a word a line, and a blank line after each record."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.modeling.segmenter import Segmenter
from rolemask_common.storage.files import StrPath, json_line, location
from srl_decoder.corpus import bio
from srl_decoder.corpus.records import Argument, Record, Span, make_record

PREDICATE = "V"

_FIELD = re.compile(r"#\s*(id|frame|text)\s*=\s?(.*)")
_TAG = re.compile(r"O|[BI]-\S.*")


def write_columns(record: Record, segment: Segmenter) -> str:
    """Words are cut at any span's edge, so that the record is read back as it was."""
    assert record.predicate
    text, spans = record.text, (record.predicate, *record.arguments)
    edges = {edge for span in spans for edge in (span.start, span.end)}
    if any(text[s.start : s.end] != text[s.start : s.end].strip() for s in spans):
        raise UserError(
            f"{record.origin}: columns cannot hold a span that starts or ends in a space"
        )
    if any(re.search(r"[\t\r\n]", argument.role) for argument in record.arguments):
        raise UserError(f"{record.origin}: columns cannot hold a role with a tab or a line break")
    words = [
        piece
        for word in segment(text)
        for piece in pairwise(
            sorted({word.start, word.end} | {e for e in edges if word.start < e < word.end})
        )
    ]
    predicate = Argument(record.predicate.start, record.predicate.end, PREDICATE)
    columns = [
        [text[start:end] for start, end in words],
        bio.tag_words(words, [predicate]),
        bio.tag_words(words, record.arguments),
    ]
    fields = {"id": record.id, "frame": record.frame, "text": text}
    lines = [f"# {name} = {json_line(value)}" for name, value in fields.items() if value]
    return "\n".join([*lines, *map("\t".join, zip(*columns, strict=True)), ""])


def is_row(line: str) -> bool:
    cells = _cells(line)
    return len(cells) > 1 and bool(_TAG.fullmatch(cells[-1]))


def read_columns(lines: Iterable[tuple[int, str]], path: StrPath) -> Iterator[Record]:
    for filled, block in groupby(lines, key=lambda line: bool(line[1].strip())):
        if filled:
            yield from _record(list(block), path)


def _cells(line: str) -> list[str]:
    cells = line.strip(" \t").split("\t" if "\t" in line.strip(" \t") else " ")
    return [cell.strip(" ") for cell in cells if cell.strip(" ")]


def _record(lines: list[tuple[int, str]], path: StrPath) -> Iterator[Record]:
    origin = location(path, lines[0][0])
    fields: dict[str, str] = {}
    rows: list[list[str]] = []
    for number, line in lines:
        if match := _FIELD.fullmatch(line):
            fields[match[1]] = _unquoted(match[2].strip(" \t"))
        elif is_row(line) or not line.startswith("#"):
            rows.append(_row(_cells(line), rows[-1] if rows else None, location(path, number)))
    if not rows:
        if fields:
            raise UserError(f"{origin}: no words follow these comments")
        return
    text = fields.pop("text", None) or "".join(row[0] for row in rows)
    words = _align([row[0] for row in rows], text, origin)
    found = [
        [Argument(words[first][0], words[last][1], role) for first, last, role in bio.chunks(tags)]
        for tags in list(zip(*rows, strict=True))[1:]
    ]
    predicates = [span for span in found[0] if span.role == PREDICATE]
    if len(predicates) != 1 or (len(found) > 1 and found[0] != predicates):
        raise UserError(
            f"{origin}: the second column needs one B-{PREDICATE} for the predicate, "
            "with the roles beside it or in a third column"
        )
    arguments = [span for span in found[-1] if span is not predicates[0]]
    yield make_record(
        text, Span(predicates[0].start, predicates[0].end), arguments, origin, **fields
    )


def _row(cells: list[str], before: list[str] | None, origin: str) -> list[str]:
    if len(cells) not in ((len(before),) if before else (2, 3)):
        raise UserError(f"{origin}: expected a word and one or two BIO tags, alike on every line")
    for column, tag in list(enumerate(cells))[1:]:
        if not _TAG.fullmatch(tag):
            raise UserError(f"{origin}: {excerpt(tag)} is not a BIO tag")
        if not bio.may_follow(before[column] if before else None, tag):
            raise UserError(f"{origin}: {excerpt(tag)} does not carry on a span of its role")
    return cells


def _unquoted(value: str) -> str:
    quoted = re.fullmatch(
        r'"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})*"', value
    )
    return json.loads(value) if quoted else value


def _align(words: list[str], text: str, origin: str) -> list[tuple[int, int]]:
    offsets, position = [], 0
    for word in words:
        start = text.find(word, position)
        if start < 0 or text[position:start].strip():
            raise UserError(f"{origin}: {excerpt(word)} is not the next word of the text")
        position = start + len(word)
        offsets.append((start, position))
    if text[position:].strip():
        raise UserError(f"{origin}: the text goes on after the last word")
    return offsets
