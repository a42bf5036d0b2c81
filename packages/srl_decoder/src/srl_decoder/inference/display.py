"""Labelled records for people to read."""

from collections.abc import Iterator

from wcwidth import ljust, wcswidth

from rolemask_common.basics.errors import printable
from rolemask_common.reporting.document import Document, Part, Piece, Sentences, Text
from srl_decoder.corpus.records import NOUN, Argument, Omitted, Record, Span
from srl_decoder.events.table import named

_UNSAID = -0.15
"""The pale colour of an omitted argument."""
_RECORD_COLUMNS: tuple[str, ...] = (
    "lemma",
    "kind",
    "negated",
    "voice",
    "tense",
    "frame",
    "frame_name",
)
_RECORD_COLUMNS += ("frame_confidence", "normal_form")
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
        said: list[tuple[Argument | Omitted, str]]
        said = [(a, record.text[a.start : a.end]) for a in record.arguments]
        said += [(one, f"[{one.text}]" if one.text else named(one)) for one in record.omitted or ()]
        roles = [" ".join(filter(None, (one.role, one.named_role))) for one, _ in said]
        width = max(map(wcswidth, roles), default=0)
        lines += [
            f"    {ljust(role, width)}  {one.confidence:.2f}  {text}"
            for role, (one, text) in zip(roles, said, strict=True)
        ]
    return printable("\n".join(lines))


def _about(record: Record) -> str:
    """What is worth saying of a predicate. Active, non-past and not negated go without saying."""
    marks = [
        record.voice,
        NOUN if record.kind == NOUN else record.tense,
        "negated" if record.negated else None,
    ]
    said = [record.lemma, *(mark for mark in marks if mark not in ("active", "non-past"))]
    said += record.modality or []
    said.append(" ".join(filter(None, (record.frame, record.frame_name))))
    return f" ({', '.join(filter(None, said))})" if any(said) else ""


def rows(record: Record) -> Iterator[dict[str, object]]:
    """A record as flat rows, one for each argument."""

    def characters(span: Span | None) -> str | None:
        return record.text[span.start : span.end] if span else None

    shared = {
        "line": record.line,
        "sentence": characters(record.sentence),
        "predicate": characters(record.predicate),
        "predicate_start": record.predicate and record.predicate.start,
        **{name: getattr(record, name) for name in _RECORD_COLUMNS},
        "modality": ", ".join(record.modality or ()) or None,
    }
    for argument in record.arguments or [None]:
        own = {name: argument and getattr(argument, name) for name in _ARGUMENT_COLUMNS}
        yield shared | own | {"head": characters(argument.head if argument else None)}


def as_html(texts: list[list[Record]], skipped: list[str]) -> str:
    """Each text's records, and the errors of the lines that have none."""
    lines = [line for n, records in enumerate(texts) for line in _lines(records, f"text-{n + 1}")]
    text = (
        "A line for each event. Under an argument stand its role and its confidence. What the "
        "clause leaves unsaid is in brackets, and links to where the text says it."
    )
    parts: list[Part] = (
        [Text(f"Lines that were skipped: {len(skipped):,}", skipped)] if skipped else []
    )
    return Document("Semantic roles", [*parts, Sentences("", lines, text)]).html()


def _lines(records: list[Record], name: str) -> Iterator[list[Piece]]:
    """Each record shows its own sentence. A sentence that has no record stands plain."""
    text, shown, lines = records[0].text, 0, list[tuple[int, list[Piece]]]()
    found = sorted((r for r in records if r.sentence), key=lambda r: r.sentence or ())
    for record in found:
        assert record.sentence
        if (between := text[shown : record.sentence.start]).strip():
            lines.append((shown, [Piece(between)]))
        lines.append((record.sentence.start, _pieces(record, record.sentence)))
        lines[-1][1].extend(_unsaid(one, name) for one in record.omitted or ())
        shown = record.sentence.end
    if text[shown:].strip():
        lines.append((shown, [Piece(text[shown:])]))
    heads = sorted({one.head.start for r in found for one in r.omitted or () if one.head})
    for start, pieces in lines:
        yield list(_with_anchors(pieces, start, heads, name))


def _unsaid(omitted: Omitted, name: str) -> Piece:
    tag = f"{omitted.role} {omitted.confidence:.2f}"
    if omitted.head:
        return Piece(f"[{omitted.text}]", _UNSAID, tag=tag, link=f"{name}-{omitted.head.start}")
    return Piece(named(omitted), _UNSAID, tag=tag)


def _with_anchors(pieces: list[Piece], start: int, heads: list[int], name: str) -> Iterator[Piece]:
    """Each of the `heads` is taken away by the first line that shows it."""
    for piece in pieces:
        end = start if piece.heat == _UNSAID else start + len(piece.text)
        while heads and heads[0] < end:
            yield Piece("", anchor=f"{name}-{heads.pop(0)}")
        yield piece
        start = end


def _pieces(record: Record, sentence: Span) -> list[Piece]:
    pieces, position = [], sentence.start
    for span in sorted(filter(None, (record.predicate, *record.arguments)), key=lambda s: s.start):
        # A predicate that lies inside an argument is drawn as a part of it.
        start, end = max(span.start, position), max(span.end, position)
        if isinstance(span, Argument):
            piece = Piece(record.text[start:end], -0.45, tag=f"{span.role} {span.confidence:.2f}")
        else:
            piece = Piece(record.text[start:end], 0.55, tag=_about(record)[2:-1] or "predicate")
        pieces += [Piece(record.text[position:start]), *([piece] if start < end else [])]
        position = end
    return [*pieces, Piece(record.text[position : sentence.end])]
