"""Who did what to whom: each argument's column in the event table, which is in the active voice."""

from collections.abc import Sequence
from dataclasses import replace

from srl_decoder.corpus.keyaki import COMPLEMENT, KNOWN_FUNCTIONS
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.japanese.analysis import Tagged
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.modifiers import modifier
from srl_decoder.japanese.phrases import phrase, words_of

EVENT_ROLES = ("subject", "object", "recipient", "causer", "complement", "time", "place")

_IN_ANY_VOICE = {"OB1": "object", COMPLEMENT: "complement", "THT": "complement"}
_IN_ANY_VOICE |= {"TMP": "time", "LOC": "place"}
_IN_ANY_VOICE |= {"Arg0": "subject", "Arg1": "object", "ArgA": "causer"}


def with_event_roles(record: Record, words: Sequence[Tagged], event: Inflection) -> Record:
    """An argument that has its event role already keeps it."""
    functions = {one.role for one in record.participants}
    roles = _IN_ANY_VOICE | _by_voice(event.marks, has_object="OB1" in functions)
    if "OB1" in functions and event.first == event.main and words[event.main].has("EXISTS"):
        # In 私は質問がある, it is the question that exists.
        roles |= {"OB1": "subject", "SBJ": "recipient"}
    elif "SBJ2" in functions:
        # In この宿は朝食が美味しい, it is the breakfast that is good.
        roles["SBJ2"] = roles.pop("SBJ", "subject")
    arguments = tuple(
        replace(one, event_role=one.event_role or _of_stated(one, record, words, event, roles))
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
    if "doubtful" in marks:
        # Its subject either acts or suffers, and an empty cell is better than the wrong person.
        return {}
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
    record: Record,
    words: Sequence[Tagged],
    event: Inflection,
    roles: dict[str, str],
) -> str | None:
    function = argument.role.removeprefix("ArgM").lstrip("-_")
    # A role of the user's own is read as any other particle phrase is.
    function = function if function in (*roles, *KNOWN_FUNCTIONS) else "OBL"
    found, verb = phrase(record.text, words, argument), words[event.first : event.main + 1]
    case, noun = found.case, found.last
    is_someone = noun.has("PERSON") or (noun.has("ORGANISATION") and not noun.has("PLACE"))
    if noun.has("IN_IDIOM"):
        return None
    if words[words_of(words, argument)[-1]].has("DUE"):
        return "time"
    if argument.start >= words[event.end - 1].end and not is_someone:
        # A relative clause's head: the 時期 of 薬を飲んだ時期 did no drinking.
        others = {one.role for one in record.arguments if one is not argument}
        is_left_over = function == "OBL" or (function == "SBJ" and "OB1" in others)
        if is_left_over and noun.has("TIME", "PLACE") and not noun.has("ORGANISATION"):
            return "time" if noun.has("TIME") else "place"
    if function == "SBJ" and roles["OB1"] == "subject" and not is_someone:
        return "place" if noun.has("PLACE") else None
    if function == "SBJ" and found.particle == "が" and "receiving" in event.marks:
        return "subject"
    is_goal = case in ("に", "へ") and function in ("OBL", "OB1", "OB2", "LGS") and not is_someone
    if is_goal and not noun.has("TIME") and noun.has("NOUN"):
        puts = any(word.has("PUTS") for word in verb) and not noun.has("MANNER", "為", "ADJECTIVAL")
        if puts or (noun.has("PLACE") and function in ("OBL", "OB1")):
            return "place"
    if function == "OB1" and case == "に":
        return roles.get("OB2") if is_someone else None
    if found.word.has("もう") and record.text.startswith(("少", "ちょ", "一"), found.word.end):
        return None
    if function not in ("OBL", "ADV", "TMP"):
        return roles.get(function)
    has_agent = not event.marks.isdisjoint({"passive", "receiving"})
    if has_agent and (case == "によ" or (case in ("に", "から") and is_someone)):
        return roles.get("LGS")
    if case in ("に", "へ") and is_someone:
        return roles.get("OB2")
    return _IN_ANY_VOICE.get(modifier(function, record.text, found, case) or "")
