"""The narrowest rules that fit a user's corrections.

People correct only what was wrong, so their records seldom show where a rule should stop. A rule
therefore asks for all that its corrections have in common, and is tried on general text.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from srl_decoder.corpus.records import Record
from srl_decoder.events.conventions import NO_EVENT, Rule, Rules, Traits, fits, role_by

_GROUPINGS = {("particle",): 4, ("particle", "predicate"): 3, ("particle", "last_word"): 1}
"""From wide to narrow: what a rule's corrections share, and how many different words it takes."""
_SHARE = 0.75
"""Of the user's arguments that a rule fits, those for which it must be right."""
_MOST_OVERRULED = 0.003
"""The share of general text's arguments that a rule may move to another of the tagger's roles."""
_FEWEST_FOR_A_PREDICATE = 3


class Checked(NamedTuple):
    """An argument that the labeller found, and the role that is right for it."""

    traits: Traits
    right: str
    sentence: str


def learn(checked: Sequence[Checked], general: Sequence[Checked], roles: Collection[str]) -> Rules:
    """`general` has the labeller's own answers on other text, and `roles` are the tagger's."""
    rules = Rules()
    for shared, fewest_words in _GROUPINGS.items():
        groups = defaultdict(list)
        for one in checked:
            if role_by(rules, one.traits) != one.right:
                groups[one.right, *(one.traits[name] for name in shared)].append(one)
        for group in groups.values():
            rule = _narrowest(group, general, roles)
            mended = [one for one in group if fits(rule, one.traits)]
            right = [one.right == rule["role"] for one in checked if fits(rule, one.traits)]
            if (
                len(_values(mended, "last_word")) >= fewest_words
                and sum(right) >= _SHARE * len(right)
                and not _overrules(rule, general, roles)
                and not _gives_away(mended)
            ):
                rules.append(rule)
    return rules


def learn_false_events(deleted: Sequence[Record], found: Sequence[Record]) -> Rules:
    """For each normal form that the user usually deletes, among the events that were `found`."""
    gone, every = (Counter(one.normal_form for one in some) for some in (deleted, found))
    texts = Counter(form for form, _ in {(one.normal_form, one.text) for one in deleted})
    return [
        Rule(when={"event": [form]}, role=NO_EVENT)
        for form, count in gone.items()
        if texts[form] >= _FEWEST_FOR_A_PREDICATE and count >= _SHARE * every[form]
    ]


def describe(rule: Rule) -> str:
    return "; ".join(
        f"{name} {' or '.join(value or 'none' for value in values)}"
        for name, values in rule["when"].items()
    )


def _narrowest(group: list[Checked], general: Sequence[Checked], roles: Collection[str]) -> Rule:
    right = group[0].right
    when = {name: _values(group, name) for name in ("role", "particle", "word_class")}
    rule, is_one_word = Rule(when=when, role=right), len(_values(group, "last_word")) == 1
    nearby = [one for one in general if fits(rule, one.traits)]
    for name in ("noun", "kind", "meaning"):
        # One odd word must not bring in all of its kind, if general text has such.
        when[name] = [
            value
            for value in _values(group, name)
            if is_one_word
            or value not in _values(nearby, name)
            or len(_values((one for one in group if one.traits[name] == value), "last_word")) > 1
        ]
    words = ["last_word", "head"]
    # A user's own role goes with a phrase's meaning, and a tagger's mistake with its predicate.
    is_mistake = right not in when["role"] and all(r in roles for r in (right, *when["role"]))
    if is_mistake or len(group) >= _FEWEST_FOR_A_PREDICATE:
        words.append("predicate")
    when |= {name: values for name in words if len(values := _values(group, name)) == 1}
    if "active" not in (voices := _values(group, "voice")):
        when["voice"] = voices
    return rule


def _overrules(rule: Rule, general: Sequence[Checked], roles: Collection[str]) -> bool:
    """Whether it takes much of general text to a role that the tagger knew and did not choose.

    A plain particle phrase may get the role that names its meaning, as LOC does a place's.
    """
    changed = sum(
        fits(rule, one.traits)
        and one.right != rule["role"]
        and (one.right, one.traits["meaning"]) != ("OBL", rule["role"])
        for one in general
    )
    return rule["role"] in roles and changed > _MOST_OVERRULED * len(general)


def _gives_away(mended: list[Checked]) -> bool:
    """Whether a rule would store a name, or a word of no dictionary, from a single sentence."""
    is_private = any(one.traits["noun"] == "person" or not one.traits["head"] for one in mended)
    return is_private and len({one.sentence for one in mended}) == 1


def _values(group: Iterable[Checked], name: str) -> list[str | None]:
    return sorted({one.traits[name] for one in group}, key=str)
