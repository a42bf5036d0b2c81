"""A labelled record, with PropBank roles in place of Keyaki's grammatical functions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from rolemask_common.words import Word, segmenter
from srl_decoder.corpus.keyaki import COMPLEMENT, FUNCTIONS
from srl_decoder.corpus.records import COPULA, Argument, Omitted, Record
from srl_decoder.japanese import modifiers
from srl_decoder.japanese.case_frames import CaseSlot, Clause, case_of
from srl_decoder.japanese.phrases import phrase
from srl_decoder.propbank.model import PropBank, Reading

KNOWN_FUNCTIONS = FUNCTIONS | {COMPLEMENT, "OBL", "THT"}

ArgumentT = TypeVar("ArgumentT", Argument, Omitted)

_CASES = {"subject": "が", "object": "を", "recipient": "に"}
_COPULA = Reading("895", 1.0, [], [])
_CAUSER = ("ArgA", "使役者")
_IN_COPULA = {"SBJ": ("Arg1", "対象"), COMPLEMENT: ("Arg2", "補語相当（は）")}


def convert(record: Record, words: Sequence[Word], model: PropBank) -> Record:
    """Its arguments must have their event roles, which put them into the active voice."""
    assert record.normal_form
    text, functions = record.text, {argument.role for argument in record.arguments}
    is_copula = record.kind == COPULA or record.lemma == "だ"
    roles: dict[Argument | Omitted, tuple[str, str | None]] = {}
    slots: dict[Argument | Omitted, CaseSlot] = {}
    # The stated ones come last, as the inner ones, which have first claim to a role.
    arguments: list[Argument | Omitted] = [*(record.omitted or ()), *record.arguments]
    for argument in arguments:
        function, modifier = argument.role, None
        if isinstance(argument, Omitted):
            slot = _unsaid_slot(argument)
        else:
            found = phrase(text, words, argument)
            slot = CaseSlot.of(_active_case(argument, case_of(found.particle)), text, found.word)
            modifier = modifiers.modifier(function, text, found, slot.case)
        if function not in KNOWN_FUNCTIONS:
            roles[argument] = function, None
        elif modifier:
            roles[argument] = f"ArgM-{modifier}", modifiers.NAMES[modifier]
        elif is_copula:
            roles[argument] = _in_copula(function, functions)
        elif argument.event_role == "causer":
            roles[argument] = _CAUSER
        else:
            slots[argument] = slot
    clause = Clause.of_normal_form(record.normal_form, list(slots.values()))
    reading = _COPULA if is_copula else model.read(clause)
    roles.update(zip(slots, zip(reading.roles, reading.named_roles, strict=True), strict=True))

    def converted(one: ArgumentT) -> ArgumentT:
        return replace(one, role=roles[one][0], named_role=roles[one][1], function=one.role)

    return replace(
        record,
        arguments=tuple(map(converted, record.arguments)),
        omitted=record.omitted and tuple(map(converted, record.omitted)),
        frame=reading.frame,
        frame_name=model.frame_names.get(reading.frame) if reading.frame else None,
        frame_confidence=reading.confidence,
    )


def _in_copula(function: str, functions: set[str]) -> tuple[str, str]:
    if function == "SBJ" and "SBJ2" in functions:
        return "Arg3", "領域"
    return _IN_COPULA.get(function.removesuffix("2"), ("ArgM-ADV", modifiers.NAMES["ADV"]))


def _active_case(argument: Argument | Omitted, written: str) -> str:
    """The case that an argument would have in the thesaurus, whose examples are active."""
    if argument.role == "THT" or (written == "と" and argument.event_role != "subject"):
        return "と"
    if argument.event_role in _CASES:
        return _CASES[argument.event_role]
    if argument.role == "OBL" and written == "が":
        # A topic, or a phrase with だけ or など, that is no subject.
        return ""
    return "に" if argument.role == COMPLEMENT else written


def _unsaid_slot(omitted: Omitted) -> CaseSlot:
    case = _active_case(omitted, {"ガ": "が", "ヲ": "を", "ニ": "に"}[omitted.case])
    if omitted.text is None:
        return CaseSlot(case)
    return CaseSlot.of(case, omitted.text, segmenter()(omitted.text)[-1])
