"""One predicate for each event, where the treebank may have a clause for each auxiliary."""

from collections.abc import Sequence
from typing import NamedTuple

from srl_decoder.corpus.records import COPULA, Span
from srl_decoder.japanese.analysis import Tagged
from srl_decoder.japanese.inflection import chain_of
from srl_decoder.japanese.predicates import Candidate, find_predicates


class Predicate(NamedTuple):
    """An event's, in its sentence. Each of its `parts` is tagged, and their arguments are joined.

    `given` is the user's own span in the text, after its place among theirs.
    """

    span: Span
    kind: str | None
    parts: tuple[Span, ...]
    given: tuple[int, Span] | None = None


def gather(chosen: Sequence[Candidate], words: Sequence[Tagged]) -> list[Predicate]:
    """The events among the predicates that a model, or the rules, chose."""
    events, end, is_kept = list[Predicate](), 0, False
    for candidate in _with_missed([_trimmed(one, words) for one in chosen], words):
        own, whole = candidate.span(words), _with_complement(candidate, words).span(words)
        if candidate.first < end and whole == own and not words[candidate.first].has("OWN_VERB"):
            events[len(events) - is_kept :] = [_with_parts(events[-1], own)] if is_kept else []
            continue
        event = Predicate(whole, candidate.kind, (own,))
        if words[candidate.first].has("=の") and candidate.first:
            noun = words[candidate.first - 1]
            event = Predicate(Span(noun.start, noun.end), "adjectival-noun", (own,))
        end = chain_of(words, event.span).end
        if is_kept := not words[candidate.last].has("NO_EVENT"):
            if events and _is_complement_of(events[-1], candidate, words, event.span):
                event = _with_parts(event, *events.pop().parts)
            clauses = (word for word in words[candidate.last + 1 : end] if word.has("OWN_CLAUSE"))
            events.append(_with_parts(event, *(Span(word.start, word.end) for word in clauses)))
    return events


def _with_parts(event: Predicate, *spans: Span) -> Predicate:
    starts = {part.start for part in event.parts}
    return event._replace(parts=(*event.parts, *(s for s in spans if s.start not in starts)))


def _trimmed(candidate: Candidate, words: Sequence[Tagged]) -> Candidate:
    """The 質問 of 質問ありますか is a subject that has lost its particle."""
    is_apart = words[candidate.last].has("APART")
    return candidate._replace(first=candidate.last) if is_apart else candidate


def _with_missed(chosen: Sequence[Candidate], words: Sequence[Tagged]) -> list[Candidate]:
    """What has a tense, a denial or a mood, or ends the sentence, is a predicate for certain."""
    taken, missed = {index for one in chosen for index in range(one.first, one.last + 1)}, []
    for candidate in find_predicates(words):
        if taken.isdisjoint(range(candidate.first, candidate.last + 1)):
            chain = chain_of(words, candidate.span(words))
            is_last = all(word.has("#補助記号", "#記号") for word in words[chain.end :])
            has_subject = candidate.kind == "adjectival-noun" and words[candidate.first - 1].has(
                "が"
            )
            if chain.marks or chain.denial is not None or is_last or has_subject:
                missed.append(candidate)
    return sorted([*chosen, *missed])


def _with_complement(candidate: Candidate, words: Sequence[Tagged]) -> Candidate:
    """広くする, 静かになる, お世話になる and ログインできる are each one predicate."""
    first = candidate.first
    while (
        first and words[candidate.last].has("LIGHT", "成る") and words[first - 1].has("JOINS_NEXT")
    ):
        first -= 1
    return candidate._replace(first=first)


def _is_complement_of(
    earlier: Predicate, candidate: Candidate, words: Sequence[Tagged], whole: Span
) -> bool:
    """Whether the earlier predicate lies in this one, or is the に of 息子を医者にする."""
    link = words[candidate.first - 1]
    is_link = earlier.kind == COPULA and earlier.span == Span(link.start, link.end)
    return earlier.span.end > whole.start or (is_link and words[candidate.last].has("成る", "為る"))
