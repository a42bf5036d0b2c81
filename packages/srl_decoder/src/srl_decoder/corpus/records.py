"""A record: one sentence, one predicate and its arguments, by character offsets."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, cast

from rolemask_common.basics.errors import UserError, excerpt

COPULA, NOUN = "copula", "noun"
"""Kinds of predicate. A NOUN has arguments, but no verb, adjective or copula."""
CASES = NOMINATIVE, ACCUSATIVE, DATIVE = ("ガ", "ヲ", "ニ")
PERSONS = ("writer", "reader")
REFERENTS = (*PERSONS, "someone", "something")


@dataclass(frozen=True, order=True)
class Span:
    """`text[start:end]`."""

    start: int
    end: int

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True, order=True)
class Argument(Span):
    """Labelling adds the fields after `role`. Arguments are compared without them."""

    role: str
    confidence: float | None = field(default=None, compare=False)
    text: str | None = field(default=None, compare=False)
    head: Span | None = field(default=None, compare=False)
    particle: str | None = field(default=None, compare=False)
    named_role: str | None = field(default=None, compare=False)
    function: str | None = field(default=None, compare=False)
    event_role: str | None = field(default=None, compare=False)
    """Its column in the event table."""

    def to_json(self) -> dict[str, object]:
        fields = _present(vars(self))
        # A described argument without a particle says so.
        return fields | {"particle": self.particle} if self.head else fields


@dataclass(frozen=True)
class Omitted:
    """An argument that its clause leaves unsaid: a place in the text, or one of the REFERENTS.

    A corpus may give neither, when it marks only that something is left out.
    """

    case: str
    role: str
    confidence: float | None = None
    start: int | None = None
    end: int | None = None
    text: str | None = None
    head: Span | None = None
    referent: str | None = None
    named_role: str | None = None
    function: str | None = None
    event_role: str | None = None
    name: str | None = None
    """Who the writer or the reader is, where the speakers are known."""
    line: int | None = None
    """That of the earlier turn which has the `text`. There are no offsets then."""

    @property
    def span(self) -> Span | None:
        return None if self.start is None or self.end is None else Span(self.start, self.end)

    def to_json(self) -> dict[str, object]:
        return _present(vars(self))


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
    line: int | None = field(default=None, compare=False)
    sentence: Span | None = field(default=None, compare=False)
    lemma: str | None = field(default=None, compare=False)
    negated: bool | None = field(default=None, compare=False)
    voice: str | None = field(default=None, compare=False)
    tense: str | None = field(default=None, compare=False)
    frame_name: str | None = field(default=None, compare=False)
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The keys of the user's own."""
    normal_form: str | None = field(default=None, compare=False)
    modality: list[str] | None = field(default=None, compare=False)
    frame_confidence: float | None = field(default=None, compare=False)
    omitted: tuple[Omitted, ...] | None = field(default=None, compare=False)
    """None where nothing looked for them."""
    moved: Mapping[Span, Span] = field(default_factory=dict, compare=False, repr=False)
    """Each span that its edited `text` placed, with the offsets that the file gave for it."""
    event: int | None = field(default=None, compare=False)
    """Its number in its text, from 1."""
    subject_entity: str | None = field(default=None, compare=False)
    object_entity: str | None = field(default=None, compare=False)
    topic: str | None = field(default=None, compare=False)
    statement: str | None = field(default=None, compare=False)
    deadline: str | None = field(default=None, compare=False)
    link: str | None = field(default=None, compare=False)
    linked_to: int | None = field(default=None, compare=False)

    @property
    def participants(self) -> list[Argument | Omitted]:
        return [*self.arguments, *(self.omitted or ())]

    def to_json(self) -> dict[str, object]:
        fields = {
            "id": self.id,
            "text": self.text,
            "predicate": self.predicate and vars(self.predicate).copy(),
            "frame": self.frame,
            "kind": self.kind,
            **_present({name: getattr(self, name) for name in _RECORD_DETAILS}),
            "arguments": [argument.to_json() for argument in self.arguments],
            "omitted": None if self.omitted is None else [one.to_json() for one in self.omitted],
        }
        ours = {k: v for k, v in fields.items() if v is not None or k == "predicate"}
        for name in EVENT_DETAILS if self.event else ():
            ours[name + _OURS * (name in self.extra)] = getattr(self, name)
        return ours | {key: value for key, value in self.extra.items() if key not in ours}


_RECORD_DETAILS = {"frame_name": str, "frame_confidence": float, "line": int, "sentence": Span}
_RECORD_DETAILS |= {"lemma": str, "normal_form": str, "negated": bool, "voice": str, "tense": str}
_RECORD_DETAILS |= {"modality": list}
EVENT_DETAILS = {"event": int, "subject_entity": str, "object_entity": str, "topic": str}
EVENT_DETAILS |= {"statement": str, "deadline": str, "link": str, "linked_to": int}
_OURS = " (new)"
"""What follows the name of one of the EVENT_DETAILS, if the user has a key of that name."""
_ROLE_DETAILS = {"text": str, "head": Span, "named_role": str, "function": str, "event_role": str}
_ARGUMENT_DETAILS = _ROLE_DETAILS | {"particle": str}
_OMITTED_DETAILS = _ROLE_DETAILS | {"confidence": float, "start": int, "end": int, "referent": str}
_OMITTED_DETAILS |= {"name": str, "line": int}


def _present(fields: dict[str, object]) -> dict[str, object]:
    return {
        name: vars(value).copy() if isinstance(value, Span) else value
        for name, value in fields.items()
        if value is not None
    }


def _details(fields: Any, kinds: Mapping[str, type]) -> dict[str, Any]:
    """Those of the right type. A user's own key of such a name is none of them."""
    found = {name: fields.get(name) for name in kinds}
    for name, value in found.items():
        if isinstance(value, dict) and all(type(value.get(k)) is int for k in ("start", "end")):
            found[name] = Span(value["start"], value["end"])
    return {name: value for name, value in found.items() if type(value) is kinds[name]}


def make_record(
    text: str,
    predicate: Span | None,
    arguments: Iterable[Argument],
    origin: str,
    **names: Any,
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
    text, moved = get(fields, "text", str, origin), dict[Span, Span]()

    def placed(phrase: Any) -> Any:
        return _placed(phrase, text, origin, moved)

    def offsets(span: object) -> tuple[int, int]:
        return get(span, "start", int, origin), get(span, "end", int, origin)

    found = isinstance(fields, dict) and fields.get("predicate", "") is not None
    predicate = Span(*offsets(placed(get(fields, "predicate", dict, origin)))) if found else None
    arguments = [
        Argument(
            *offsets(span),
            get(span, "role", str, origin),
            get(span, "confidence", (int, float, type(None)), origin),
            **_details(span, _ARGUMENT_DETAILS),
        )
        for span in map(placed, get(fields, "arguments", list, origin))
    ]
    names = {key: get_name(fields, key, origin) for key in ("id", "frame", "kind")}
    known = names | _details(fields, _RECORD_DETAILS) | _omitted(fields, origin, placed)
    keys = _event_keys(fields)
    extra = other_keys(fields, {"text", "predicate", "arguments", *known, *keys})
    known |= _details({name: cast(dict, fields)[key] for key, name in keys.items()}, EVENT_DETAILS)
    return make_record(text, predicate, arguments, origin, extra=extra, moved=moved, **known)


def _event_keys(fields: Any) -> dict[str, str]:
    """The keys that hold the EVENT_DETAILS. A record has all of them, or they are the user's."""
    keys = {name + _OURS * (name + _OURS in fields): name for name in EVENT_DETAILS}
    return keys if keys.keys() <= fields.keys() else {}


def _placed(phrase: Any, text: str, origin: str, moved: dict[Span, Span]) -> Any:
    """A phrase's fields, with its `text` and its offsets in agreement. `moved` gets any move."""
    if not (isinstance(phrase, dict) and isinstance(wanted := phrase.get("text"), str)):
        return phrase
    has_offsets = not (phrase.get("start") is None and phrase.get("end") is None)
    written = Span(
        *(get(phrase, key, int, origin) if has_offsets else 0 for key in ("start", "end"))
    )
    there = text[written.start : written.end]
    if has_offsets and "".join(there.split()) == "".join(wanted.split()):
        return phrase
    starts = range(len(text) if wanted else 0)
    places = [Span(at, at + len(wanted)) for at in starts if text.startswith(wanted, at)]
    head = _details(phrase, {"head": Span}).get("head")
    kept = {k: v for k, v in phrase.items() if k not in ("head", "particle", "referent")}
    # The head is of the phrase as it was labelled, so offsets that have left it are the edit.
    if has_offsets and head and not written.holds(head) and any(p.holds(head) for p in places):
        return kept | {"text": there}
    if len(places) != 1:
        raise UserError(
            f"{origin}: {excerpt(wanted)} stands {'more than once' if places else 'nowhere'} in "
            "the text, and not at its start and end. Give it the right ones, or delete its text"
        )
    if has_offsets:
        moved[places[0]] = written
    return kept | vars(places[0])


def _omitted(fields: Any, origin: str, placed: Callable[[Any], Any]) -> dict[str, Any]:
    """Nothing if the record has no such key, or one of the user's own."""
    found = fields.get("omitted")
    if not isinstance(found, list) or not all(isinstance(o, dict) and "case" in o for o in found):
        return {}
    names = [[get(one, key, str, origin) for key in ("case", "role")] for one in found]
    pairs = zip(names, (one if "line" in one else placed(one) for one in found), strict=True)
    return {"omitted": tuple(Omitted(c, r, **_details(o, _OMITTED_DETAILS)) for (c, r), o in pairs)}


def other_keys(fields: Any, known: Collection[str]) -> dict[str, Any]:
    """A run's stored predictions can be read as records, and their `gold` is no user's key."""
    return {key: value for key, value in fields.items() if key not in known and key != "gold"}
