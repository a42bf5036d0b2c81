"""The name by which a phrase is counted: its last compound noun, in one spelling."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from srl_decoder.corpus.records import Span
from srl_decoder.japanese.analysis import Analysis, Tagged, analyse, bracketed
from srl_decoder.japanese.lemmas import noun_spelling
from srl_decoder.japanese.normalise import normalise
from srl_decoder.japanese.phrases import phrase, words_of

Noun = Sequence[Tagged]

_IN_COMPOUND = ("NOUN", "#接頭辞", "#形状詞", "#記号", "IN_NAME")


def nouns_of(analysis: Analysis, span: Span) -> list[Noun]:
    """Several if they are coordinated, and none if the phrase is a clause."""
    words, last = analysis.words, phrase(*analysis, span).last
    first, end = words_of(words, span)[0], words_of(words, Span(last.start, last.end))[0] + 1
    for inside in reversed(list(bracketed(words))):
        if end - 1 in inside and words[inside.start].has("IN_TITLE"):
            return [words[inside.start : inside.stop]]
        if end - 1 in inside and words[inside.stop].has("）") and inside.start - 1 > first:
            # The age of 森さん(26歳) is an aside.
            return nouns_of(analysis, Span(span.start, words[inside.start - 2].end))
    return list(from_the_last(words[first:end]))[::-1]


def from_the_last(phrase_words: Sequence[Tagged]) -> Iterator[Noun]:
    """The noun that these words end with, and then those that are joined to it."""
    words = list(phrase_words)
    while words:
        while len(words) > 1 and words[-1].has("AFTER_NAME"):
            words.pop()
        if words[-1].has("NAMELESS") or not words[-1].has(*_IN_COMPOUND):
            return
        noun = [words.pop()]
        while words and _goes_before(words[-1], noun[0]):
            noun.insert(0, words.pop())
        yield noun[1:] if len(noun) > 1 and noun[0].has("御") else noun
        if not (words and words.pop().has("JOINS_NOUNS")):
            return


def _goes_before(word: Tagged, first: Tagged) -> bool:
    if first.has("#接尾辞"):
        return True
    is_apart = word.has("/副詞可能", "#代名詞") and not word.has("IN_NAME")
    # What a person is, before the name: 俳優森下花子.
    is_apart = is_apart or (first.has("/人名") and word.has("PERSON") and not word.has("#固有名詞"))
    return word.has(*_IN_COMPOUND) and not is_apart and not first.has("御")


def name_of(text: str, noun: Noun) -> str:
    """A title, or a compound that may be a name, is as the text spells it."""
    is_compound = len(noun) > 1 and any(word.has("#固有名詞", "KATAKANA", "#数詞") for word in noun)
    if is_compound or noun[0].has("IN_TITLE"):
        return text[noun[0].start : noun[-1].end]
    gaps = ("", *(text[a.end : b.start] for a, b in pairwise(noun)))
    return "".join(gap + noun_spelling(text, word) for gap, word in zip(gaps, noun, strict=True))


@lru_cache(10_000)
def phrase_alone(text: str) -> Analysis:
    """For an omitted argument, whose own sentence is not at hand."""
    return analyse(normalise(text).text)


def is_pronoun(name: str) -> bool:
    return all(word.has("#代名詞", "#接尾辞", "NAMELESS") for word in phrase_alone(name).words)
