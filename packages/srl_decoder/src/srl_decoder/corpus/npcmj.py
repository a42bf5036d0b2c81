"""Records from NPCMJ-PT, as its users hold it. The word indices rule."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from rolemask_common.basics.errors import UserError, note
from srl_decoder.corpus.records import (
    Argument,
    Record,
    Span,
    get,
    get_name,
    make_record,
    other_keys,
)


def is_entry(fields: object) -> bool:
    return isinstance(fields, dict) and "sentence" in fields and "text" not in fields


def read_entries(entries: Iterable[tuple[object, str]]) -> Iterator[Record]:
    """`entries` pairs each JSON object with its location."""
    oddities: dict[str, list[str]] = {}
    for fields, origin in entries:
        record, found = _record(fields, origin)
        for oddity in found:
            oddities.setdefault(oddity, []).append(origin)
        yield record
    for oddity, origins in oddities.items():
        note(
            f"{len(origins):,} records have {oddity}; their word indices are used. "
            f"The first: {origins[0]}"
        )


def _record(fields: object, origin: str) -> tuple[Record, set[str]]:
    tokens = [token for token in get(fields, "sentence", str, origin).split(" ") if token]
    pieces = [_piece(token) for token in tokens]
    bounds = [0, *accumulate(map(len, pieces))]
    text = "".join(pieces)
    oddities = set()

    def offsets(span: object) -> tuple[int, int]:
        first, last = (get(span, key, int, origin) for key in ("word_start", "word_end"))
        if not 0 <= first <= last < len(tokens):
            raise UserError(
                f"{origin}: words {first} to {last} are out of range, "
                f"in a sentence of {len(tokens)} words"
            )
        start, end = bounds[first], bounds[last + 1]
        surface = span.get("surface") if isinstance(span, dict) else None
        if isinstance(surface, str) and "".join(map(_piece, surface.split(" "))) != text[start:end]:
            oddities.add("a surface that differs from its words")
        if any(i < len(tokens) and tokens[i] != pieces[i] for i in (first, last + 1)):
            oddities.add("a boundary inside a word")
        return start, end

    predicate = get(fields, "predicate", dict, origin)
    arguments = [
        Argument(*offsets(span), re.sub("^ArgM_", "ArgM-", get(span, "argrole", str, origin)))
        for span in get(fields, "args", list, origin)
    ]
    span, sentence = Span(*offsets(predicate)), get_name(fields, "sentenceID", origin)
    names = {
        "id": sentence and f"{sentence}#{int(predicate['word_start'])}",
        "frame": get_name(predicate, "frameID", origin),
        "extra": other_keys(fields, ("sentence", "sentenceID", "predicate", "args")),
    }
    return make_record(text, span, arguments, origin, **names), oddities


def _piece(token: str) -> str:
    return token.removeprefix("##") or token
