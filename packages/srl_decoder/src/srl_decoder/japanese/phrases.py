"""The words of a predicate, and the head and the particles of an argument."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from rolemask_common.modeling.segmenter import Word
from srl_decoder.corpus.records import ACCUSATIVE, DATIVE, NOMINATIVE, Span
from srl_decoder.japanese.analysis import Tagged

_START, _END = attrgetter("start"), attrgetter("end")
_CASES = re.compile("が|を|に(つい|よ|対し|関し|とっ|おい)?|へ|とし|と|から|より|まで|で|の")
_COMPOUND = re.compile(
    r"(に(つい|おい|よっ|とっ|対し|関し|つきまし)て|により|による|における|に[対関](し|する)|として)"
    r"(は|も|の)?$|ので$|のに$"
)


class Phrase(NamedTuple):
    head: Span
    particle: str | None
    word: Tagged
    """The head's last word that is not a suffix such as さん."""
    last: Tagged
    """Its very last word, which has the noun's kind."""

    @property
    def case(self) -> str:
        return case_of(self.particle)

    @property
    def is_plain_noun(self) -> bool:
        """Whether it is a noun with が, を, は or も."""
        return self.case in ("が", "を") and self.last.has("NOUN") and not self.last.has("NAMELESS")


def case_of(particle: str | None) -> str:
    """The case particle among an argument's closing ones. A topic alone counts as the subject."""
    found = _CASES.search((particle or "").replace("でも", "も"))
    return found[0] if found else "が" if particle else ""


def surface_case(function: str, particle: str | None) -> str | None:
    """Which of the `CASES` a stated argument fills."""
    if function != "SBJ" and (function in ("OB2", "LGS") or (particle or "")[:1] in ("に", "へ")):
        return DATIVE
    return {"SBJ": NOMINATIVE, "OB1": ACCUSATIVE}.get(function)


def words_of(words: Sequence[Word], span: Span) -> range:
    """Those that the span touches or, if it lies between words, the next one."""
    first = min(bisect_right(words, span.start, key=_END), len(words) - 1)
    return range(first, max(first + 1, bisect_left(words, span.end, key=_START)))


def main_word(words: Sequence[Tagged], predicate: Span) -> int:
    """The predicate's last word that is not an auxiliary, or a copula itself."""
    own = words_of(words, predicate)
    for index in reversed(own[1:]):
        if not words[index].has("FUNCTION", "HELPS"):
            return index
    return own[0]


def phrase(text: str, words: Sequence[Tagged], argument: Span) -> Phrase:
    """Japanese puts the head last, just before the particles."""
    own = [words[index] for index in words_of(words, argument)]
    _drop_punctuation(own)
    closing, start = own[-1].end, own[-1].end
    compound = _COMPOUND.search(text, own[0].end, closing)
    if compound and any(w.start == compound.start() and w.pos == "助詞" for w in own):
        start = compound.start()
    while len(own) > 1 and (own[-1].start >= start or own[-1].pos == "助詞"):
        if own[-1].subpos == "準体助詞" and own[-1].start < start:
            break
        start = min(start, own.pop().start)
    _drop_punctuation(own)
    last = own[-1]
    while len(own) > 1 and own[-1].has("#助動詞", "#助詞", "HELPS"):
        own.pop()
    # The の of 読むのが makes a noun of the verb, and so is a part of the head.
    end = last.end if last.subpos == "準体助詞" and not compound else own[-1].end
    last = own[-1]
    while len(own) > 1 and own[-1].pos == "接尾辞":
        own.pop()
    return Phrase(Span(own[-1].start, end), text[start:closing] or None, own[-1], last)


def noun_phrase(words: Sequence[Tagged], last: int) -> Span:
    """The compound that ends with this word, with the nouns and の before it: 隣の宿泊客."""
    first = last
    while first and words[first - 1].end == words[first].start:
        before, earlier = words[first - 1], words[first - 2]
        joins = before.base == "の" or (before.pos.endswith("記号") and before.subpos == "一般")
        is_adverb = "副詞可能" in before.detail and words[first].pos != "接尾辞"
        if before.pos in ("名詞", "接尾辞", "接頭辞", "代名詞") and not is_adverb:
            first -= 1
        elif joins and first > 1 and earlier.has("NOUN"):
            first -= 2
        else:
            first -= before.pos == "連体詞" or words[first].subpos == "準体助詞"
            break
    return Span(words[first].start, words[last].end)


def _drop_punctuation(words: list[Tagged]) -> None:
    while len(words) > 1 and words[-1].pos == "補助記号":
        words.pop()
