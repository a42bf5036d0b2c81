"""Labelled records for people to read."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size

from rolemask_common.errors import printable
from rolemask_common.reporting.document import Document, Piece, Sentences
from srl_decoder.corpus.records import Argument, Record, Span

_RECORD_COLUMNS = ("lemma", "kind", "negated", "voice", "tense", "frame", "frame_name")
_ARGUMENT_COLUMNS = (
    "role",
    "named_role",
    "function",
    "text",
    "particle",
    "start",
    "end",
    "confidence",
)


def as_text(records: list[Record]) -> str:
    """One text's records: the text, then each predicate with its arguments under it."""
    lines = [records[0].text]
    for record in records:
        if record.predicate is None:
            lines.append("  (no predicate)")
            continue
        lines.append(
            f"  {record.text[record.predicate.start : record.predicate.end]}{_about(record)}"
        )
        roles = [" ".join(filter(None, (a.role, a.named_role))) for a in record.arguments]
        width = max(map(cell_len, roles), default=0)
        lines += [
            f"    {set_cell_size(role, width)}  {a.confidence:.2f}  {record.text[a.start : a.end]}"
            for role, a in zip(roles, record.arguments, strict=True)
        ]
    return printable("\n".join(lines))


def _about(record: Record) -> str:
    """What is worth saying of a predicate. Active, non-past and not negated go without saying."""
    marks = [record.voice, record.tense, "negated" if record.negated else None]
    said = [record.lemma, *(mark for mark in marks if mark not in ("active", "non-past"))]
    said.append(" ".join(filter(None, (record.frame, record.frame_name))))
    return f" ({', '.join(filter(None, said))})" if any(said) else ""


def rows(record: Record) -> Iterator[dict[str, object]]:
    """A record as flat rows, one for each argument."""

    def characters(span: Span | None) -> str | None:
        return record.text[span.start : span.end] if span else None

    assert record.predicate
    shared = {
        "line": record.line,
        "sentence": characters(record.sentence),
        "predicate": characters(record.predicate),
        "predicate_start": record.predicate.start,
        **{name: getattr(record, name) for name in _RECORD_COLUMNS},
    }
    for argument in record.arguments or [None]:
        own = {name: argument and getattr(argument, name) for name in _ARGUMENT_COLUMNS}
        yield shared | own | {"head": characters(argument.head if argument else None)}


def as_html(records: list[Record]) -> str:
    text = "A line for each predicate. Under an argument stand its role and its confidence."
    return Document("Semantic roles", [Sentences("", list(map(_pieces, records)), text)]).html()


def _pieces(record: Record) -> list[Piece]:
    pieces, position = [], 0
    for span in sorted(filter(None, (record.predicate, *record.arguments)), key=lambda s: s.start):
        # A predicate that lies inside an argument is drawn as a part of it.
        start, end = max(span.start, position), max(span.end, position)
        if isinstance(span, Argument):
            piece = Piece(record.text[start:end], -0.45, tag=f"{span.role} {span.confidence:.2f}")
        else:
            piece = Piece(record.text[start:end], 0.55, tag=_about(record)[2:-1] or "predicate")
        pieces += [Piece(record.text[position:start]), *([piece] if start < end else [])]
        position = end
    return [*pieces, Piece(record.text[position:])]
