"""A user's own conventions, as rules that rename some of the tagger's roles or drop events.

A tagger needs thousands of examples to learn a new role, and forgets others on the way. A rule
needs a handful, and changes nothing that it does not fit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from srl_decoder.corpus.records import Argument, Record
from srl_decoder.japanese.analysis import Tagged, analyse
from srl_decoder.japanese.modifiers import modifier
from srl_decoder.japanese.phrases import phrase, words_of

Traits = dict[str, str | None]

NO_EVENT = "no event"
"""The role of a rule that asks only for an `event`'s normal form, and leaves such events out."""

_KINDS = ("PLACE", "TIME", "PERSON", "ORGANISATION")


class Rule(TypedDict):
    """An argument gets the `role` if each trait that `when` names has one of the listed values."""

    when: dict[str, list[str | None]]
    role: str


Rules = list[Rule]
"""Of those that fit, the last one holds."""


def traits_of(argument: Argument, record: Record, words: Sequence[Tagged]) -> Traits:
    """All that a rule can ask of an argument. Stored rules have these names."""
    text, closing = record.text, phrase(record.text, words, argument)
    head, noun = closing.word, closing.last
    last_word, ending = (words[words_of(words, span)[-1]] for span in (closing.head, argument))
    return {
        "role": argument.role,
        "particle": closing.particle,
        "word_class": head.pos,
        "noun": "place" if noun.has("PLACE") else "person" if noun.has("PERSON") else "thing",
        "kind": next((kind.lower() for kind in _KINDS if noun.has(kind)), None),
        # As of any particle phrase, so that it does not merely repeat the role.
        "meaning": modifier("OBL", text, closing, closing.case),
        "voice": record.voice,
        "predicate": record.normal_form,
        "head": head.base,
        "last_word": text[last_word.start : last_word.end],
        "ending": text[ending.start : ending.end],
    }


def fits(rule: Rule, traits: Traits) -> bool:
    return all(traits.get(name) in values for name, values in rule["when"].items())


def role_by(rules: Rules, traits: Traits) -> str:
    return next((one["role"] for one in reversed(rules) if fits(one, traits)), str(traits["role"]))


def roles_of(conventions: Sequence[Rules]) -> set[str]:
    return {rule["role"] for rules in conventions for rule in rules} - {NO_EVENT}


def dropped_events(conventions: Sequence[Rules]) -> set[str | None]:
    own = (rule for rules in conventions for rule in rules)
    return {form for rule in own for form in rule["when"].get("event", ())}


def follow(conventions: Sequence[Rules], record: Record) -> Record:
    """Each set of rules renames what those before it give."""
    words = analyse(record.text).words if conventions else ()
    for rules in conventions:
        renamed = (
            replace(a, role=role_by(rules, traits_of(a, record, words))) for a in record.arguments
        )
        record = replace(record, arguments=tuple(renamed))
    return record
