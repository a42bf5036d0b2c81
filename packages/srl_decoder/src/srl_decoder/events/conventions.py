"""A user's own conventions, as rules that rename some of the tagger's roles.

A tagger needs thousands of examples to learn a new role, and forgets others on the way. A rule
needs a handful, and changes nothing that it does not fit.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypedDict

from rolemask_common.words import Word
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.japanese.modifiers import modifier
from srl_decoder.japanese.case_frames import case_of
from srl_decoder.japanese.phrases import phrase, words_of
from srl_decoder.japanese.nouns import is_person, is_place

Traits = dict[str, str | None]


class Rule(TypedDict):
    """An argument gets the `role` if each trait that `when` names has one of the listed values."""

    when: dict[str, list[str | None]]
    role: str


Rules = list[Rule]
"""Of those that fit, the last one holds."""


def traits_of(argument: Argument, record: Record, words: Sequence[Word]) -> Traits:
    """All that a rule can ask of an argument. Stored rules have these names."""
    text, closing = record.text, phrase(record.text, words, argument)
    head = closing.word
    last_word, ending = (words[words_of(words, span)[-1]] for span in (closing.head, argument))
    whole_head = text[closing.head.start : closing.head.end]
    last = text[last_word.start : last_word.end]
    return {
        "role": argument.role,
        "particle": closing.particle,
        "word_class": head.pos,
        "noun": "place" if is_place(head) else "person" if is_person(head) else "thing",
        "kind": _noun_kinds().get(whole_head) or _noun_kinds().get(last),
        # As of any particle phrase, so that it does not merely repeat the role.
        "meaning": modifier("OBL", text, closing, case_of(closing.particle)),
        "voice": record.voice,
        "predicate": record.normal_form,
        "head": head.base,
        "last_word": last,
        "ending": text[ending.start : ending.end],
    }


@cache
def _noun_kinds() -> dict[str, str]:
    lines = Path(__file__).with_name("noun_kinds.tsv").read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))


def fits(rule: Rule, traits: Traits) -> bool:
    return all(traits[name] in values for name, values in rule["when"].items())


def role_by(rules: Rules, traits: Traits) -> str:
    return next((one["role"] for one in reversed(rules) if fits(one, traits)), str(traits["role"]))


def follow(conventions: Sequence[Rules], record: Record, words: Sequence[Word]) -> Record:
    """Each set of rules renames what those before it give."""
    for rules in conventions:
        renamed = (
            replace(a, role=role_by(rules, traits_of(a, record, words))) for a in record.arguments
        )
        record = replace(record, arguments=tuple(renamed))
    return record
