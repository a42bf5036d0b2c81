"""A user's own conventions, as rules that rename some of the tagger's roles.

A tagger needs thousands of examples to learn a new role, and forgets others on the way. A rule
such as "OBL that ends in で" needs a handful, and changes nothing else.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rolemask_common.words import Word
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.text.grammar import phrase, words_of
from srl_decoder.text.nouns import is_person, is_place

Rules = dict[str, str]
"""From a description of an argument to its role."""

_FEWEST, _SHARE = 4, 0.75
_SHARE_OF_A_ROLE = 0.95
"""Users correct the records that show their convention, so a role is seldom renamed whole."""


def descriptions(argument: Argument, record: Record, words: Sequence[Word]) -> list[str]:
    """From the general to the particular. Of the rules that fit, the last one holds."""
    found, last = phrase(record.text, words, argument), words[words_of(words, argument)[-1]]
    noun = "a place" if is_place(found.word) else "a person" if is_person(found.word) else "a thing"
    ending = f"{argument.role} that ends in {record.text[last.start : last.end]}"
    return [
        argument.role,
        ending,
        f"{ending}, with {found.particle or 'no particle'}",
        f"{ending}, for {noun}",
        f"{ending}, of {record.normal_form}",
        f"{ending}, whose head is {found.word.base}",
    ]


def follow(conventions: Sequence[Rules], record: Record, words: Sequence[Word]) -> Record:
    """Each set of rules renames what those before it give."""
    for rules in conventions:
        own = (
            replace(a, role=_role(rules, descriptions(a, record, words))) for a in record.arguments
        )
        record = replace(record, arguments=tuple(own))
    return record


def learn(examples: Iterable[tuple[list[str], str]]) -> Rules:
    """From each argument's descriptions and its right role. A rule must mend several of them."""
    rules, examples = Rules(), list(examples)
    for level in range(len(examples[0][0]) if examples else 0):
        groups = defaultdict(list)
        for described, right in examples:
            groups[described[level]].append((right, _role(rules, described)))
        for description, pairs in groups.items():
            ((role, count),) = Counter(right for right, _ in pairs).most_common(1)
            gain = count - sum(right == today for right, today in pairs)
            if gain >= _FEWEST and count >= (_SHARE if level else _SHARE_OF_A_ROLE) * len(pairs):
                rules[description] = role
    return rules


def _role(rules: Rules, described: list[str]) -> str:
    return next((rules[one] for one in reversed(described) if one in rules), described[0])
