"""A sentence's words, with the tags that the lexicon and the readings give them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rolemask_common.words import Word, segmenter
from srl_decoder.japanese.patterns import ANY
from srl_decoder.japanese.tables import Rule, rules

EDGE = frozenset({"EDGE", "END"})
"""The tags of what lies before a sentence's first word, and after its last."""

_PLAIN_ENDINGS = str.maketrans("えけげせてねべめれ", "うくぐすつぬぶむる")
_LONG = 4


class Tagged(Word):
    """UniDic's fields stay as they were, since the networks learned from those."""

    tags: frozenset[str]

    def has(self, *tags: str) -> bool:
        return not self.tags.isdisjoint(tags)


class Analysis(NamedTuple):
    text: str
    words: tuple[Tagged, ...]


def analyse(text: str, words: Sequence[Word] | None = None) -> Analysis:
    words = segmenter()(text) if words is None else words
    tagged = tuple(Tagged(*word) for word in words)
    for word, tags in zip(tagged, apply_readings(words, rules("readings"))[1:], strict=False):
        word.tags = frozenset(tags)
    return Analysis(text, tagged)


def apply_readings(words: Sequence[Word], readings: Iterable[Rule]) -> list[set[str]]:
    """Each word's tags, between the two edges. A reading sees what earlier ones have said."""
    own = (_own_tags(Word(0, word.end - word.start, *word[2:])) for word in words)
    row = [set(tags) for tags in (EDGE, *own, EDGE)]
    places = defaultdict(list)
    for index, tags in enumerate(row):
        for tag in tags:
            places[tag].append(index)
    for reading in readings:
        if places.keys().isdisjoint(first := reading.pattern.first):
            continue
        for start in sorted({index for tag in places.keys() & first for index in places[tag]}):
            for index in range(start, reading.pattern.end(row, start) or start):
                for tag in reading.says:
                    if tag.startswith("-"):
                        row[index].discard(tag[1:])
                    else:
                        row[index].add(tag)
                        places[tag].append(index)
    return row


@lru_cache(20_000)
def _own_tags(word: Word) -> frozenset[str]:
    tags = {ANY, word.lemma, f"={word.base}", f"#{word.pos}", f"#{word.subpos}", f"/{word.detail}"}
    tags |= {f"@{word.form}", f"@{word.form.partition('-')[0]}"}
    tags |= {"CAN"} if plain_verb(word) else set()
    tags |= {"LONG"} if word.end - word.start >= _LONG else set()
    for entry in rules("lexicon"):
        if not entry.pattern.first.isdisjoint(tags) and entry.pattern.end([tags], 0):
            tags.update(entry.says)
    return frozenset(tags)


def plain_verb(word: Word) -> str | None:
    """For a potential verb such as 使える, the verb that it is made from."""
    base = word.base
    if word.pos != "動詞" or len(base) < 3 or base[-1] != "る":
        return None
    plain = base[:-2] + base[-2].translate(_PLAIN_ENDINGS)
    lemma = word.lemma.partition("-")[0]
    made = plain != base[:-1] and lemma[-1:] == plain[-1] and not lemma.endswith(base[-2:])
    return plain if made else None
