"""A sentence's words, with the tags that the lexicon and the readings give them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from rolemask_common.modeling.segmenter import Word, segmenter
from srl_decoder.japanese.derived_verbs import plain_verb, short_causative
from srl_decoder.japanese.patterns import ANY
from srl_decoder.japanese.tables import Row, lines, rules

EDGE = frozenset({"EDGE", "END"})
"""The tags of what lies before a sentence's first word, and after its last."""

_LONG = 4


class Tagged(Word):
    """UniDic's fields stay as they were, since the networks learned from those."""

    tags: frozenset[str]

    def has(self, *tags: str) -> bool:
        return not self.tags.isdisjoint(tags)

    def value(self, name: str) -> str | None:
        """What follows the colon in a tag such as `word:行う`."""
        prefix = f"{name}:"
        return next((t.removeprefix(prefix) for t in self.tags if t.startswith(prefix)), None)


class Analysis(NamedTuple):
    text: str
    words: tuple[Tagged, ...]


def analyse(text: str, words: Sequence[Word] | None = None) -> Analysis:
    words = segmenter()(text) if words is None else words
    tagged = tuple(Tagged(*word) for word in words)
    for word, tags in zip(tagged, apply_readings(words, rules("readings"))[1:], strict=False):
        word.tags = frozenset(tags)
    for inside in bracketed(tagged):
        opening, closing = tagged[inside.start - 1], tagged[inside.stop]
        if closing.has("TITLES") or (opening.has("TITLES") and not closing.has("ENDS_QUOTE")):
            for index in inside:
                tagged[index].tags |= {"IN_TITLE", "NO_EVENT"}
    return Analysis(text, tagged)


def bracketed(words: Sequence[Tagged]) -> Iterator[range]:
    """The words between each pair of brackets, the innermost first."""
    opened = []
    for index, word in enumerate(words):
        if "#括弧開" in word.tags:
            opened.append(index)
        elif "#括弧閉" in word.tags and opened:
            yield range(opened.pop() + 1, index)


def apply_readings(words: Sequence[Word], readings: Iterable[Row]) -> list[set[str]]:
    """Each word's tags, between the two edges. A reading sees what earlier ones have said."""
    own = (_own_tags(Word(0, word.end - word.start, *word[2:])) for word in words)
    row = [set(tags) for tags in (EDGE, *own, EDGE)]
    kinds = _noun_kinds()
    for index, word in enumerate(words):
        if "NOUN" in row[index + 1]:
            compound = [words[index - 1].base + word.base] if "NOUN" in row[index] else []
            names = (name for name in (*compound, word.base, word.lemma) if name in kinds)
            row[index + 1].update(kinds.get(next(names, ""), ()))
    places = defaultdict(list)
    for index, tags in enumerate(row):
        for tag in tags:
            places[tag].append(index)
    present = set(places)
    for reading in readings:
        if any(map(present.isdisjoint, reading.pattern.needs)):
            continue
        first = reading.pattern.first
        for start in sorted({index for tag in present & first for index in places[tag]}):
            for index in range(start, reading.pattern.end(row, start) or start):
                for tag in reading.says:
                    if tag.startswith("-"):
                        row[index].discard(tag[1:])
                    else:
                        row[index].add(tag)
                        present.add(tag)
                        places[tag].append(index)
    return row


@cache
def _noun_kinds() -> dict[str, list[str]]:
    return {noun: kinds.split() for kinds, nouns in lines("nouns") for noun in nouns.split()}


@lru_cache(20_000)
def _own_tags(word: Word) -> frozenset[str]:
    tags = {ANY, word.lemma, f"={word.base}", f"#{word.pos}", f"#{word.subpos}", f"/{word.detail}"}
    tags |= {f"@{word.form}", f"@{word.form.partition('-')[0]}"}
    by_spelling = {
        "CAN": plain_verb(word),
        "SHORT_CAUSATIVE": short_causative(word),
        "KATAKANA": re.fullmatch("[ァ-ー]+", word.base),
        "LETTERS": not word.lemma and word.pos == "名詞" and word.subpos != "数詞",
        "LONG": word.end - word.start >= _LONG,
    }
    tags.update(tag for tag, holds in by_spelling.items() if holds)
    for entry in rules("lexicon"):
        if not entry.pattern.first.isdisjoint(tags) and entry.pattern.end([tags], 0):
            tags.update(entry.says)
    return frozenset(tags)
