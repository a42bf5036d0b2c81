"""A record: one sentence, one predicate and its arguments, by character offsets."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from rolemask_common.errors import UserError, excerpt


@dataclass(frozen=True, order=True)
class Span:
    """`text[start:end]`."""

    start: int
    end: int


@dataclass(frozen=True, order=True)
class Argument(Span):
    role: str
    confidence: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Record:
    """`predicate` is None only where labelling found none. `kind` is a found one's word class."""

    text: str
    predicate: Span | None
    arguments: tuple[Argument, ...] = ()
    id: str | None = None
    frame: str | None = None
    kind: str | None = None
    origin: str = field(default="a record", compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        fields = {
            "id": self.id,
            "text": self.text,
            "predicate": self.predicate and _present(vars(self.predicate)),
            "frame": self.frame,
            "kind": self.kind,
            "arguments": [_present(vars(argument)) for argument in self.arguments],
        }
        return {k: v for k, v in fields.items() if v is not None or k == "predicate"}


def _present(fields: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def make_record(
    text: str,
    predicate: Span | None,
    arguments: Iterable[Argument],
    origin: str,
    **names: str | None,
) -> Record:
    """A record with its arguments in order, or an error that says what is wrong with it."""
    record = Record(text, predicate, tuple(sorted(arguments)), origin=origin, **names)
    if not text.strip():
        raise UserError(f"{origin}: the text is empty")
    for span in filter(None, (predicate, *record.arguments)):
        name = getattr(span, "role", "the predicate")
        if not name.strip():
            raise UserError(f"{origin}: the argument at {span.start}–{span.end} has no role")
        if not 0 <= span.start < span.end <= len(text):
            raise UserError(
                f"{origin}: {name} at {span.start}–{span.end} is empty or out of range, "
                f"in a text of {len(text)} characters"
            )
    if predicate is None and record.arguments:
        raise UserError(f"{origin}: there are arguments but no predicate")
    for pair in pairwise(record.arguments):
        if pair[1].start < pair[0].end:
            first, second = (
                f"{a.role} at {a.start}–{a.end} {excerpt(text[a.start : a.end])}" for a in pair
            )
            raise UserError(f"{origin}: {first} overlaps {second}, which BIO tags cannot hold")
    return record


def get(fields: object, key: str, kind: type | tuple[type, ...], origin: str) -> Any:
    """One field of a JSON object, of the type that it must have."""
    if not isinstance(fields, dict):
        raise UserError(f"{origin}: expected an object with {key}, not {excerpt(fields)}")
    value = fields.get(key)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, kind):
        cause = f"cannot be {excerpt(value)}" if key in fields else "is missing"
        raise UserError(f"{origin}: {key} {cause}")
    return value


def get_name(fields: object, key: str, origin: str) -> str | None:
    """An optional field that names something, by a string or a number."""
    value = get(fields, key, (str, int, type(None)), origin)
    return None if value in (None, "") else str(value)


def from_json(fields: object, origin: str) -> Record:
    def offsets(span: object) -> tuple[int, int]:
        return get(span, "start", int, origin), get(span, "end", int, origin)

    text = get(fields, "text", str, origin)
    found = isinstance(fields, dict) and fields.get("predicate", "") is not None
    predicate = Span(*offsets(get(fields, "predicate", dict, origin))) if found else None
    arguments = [
        Argument(
            *offsets(span),
            get(span, "role", str, origin),
            get(span, "confidence", (int, float, type(None)), origin),
        )
        for span in get(fields, "arguments", list, origin)
    ]
    names = {key: get_name(fields, key, origin) for key in ("id", "frame", "kind")}
    return make_record(text, predicate, arguments, origin, **names)
