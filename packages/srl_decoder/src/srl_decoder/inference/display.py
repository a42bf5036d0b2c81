"""Labelled records for people to read."""

from rolemask_common.errors import printable
from rolemask_common.reporting.document import Document, Piece, Sentences
from srl_decoder.corpus.records import Argument, Record


def as_text(records: list[Record]) -> str:
    """One text's records: the text, then each predicate with its arguments under it."""
    lines = [records[0].text]
    for record in records:
        if record.predicate is None:
            lines.append("  (no predicate)")
            continue
        frame = f" ({record.frame})" if record.frame else ""
        lines.append(f"  {record.text[record.predicate.start : record.predicate.end]}{frame}")
        width = max((len(argument.role) for argument in record.arguments), default=0)
        lines += [
            f"    {a.role:<{width}}  {a.confidence:.2f}  {record.text[a.start : a.end]}"
            for a in record.arguments
        ]
    return printable("\n".join(lines))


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
            piece = Piece(record.text[start:end], 0.55, tag=record.frame or "predicate")
        pieces += [Piece(record.text[position:start]), *([piece] if start < end else [])]
        position = end
    return [*pieces, Piece(record.text[position:])]
