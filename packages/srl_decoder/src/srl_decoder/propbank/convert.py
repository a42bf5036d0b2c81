"""A labelled record, with PropBank roles in place of Keyaki's grammatical functions."""

from collections.abc import Sequence
from dataclasses import replace

from rolemask_common.words import Word
from srl_decoder.corpus.keyaki import COMPLEMENT, FUNCTIONS
from srl_decoder.corpus.records import COPULA, Argument, Record
from srl_decoder.propbank import adjuncts
from srl_decoder.propbank.clause import CaseSlot, Clause, case_of
from srl_decoder.propbank.model import PropBank
from srl_decoder.text.grammar import phrase

KNOWN_FUNCTIONS = FUNCTIONS | {COMPLEMENT, "OBL", "THT"}

_COPULA_FRAME = "895"
_CAUSER = ("ArgA", "使役者")
_IN_COPULA = {"SBJ": ("Arg1", "対象"), COMPLEMENT: ("Arg2", "補語相当（は）")}


def convert(record: Record, words: Sequence[Word], model: PropBank) -> Record:
    """The record's voice must be known. Its arguments are read as in the active voice."""
    assert record.predicate
    text, functions = record.text, {argument.role for argument in record.arguments}
    is_copula = record.kind == COPULA or record.lemma in ("だ", "です")
    roles: dict[Argument, tuple[str, str]] = {}
    slots: dict[Argument, CaseSlot] = {}
    for argument in record.arguments:
        found, function = phrase(text, words, argument), argument.role
        case = _active_case(function, case_of(found.particle), record.voice or "active", functions)
        if role := adjuncts.modifier(function, text, found, case):
            roles[argument] = f"ArgM-{role}", adjuncts.NAMES[role]
        elif is_copula:
            roles[argument] = _in_copula(function, functions)
        elif function == "SBJ" and record.voice == "causative":
            roles[argument] = _CAUSER
        else:
            slots[argument] = CaseSlot.of(case, text, found.word)
    frame = _COPULA_FRAME
    if not is_copula:
        reading = model.read(Clause.of(text, words, record.predicate, list(slots.values())))
        frame = reading.frame
        roles.update(zip(slots, zip(reading.roles, reading.named_roles, strict=True), strict=True))
    arguments = tuple(
        replace(a, role=roles[a][0], named_role=roles[a][1], function=a.role)
        for a in record.arguments
    )
    return replace(
        record, arguments=arguments, frame=frame, frame_name=model.frame_names.get(frame)
    )


def _in_copula(function: str, functions: set[str]) -> tuple[str, str]:
    if function == "SBJ" and "SBJ2" in functions:
        return "Arg3", "領域"
    return _IN_COPULA.get(function.removesuffix("2"), ("ArgM-ADV", adjuncts.NAMES["ADV"]))


def _active_case(function: str, case: str, voice: str, functions: set[str]) -> str:
    """The case that an argument would have in the thesaurus, whose examples are active."""
    if function == "SBJ":
        return "が" if voice != "passive" else "に" if "OB1" in functions else "を"
    if function in ("SBJ2", "LGS"):
        return "が"
    if function == "OB1":
        causee = voice == "causative" and functions.isdisjoint({"OB2", "OBL"})
        return "が" if causee else case if case in ("に", "と") else "を"
    if function == "OB2":
        return "が" if voice == "causative" else case if case not in ("", "が") else "に"
    if function == "THT":
        return "と"
    agent = voice == "passive" and case == "によ" and "LGS" not in functions
    return "が" if agent or (voice == "causative" and case == "に") else case
