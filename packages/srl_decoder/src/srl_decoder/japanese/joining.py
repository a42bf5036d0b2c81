"""The arguments of an event whose auxiliaries were tagged as clauses of their own."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from srl_decoder.corpus.keyaki import COMPLEMENT
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.japanese.analysis import Tagged
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.phrases import noun_phrase, phrase, words_of

BY_RULE = 0.5
"""The confidence of an argument that no network found."""
_ONE_EACH = frozenset({"SBJ", "OB1", "LGS", COMPLEMENT})


def join(
    parts: Sequence[Record], words: Sequence[Tagged], event: Inflection, roles: Collection[str]
) -> tuple[Argument, ...]:
    """Those of its labelled parts, in Keyaki's functions. The likelier of two stays."""
    start, end = words[event.first].start, words[event.end - 1].end
    offered = [
        own if (own := _of_event(argument, part, words, event)).role in roles else argument
        for part in parts
        for argument in part.arguments
        if argument.end <= start or end <= argument.start
        # The tagger may take the の of ので for the head of a relative clause.
        if not words[words_of(words, argument)[0]].value("link") or argument.start < end
    ]
    kept: list[Argument] = []
    for argument in sorted(
        (_whole(one, words) for one in offered), key=lambda one: -(one.confidence or 0)
    ):
        taken = {one.role for one in kept} & _ONE_EACH if len(parts) > 1 else ()
        apart = all(one.end <= argument.start or argument.end <= one.start for one in kept)
        if apart and argument.role not in taken:
            kept.append(argument)
    if "passive" in event.marks and "LGS" not in {one.role for one in kept}:
        kept = _with_agent(kept, event.first, words)
    return tuple(sorted(kept))


def _whole(argument: Argument, words: Sequence[Tagged]) -> Argument:
    """No phrase starts with a suffix, as the 様を of 皆様を would."""
    first = words_of(words, argument)[0]
    is_cut = first > 0 and words[first].has("#接尾辞") and words[first - 1].has("NOUN")
    return replace(argument, start=words[first - 1].start) if is_cut else argument


def _with_agent(arguments: list[Argument], verb: int, words: Sequence[Tagged]) -> list[Argument]:
    """Someone with に just before a passive is its agent, which the tagger often misses."""
    if verb < 2 or not words[verb - 1].tags >= {"に", "#格助詞"}:
        return arguments
    noun, end = words[verb - 2], words[verb - 1].end
    if own := next((one for one in arguments if one.start < end and noun.start < one.end), None):
        is_agent = own.role == "OBL" and own.end == end and noun.has("PERSON")
        return [replace(a, role="LGS") if a is own and is_agent else a for a in arguments]
    start = max([noun_phrase(words, verb - 2).start, *(a.end for a in arguments if a.end < end)])
    may_act = noun.has("PERSON", "ORGANISATION") or not noun.has("PLACE", "TIME")
    is_agent = noun.has("NOUN") and may_act
    return [*arguments, Argument(start, end, "LGS", BY_RULE)] if is_agent else arguments


def _of_event(
    argument: Argument, part: Record, words: Sequence[Tagged], event: Inflection
) -> Argument:
    """An auxiliary's object is whoever acts. The に of なる marks no object."""
    assert part.predicate
    if argument.role not in ("OB1", "OB2"):
        return argument
    particle = phrase(part.text, words, argument).particle or ""
    if part.predicate.start >= words[event.main].end:
        if "passive" in event.marks and "に" in particle:
            return replace(argument, role="LGS")
        if not event.marks.isdisjoint({"causative", "receiving"}):
            role = "OB1" if "を" in particle else "OB2"
            return replace(argument, role=role, event_role="subject")
    becomes = words[event.main].has("成る") and particle[:1] in ("に", "と")
    return replace(argument, role=COMPLEMENT) if becomes else argument
