"""Nouns that may be events, such as the 買収 of AによるBの買収, and their possible arguments."""

from collections.abc import Iterator, Sequence

from srl_decoder.corpus.records import NOUN, Span
from srl_decoder.japanese.analysis import Analysis, Tagged
from srl_decoder.japanese.events import Predicate
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.phrases import noun_phrase, words_of

_FARTHEST = 20


def event_nouns(
    analysis: Analysis, clauses: Sequence[Inflection]
) -> Iterator[tuple[Predicate, Inflection]]:
    """Those that are no part of a clause's predicate. A network says which have an argument."""
    text, words = analysis
    taken = {index for clause in clauses for index in range(clause.first, clause.end)}
    for main, word in enumerate(words):
        if word.has("EVENT_NOUN") and main not in taken:
            first = main - word.has("#接尾辞")
            first -= first > 0 and words[first - 1].has("再")
            if linked_nouns(words, first):
                span = Span(words[first].start, word.end)
                verb = f"{text[span.start : span.end]}する"
                event = Inflection(first, main, main + 1, frozenset({NOUN}), None, verb, verb)
                yield Predicate(span, NOUN, ()), event


def linked_nouns(words: Sequence[Tagged], first: int) -> list[int]:
    """The nouns with の, による or への that may belong to the event noun at `first`."""
    linked, is_one_phrase = [], True
    for index in reversed(range(max(0, first - _FARTHEST), first)):
        word = words[index]
        if word.has("LINKED_FAR") or (word.has("LINKED") and is_one_phrase):
            linked.append(index)
        is_one_phrase = is_one_phrase and word.has("IN_NOUN_PHRASE", "IN_TITLE")
    return linked


def linked_phrase(words: Sequence[Tagged], noun: int, earliest: int) -> Span:
    """With its particles and any nouns that are joined to it, from `earliest` at the soonest."""
    first = words_of(words, noun_phrase(words, noun))[0]
    while first > 1 and words[first - 1].has("JOINS_NOUNS") and not words[first - 1].has("#読点"):
        first = words_of(words, noun_phrase(words, first - 2))[0]
    last = next(index for index in range(noun + 1, len(words)) if words[index].has("の", "因る"))
    if words[noun + 1].has("#括弧閉"):
        openings = (index for index in reversed(range(noun)) if words[index].has("#括弧開"))
        first = next(openings, first)
    start = next(word.start for word in words[first:] if word.start >= earliest)
    return Span(start, words[last].end)
