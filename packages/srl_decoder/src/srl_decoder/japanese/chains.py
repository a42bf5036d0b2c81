"""The chain of auxiliaries after a content word, and what it says of the event."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from srl_decoder.japanese.analysis import EDGE, Tagged
from srl_decoder.japanese.patterns import ANY, PASSED, Tags
from srl_decoder.japanese.tables import Row, rules

MODALITIES = (
    *("wish", "request", "intention", "obligation", "permission", "ability", "difficulty"),
    *("guess", "hearsay", "question", "condition", "needless"),
)
MARKS = (
    *MODALITIES,
    *("past", "passive", "causative", "receiving", "giving", "result"),
    *("polite", "humble", "honorific", "doubtful"),
)

_LONGEST = 24
_ENDINGS = ("CAN", "IF", "DO", "WILL", "MAY")
"""What a word's own form says. In a chain, each counts as a word after it."""


class Chain(NamedTuple):
    """It ends before the word `end`. If it denies, `denial` is the word that does so."""

    end: int
    marks: frozenset[str]
    denial: int | None


@lru_cache(1024)
def read_chain(words: tuple[Tagged, ...], content: int) -> Chain:
    end, marks, denial = content + 1, set[str](), None
    for rule, taken in steps(words, content):
        end = taken[-1] + 1
        marks.update(rule.says)
        if "not" in rule.says:
            denying = (index for index in reversed(taken) if words[index].has("DENIES"))
            denial = next(denying, taken[-1]) if denial is None else None
    return Chain(end, frozenset(marks - {"not"}), denial)


def steps(words: Sequence[Tagged], content: int) -> Iterator[tuple[Row, list[int]]]:
    """Each time, the first construction that fits, with the words that it takes."""
    row, indices = zip(*with_endings(words, content), strict=True)
    at = 1
    while True:
        passed = len(list(takewhile(lambda tags: PASSED in tags, row[at:])))
        ahead = frozenset().union(*row[at : at + passed + 1])
        for rule in rules("constructions"):
            if not rule.pattern.first.isdisjoint(ahead) and (end := rule.pattern.end(row, at)):
                break
        else:
            return
        yield rule, list(indices[at:end])
        at = end


def with_endings(words: Sequence[Tagged], content: int) -> Iterator[tuple[Tags, int]]:
    """The tags that constructions are matched against, each with the number of its word."""
    for index, word in enumerate(words[content : content + _LONGEST], content):
        is_stem = word.has("STEM") or (index == content and not word.has("INFLECTED"))
        stem = {"STEM"} if is_stem else set()
        passed = {PASSED} if word.has("INSERTED") else set()
        yield word.tags.difference(_ENDINGS) | stem | passed, index
        yield from (({ANY, ending, *stem}, index) for ending in _ENDINGS if word.has(ending))
    yield EDGE, len(words) - 1
