"""Nouns that may be events, such as the 買収 of AによるBの買収, and their possible arguments."""

from collections.abc import Iterator, Mapping, Sequence

from srl_decoder.corpus.records import NOUN, Argument, Span
from srl_decoder.japanese.analysis import Analysis, Tagged
from srl_decoder.japanese.events import Predicate
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.joining import BY_RULE
from srl_decoder.japanese.phrases import noun_phrase, words_of

_FARTHEST, _LEAST = 20, 0.5
_ROLES = ("SBJ", "OB1", "OB2")


def event_nouns(
    analysis: Analysis, clauses: Sequence[Inflection]
) -> Iterator[tuple[Predicate, Inflection]]:
    """Those that are no part of a clause's predicate. A network says which have an argument."""
    text, words = analysis
    taken = {index for clause in clauses for index in range(clause.first, clause.end)}
    for main, word in enumerate(words):
        if word.has("EVENT_NOUN") and not word.has("IN_TITLE") and main not in taken:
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


def noun_arguments(
    words: Sequence[Tagged], event: Inflection, odds: Mapping[int, Sequence[float]]
) -> tuple[Argument, ...]:
    """`odds` are a network's, for each noun as the ガ, the ヲ and the ニ.

    It learned from few examples, and is too shy where the grammar is clear.
    """
    linked = [noun for noun in linked_nouns(words, event.first) if noun in odds]
    offers = [
        (probability, role, noun)
        for noun in linked
        for role, probability in zip(_ROLES, odds[noun], strict=True)
        if probability >= _LEAST
    ]
    offers += [(BY_RULE, role, noun) for noun, role in _by_grammar(words, event, linked)]
    chosen = dict[int, tuple[str, float]]()
    for probability, role, noun in sorted(offers, reverse=True):
        if noun not in chosen and all(role != taken for taken, _ in chosen.values()):
            chosen[noun] = role, probability
    arguments: list[Argument] = []
    for noun, (role, probability) in sorted(chosen.items()):
        span = linked_phrase(words, noun, arguments[-1].end if arguments else 0)
        arguments.append(Argument(span.start, span.end, role, round(probability, 4)))
    return tuple(arguments)


def _by_grammar(
    words: Sequence[Tagged], event: Inflection, linked: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """Someone with による acts, and so does someone with の just before it. への marks a goal."""
    has_agent = False
    for noun in sorted(linked):
        end = _last_particle(words, noun)
        between = words[end + 1 : event.first]
        is_someone = words[noun].has("PERSON", "ORGANISATION", "COMPANY") and not words[noun].has(
            "TIME"
        )
        is_someone = is_someone or (words[noun].has("#固有名詞") and not words[noun].has("PLACE"))
        if any(word.has("EVENT_NOUN") or not word.has("IN_NOUN_PHRASE") for word in between):
            continue
        if words[end].has("因る"):
            has_agent = has_agent or is_someone
            yield from [(noun, "SBJ")] * is_someone
        elif words[end - 1].has("へ"):
            yield noun, "OB2"
        elif is_someone and not between:
            # In a compound, as in 難民の支援活動, someone may belong to its first part.
            yield noun, "OB1" if has_agent else "SBJ"


def _last_particle(words: Sequence[Tagged], noun: int) -> int:
    return next(index for index in range(noun + 1, len(words)) if words[index].has("の", "因る"))


def linked_phrase(words: Sequence[Tagged], noun: int, earliest: int) -> Span:
    """With its particles and any nouns that are joined to it, from `earliest` at the soonest."""
    first = words_of(words, noun_phrase(words, noun))[0]
    if words[noun].has("#固有名詞") and not words[noun + 1].has("の"):
        # In 象牙の日本への輸出, the ivory is no part of Japan.
        first = next((n + 1 for n in reversed(range(first, noun)) if words[n].has("の")), first)
    while first > 1 and words[first - 1].has("JOINS_NOUNS") and not words[first - 1].has("#読点"):
        first = words_of(words, noun_phrase(words, first - 2))[0]
    if words[noun + 1].has("#括弧閉"):
        openings = (index for index in reversed(range(noun)) if words[index].has("#括弧開"))
        first = next(openings, first)
    start = next(word.start for word in words[first:] if word.start >= earliest)
    return Span(start, words[_last_particle(words, noun)].end)
