"""A labelled record, with PropBank roles in place of Keyaki's grammatical functions."""

from dataclasses import replace
from typing import TypeVar

from rolemask_common.modeling.segmenter import segmenter
from srl_decoder.corpus.keyaki import COMPLEMENT, KNOWN_FUNCTIONS
from srl_decoder.corpus.records import CASES, COPULA, Argument, Omitted, Record
from srl_decoder.japanese.analysis import Analysis
from srl_decoder.japanese.case_frames import (
    COPULA_LEMMA,
    NAMED_ROLES,
    OBJECT,
    QUOTATION,
    RECIPIENT,
    SUBJECT,
    CaseSlot,
    Clause,
)
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.modifiers import modifier
from srl_decoder.japanese.phrases import phrase
from srl_decoder.propbank.model import Framed, PropBank

ArgumentT = TypeVar("ArgumentT", Argument, Omitted)

_CASES = {"subject": SUBJECT, "object": OBJECT, "recipient": RECIPIENT}
_COPULA = Framed("895", 1.0, [], [])
_IN_COPULA = {"SBJ": "Arg1", COMPLEMENT: "Arg2"}


def convert(record: Record, analysis: Analysis, event: Inflection, model: PropBank) -> Record:
    """Its arguments must have their event roles, which put them into the active voice."""
    assert record.normal_form
    text, functions = record.text, {argument.role for argument in record.arguments}
    is_copula = record.kind == COPULA or record.lemma == COPULA_LEMMA
    roles: dict[Argument | Omitted, tuple[str, str | None]] = {}
    slots: dict[Argument | Omitted, CaseSlot] = {}
    # The stated ones come last, as the inner ones, which have first claim to a role.
    arguments: list[Argument | Omitted] = [*(record.omitted or ()), *record.arguments]
    for argument in arguments:
        function, by_rule = argument.role, None
        if isinstance(argument, Omitted):
            slot = _unsaid_slot(argument)
        else:
            found = phrase(*analysis, argument)
            slot = CaseSlot.of(_active_case(argument, found.case), text, found.word)
            by_rule = (name := modifier(function, text, found, slot.case)) and f"ArgM-{name}"
        if not by_rule and (is_copula or argument.event_role == "causer"):
            by_rule = _in_copula(function, functions) if is_copula else "ArgA"
        if function not in KNOWN_FUNCTIONS:
            roles[argument] = function, None
        elif by_rule:
            roles[argument] = by_rule, NAMED_ROLES[by_rule]
        else:
            slots[argument] = slot
    clause = Clause.of_normal_form(record.normal_form, list(slots.values()))
    reading = _COPULA if is_copula else model.read(clause)
    roles.update(zip(slots, zip(reading.roles, reading.named_roles, strict=True), strict=True))

    def converted(one: ArgumentT) -> ArgumentT:
        return replace(one, role=roles[one][0], named_role=roles[one][1], function=one.role)

    return replace(
        record,
        arguments=tuple(
            sorted([*map(converted, record.arguments), *_denial(record, analysis, event)])
        ),
        omitted=record.omitted and tuple(map(converted, record.omitted)),
        frame=reading.frame,
        frame_name=model.frame_names.get(reading.frame) if reading.frame else None,
        frame_confidence=reading.confidence,
    )


def _denial(record: Record, analysis: Analysis, event: Inflection) -> list[Argument]:
    """The auxiliary that denies, unless the denial is another predicate's or lies in a span."""
    if event.denial is None or not (word := analysis.words[event.denial]).has("DENIES"):
        return []
    spans = filter(None, (record.predicate, *record.arguments))
    if any(span.start < word.end and word.start < span.end for span in spans):
        return []
    return [Argument(word.start, word.end, "ArgM-NEG", 1.0, named_role=NAMED_ROLES["ArgM-NEG"])]


def _in_copula(function: str, functions: set[str]) -> str:
    if function == "SBJ" and "SBJ2" in functions:
        return "Arg3"
    return _IN_COPULA.get(function.removesuffix("2"), "ArgM-ADV")


def _active_case(argument: Argument | Omitted, written: str) -> str:
    """The case that an argument would have in the thesaurus, whose examples are active."""
    if argument.role == "THT" or (written == QUOTATION and argument.event_role != "subject"):
        return QUOTATION
    if argument.event_role in _CASES:
        return _CASES[argument.event_role]
    if argument.role == "OBL" and written == SUBJECT:
        # A topic, or a phrase with だけ or など, that is no subject.
        return ""
    return RECIPIENT if argument.role == COMPLEMENT else written


def _unsaid_slot(omitted: Omitted) -> CaseSlot:
    case = _active_case(omitted, (SUBJECT, OBJECT, RECIPIENT)[CASES.index(omitted.case)])
    if omitted.text is None:
        return CaseSlot(case)
    return CaseSlot.of(case, omitted.text, segmenter()(omitted.text)[-1])
