"""Which later event of its sentence an event is the cause, condition, … or quotation of."""

from collections.abc import Sequence
from typing import NamedTuple

from srl_decoder.corpus.records import NOUN
from srl_decoder.japanese.analysis import Tagged, bracketed
from srl_decoder.japanese.inflection import Inflection

QUOTATION = "quotation"


class Link(NamedTuple):
    """`to` is a place among the sentence's events."""

    kind: str
    to: int


def links(words: Sequence[Tagged], events: Sequence[Inflection]) -> list[Link | None]:
    kinds = [None if NOUN in event.marks else _kind(words, event) for event in events]
    quotes = [inside for inside in bracketed(words) if words[inside.stop].has("ENDS_QUOTE")]
    found: list[Link | None] = []
    for event, kind in zip(events, kinds, strict=True):
        quote = next((one for one in quotes if event.main in one), None)
        if kind is None and quote:
            kind = QUOTATION
        start = quote.stop if quote and kind == QUOTATION else event.end
        later = [
            number
            for number, other in enumerate(events)
            if other.main >= start and NOUN not in other.marks
            if all(other.main not in quote for quote in quotes if quote.start >= start)
        ]
        if kind == QUOTATION:
            likely = [n for n in later if _says(words, events[n])]
        else:
            clauses = (n for n in later if not describes_noun(words, events[n]))
            likely = [n for n in clauses if kinds[n] in (None, "cause", "concession", QUOTATION)]
        found.append(Link(kind, (likely or later)[0]) if kind and later else None)
    return found


def describes_noun(words: Sequence[Tagged], event: Inflection) -> bool:
    following = words[event.end : event.end + 1]
    is_linked = any(word.value("link") for word in following)
    is_closed = words[event.end - 1].has("@連体形", "@終止形", "な")
    return is_closed and not is_linked and any(w.has("NOUN", "#接頭辞") for w in following)


def _kind(words: Sequence[Tagged], event: Inflection) -> str | None:
    if "condition" in event.marks and "wish" not in event.marks:
        return "condition"
    following = (word for word in words[event.end :] if not word.has("#終助詞", "？", "！"))
    beside = next(following, words[event.end - 1]), words[event.end - 1]
    return next(filter(None, (word.value("link") for word in beside)), None)


def _says(words: Sequence[Tagged], event: Inflection) -> bool:
    return any(word.has("SAYS", "THINKS") for word in words[event.first : event.main + 1])
