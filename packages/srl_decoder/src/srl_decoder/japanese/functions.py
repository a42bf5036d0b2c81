"""From the event table back to the surface: the function that puts a phrase in a column."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

from srl_decoder.corpus.keyaki import COMPLEMENT
from srl_decoder.corpus.records import (
    ACCUSATIVE,
    DATIVE,
    NOMINATIVE,
    Argument,
    Omitted,
    Record,
    Span,
)
from srl_decoder.japanese.analysis import Analysis
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.phrases import phrase, words_of
from srl_decoder.japanese.roles import with_event_roles

_FUNCTIONS = {
    "subject": ("SBJ", "LGS", "OB2", "OB1", "Arg0"),
    "object": ("OB1", "SBJ", "Arg1"),
    "recipient": ("OB2", "SBJ", "OBL", "Arg2"),
    "causer": ("SBJ", "LGS", "ArgA"),
    "complement": (COMPLEMENT, "THT"),
    "time": ("TMP", "ArgM-TMP"),
    "place": ("LOC", "ArgM-LOC"),
}
_CASES = {"SBJ": NOMINATIVE, "OB1": ACCUSATIVE, "OB2": DATIVE, "LGS": DATIVE}
_LONGEST_PARTICLE = 5
"""In words, as につきましては."""


def with_particles(analysis: Analysis, span: Span, predicate: Span) -> Span:
    """Its whole words and, before its predicate, the particles that close them."""
    text, words = analysis
    own = words_of(words, span)
    whole = Span(words[own[0]].start, words[own[-1]].end)
    for word in reversed(words[own.stop :][:_LONGEST_PARTICLE]):
        longer = Span(whole.start, word.end)
        particle = phrase(text, words, longer).particle or ""
        if word.end <= predicate.start and particle.endswith(text[whole.end : word.end]):
            return longer
    return whole


def may_be_stated(analysis: Analysis, span: Span, event: Inflection) -> bool:
    """Whether a phrase, with its particles, stands where an argument of this predicate could."""
    text, words = analysis
    own, particle = words_of(words, span), phrase(text, words, span).particle
    if own.start >= event.end:
        # The noun that a relative clause is about.
        return own.start == event.end and not words[event.end - 1].has("#助詞")
    return own.stop == event.first or particle not in (None, "の")


def with_functions(
    record: Record, analysis: Analysis, event: Inflection, known: Collection[str]
) -> Record:
    """Each participant that has no role gets one of the `known` that gives its `event_role`.

    Where none does, it gets the usual one, if that is known, and loses its `event_role`.
    """
    new = [one for one in record.participants if not one.role]
    choices: dict[str, Sequence[str]] = {}
    for one in new:
        assert one.event_role
        is_stated = isinstance(one, Argument)
        case = phrase(*analysis, one).case if isinstance(one, Argument) else ""
        usual = _in_order(one.event_role, case, event)
        own = [name for name in usual if name in known and (is_stated or name in _CASES)]
        choices.setdefault(one.event_role, own or [""])

    def tried(functions: Mapping[str, str]) -> Record:
        found = with_event_roles(_given(record, functions), analysis.words, event)
        pairs = zip(record.participants, found.participants, strict=True)
        checked = [
            b if a.event_role == b.event_role else replace(b, event_role=None) for a, b in pairs
        ]
        arguments = tuple(one for one in checked if isinstance(one, Argument))
        omitted = tuple(one for one in checked if isinstance(one, Omitted))
        return replace(record, arguments=arguments, omitted=omitted)

    ways = (tried(dict(zip(choices, way, strict=True))) for way in product(*choices.values()))
    return max(ways, key=lambda way: sum(bool(one.event_role) for one in way.participants))


def _in_order(column: str, case: str, event: Inflection) -> Sequence[str]:
    is_patient = column == "object" and "passive" in event.marks and case != "を"
    if is_patient or (column, case) == ("complement", "と"):
        return sorted(_FUNCTIONS[column], key=lambda name: name not in ("SBJ", "THT"))
    return _FUNCTIONS[column]


def _given(record: Record, functions: Mapping[str, str]) -> Record:
    """With the function of its column for each participant that has none."""
    arguments = (
        one if one.role else replace(one, role=functions[str(one.event_role)], event_role=None)
        for one in record.arguments
    )
    omitted = (
        replace(one, role=role, case=one.case or _CASES.get(role, ""))
        for one in record.omitted or ()
        for role in [one.role or functions[str(one.event_role)]]
    )
    return replace(record, arguments=tuple(arguments), omitted=tuple(omitted))
