"""Phrases such as 金曜までに and 今週中に, and the event that each is the deadline of."""

from collections.abc import Sequence

from srl_decoder.corpus.records import NOUN, Span
from srl_decoder.japanese.analysis import Tagged
from srl_decoder.japanese.inflection import Inflection
from srl_decoder.japanese.links import describes_noun


def deadlines(words: Sequence[Tagged], events: Sequence[Inflection]) -> dict[int, Span]:
    """By the event's place in its sentence. The tagger is not asked, since it misses many."""
    found = {}
    with_verbs = [(n, event) for n, event in enumerate(events) if NOUN not in event.marks]
    for last in (index for index, word in enumerate(words) if word.has("DUE")):
        first = last
        while first and words[first - 1].has("IN_DUE"):
            first -= 1
        later = [n for n, event in with_verbs if event.first > last]
        deeds = [n for n in later if words[events[n].main].has("#動詞", "VERBAL")]
        clauses = [n for n in deeds if _can_be_due(words, events[n])]
        earlier = [n for n, event in with_verbs if event.end <= first][::-1]
        for number in (clauses or deeds or later or earlier)[:1]:
            found[number] = Span(words[first].start, words[last].end)
    return found


def _can_be_due(words: Sequence[Tagged], event: Inflection) -> bool:
    """Not the 改訂した of 改訂した案を送る, the なった of どうなったか伝える, or a mere ある."""
    goes_on = any(not word.has("FUNCTION") for word in words[event.end : event.end + 1])
    is_inner = describes_noun(words, event) or ("question" in event.marks and goes_on)
    return not (is_inner or words[event.main].has("EXISTS"))
