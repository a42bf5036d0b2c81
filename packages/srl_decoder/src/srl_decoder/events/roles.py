"""Who did what to whom: each argument's column in the event table, which is in the active voice."""

from collections.abc import Sequence
from dataclasses import replace

from rolemask_common.words import Word
from srl_decoder.corpus.keyaki import COMPLEMENT
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.japanese import modifiers
from srl_decoder.japanese.case_frames import case_of
from srl_decoder.japanese.nouns import is_person, is_place
from srl_decoder.japanese.phrases import phrase
from srl_decoder.propbank.convert import KNOWN_FUNCTIONS

EVENT_ROLES = ("subject", "object", "recipient", "causer", "complement", "time", "place")

_IN_ANY_VOICE = {"OB1": "object", COMPLEMENT: "complement", "THT": "complement"}
_IN_ANY_VOICE |= {"TMP": "time", "LOC": "place"}
_IN_ANY_VOICE |= {"Arg0": "subject", "Arg1": "object", "ArgA": "causer"}


def with_event_roles(record: Record, words: Sequence[Word], marks: frozenset[str]) -> Record:
    """`marks` are the predicate's. An argument that has its event role already keeps it."""
    functions = {one.role for one in record.participants}
    roles = _IN_ANY_VOICE | _by_voice(marks, has_object="OB1" in functions)
    if "SBJ2" in functions:
        # In この宿は朝食が美味しい, it is the breakfast that is good.
        roles["SBJ2"] = roles.pop("SBJ")
    arguments = tuple(
        replace(one, event_role=one.event_role or _of_stated(one, record.text, words, marks, roles))
        for one in record.arguments
    )
    stated = {argument.event_role for argument in arguments}
    unsaid = {function: role for function, role in roles.items() if role not in stated}
    omitted = record.omitted and tuple(
        replace(one, event_role=unsaid.get(one.role)) for one in record.omitted
    )
    return replace(record, arguments=arguments, omitted=omitted)


def _by_voice(marks: frozenset[str], has_object: bool) -> dict[str, str]:
    """The roles of the subject, the agent and the second object of the surface."""
    if marks >= {"causative", "passive"}:
        roles = "subject", "causer", "causer"
    elif "causative" in marks:
        roles = "causer", "subject", "subject"
    elif "receiving" in marks:
        roles = "recipient", "subject", "subject"
    elif "passive" in marks:
        roles = "recipient" if has_object else "object", "subject", "recipient"
    else:
        roles = (
            "object" if "result" in marks and not has_object else "subject",
            "subject",
            "recipient",
        )
    return dict(zip(("SBJ", "LGS", "OB2"), roles, strict=True))


def _of_stated(
    argument: Argument,
    text: str,
    words: Sequence[Word],
    marks: frozenset[str],
    roles: dict[str, str],
) -> str | None:
    function, found = argument.role.removeprefix("ArgM").lstrip("-_"), phrase(text, words, argument)
    case = case_of(found.particle)
    # A role of the user's own is read as any other particle phrase is.
    function = function if function in (*roles, *KNOWN_FUNCTIONS) else "OBL"
    if function == "SBJ" and found.particle == "が" and "receiving" in marks:
        return "subject"
    if function in ("OBL", "OB1") and case in ("に", "へ") and is_place(found.word):
        return "place"
    if function == "OB1" and case == "に":
        return roles["OB2"] if is_person(found.word) else None
    if found.word.lemma == "もう" and text.startswith(("少", "ちょ", "一"), found.word.end):
        return None
    if function not in ("OBL", "ADV"):
        return roles.get(function)
    has_agent = not marks.isdisjoint({"passive", "receiving"})
    if has_agent and (case == "によ" or (case in ("に", "から") and is_person(found.word))):
        return roles["LGS"]
    if case in ("に", "へ") and is_person(found.word):
        return roles["OB2"]
    return _IN_ANY_VOICE.get(modifiers.modifier(function, text, found, case) or "")
