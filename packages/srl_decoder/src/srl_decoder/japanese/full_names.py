"""Whom a text's 同社, 同氏, 彼 and short names stand for."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from srl_decoder.japanese.analysis import Tagged, bracketed
from srl_decoder.japanese.entities import Noun, from_the_last, name_of
from srl_decoder.japanese.reading import Reading

_HE, _SHE, _SAME = "彼", "彼女", "同"
_SAME_PERSON, _SAME_COMPANY = "同氏", "同社"
_OTHER_SEX = {
    _HE: re.compile(
        "(子|美|恵|香|奈|花|菜|江|代|里|女|女性|女優|妻|母|母親|姉|妹|娘|夫人)$(?<!息子)"
    ),
    _SHE: re.compile(
        "(郎|一|雄|夫|男|太|彦|介|助|之|司|二|三|治|平|也|樹|男性|父|父親|兄|弟|息子)$"
    ),
}
_LONGEST_NAME, _FARTHEST = 16, 60
"""In words, and in mentions."""


class _Mention(NamedTuple):
    """`start` is in the text as it was given. `following` has the words after its titles."""

    name: str
    noun: Noun
    sentence: int
    clause: int
    start: int
    is_person: bool
    has_title: bool
    following: Sequence[Tagged]

    def meaning(self, other: "_Mention") -> "_Mention":
        return self._replace(name=other.name, noun=other.noun, is_person=other.is_person)

    @property
    def is_proper(self) -> bool:
        # 富士電機会長 is someone's post, and no name.
        tags = ("/人名",) if self.is_person and not self.has_title else ("#固有名詞", "LETTERS")
        return any(word.has(*tags) for word in self.noun)

    @property
    def is_subject(self) -> bool:
        return any(word.has("SUBJECT_MARK") for word in self.following[:1])

    @property
    def is_owner(self) -> bool:
        return any(word.has("の") for word in self.following[:1])

    @property
    def is_source(self) -> bool:
        return any(word.has("因る") and word.has("NO_EVENT") for word in self.following[1:2])

    @property
    def is_company(self) -> bool:
        last = self.noun[-1]
        if self.is_person or last.has("AUTHORITY") or self.name.startswith(_SAME):
            return False
        if last.has("COMPANY", "ORGANISATION") and len(self.noun) > 1:
            return self.is_proper or self.noun[0].has("KATAKANA")
        # A name that the dictionary cannot place, if it acts: マイクロソフトは, JR西日本は.
        is_foreign = all(word.has("KATAKANA", "LETTERS", "#固有名詞") for word in self.noun)
        is_name = self.noun[0].has("LETTERS") or (is_foreign and len(self.noun) > 1)
        is_name = is_name or (last.has("#固有名詞") and not last.has("PLACE", "PERSON"))
        return is_name and self.is_subject


class FullNames:
    """Those of one text. Where two fit equally, a word stays as it is."""

    def __init__(self, sentences: Sequence[Reading]) -> None:
        self._sentences = sentences

    def of(self, name: str, end: int) -> str:
        """For the last mention of `name` that starts before `end` in the text as it was given."""
        mentions = self._resolved.get(name, [])
        at = bisect_left(mentions, (end, ""))
        return mentions[at - 1][1] if at else name

    @cached_property
    def _resolved(self) -> dict[str, list[tuple[int, str]]]:
        mentions = [one for n, s in enumerate(self._sentences) for one in _mentions(s, n)]
        longer = _by_short_name(mentions)
        resolved, earlier = defaultdict(list), list[_Mention]()
        for mention in mentions:
            meant = _lengthened(mention, longer) or _antecedents(mention, earlier[-_FARTHEST:])
            is_clear = len(meant) == 1 and (meant[0].is_proper or not meant[0].is_person)
            resolved[mention.name].append((mention.start, (meant[0] if is_clear else mention).name))
            # What may stand for several is as unclear to the next word that refers to it.
            earlier += [mention.meaning(one) for one in meant] or [mention]
        return resolved


def _mentions(reading: Reading, sentence: int) -> Iterator[_Mention]:
    """An aside in round brackets is passed over, and so is a title."""
    text, words = reading.analysis
    asides = {
        i for r in bracketed(words) if words[r.stop].has("）") for i in (r.start - 1, *r, r.stop)
    }
    kept = [w for i, w in enumerate(words) if i not in asides and not w.has("IN_TITLE")]
    clause = 0
    for index, word in enumerate(kept):
        clause += word.has("VERB") and not word.has("NO_EVENT")
        following = kept[index + 1 : index + 3]
        if not word.has("NOUN") or any(one.has("NOUN", "IN_NAME") for one in following[:1]):
            continue
        if noun := next(from_the_last(kept[max(0, index - _LONGEST_NAME) : index + 1]), None):
            start, name = reading.copy.starts[noun[0].start], name_of(text, noun)
            has_title = word.has("AFTER_NAME")
            is_person = word.has("PERSON") and (has_title or not word.has("ORGANISATION"))
            yield _Mention(name, noun, sentence, clause, start, is_person, has_title, following)


def _by_short_name(mentions: Sequence[_Mention]) -> dict[str, dict[str, _Mention]]:
    """森下 and 花子 are short for 森下花子, and 北浜 for 北浜電機."""
    longer = defaultdict[str, dict[str, _Mention]](dict)
    for one in (one for one in mentions if one.is_proper and len(one.noun) > 1):
        # Not 森下夫人, who is someone else.
        is_name = not one.noun[-1].has("PERSON") or one.noun[-1].has("#固有名詞")
        if (one.is_person and is_name) or one.is_company:
            parts = one.name.split("・") if "・" in one.name else _ends(one)
            for part in parts:
                longer[part][one.name] = one
    return longer


def _ends(mention: _Mention) -> Iterator[str]:
    first = mention.noun[0].start
    for word in mention.noun[1:]:
        yield mention.name[: word.start - first]
        if mention.is_person:
            yield mention.name[word.start - first :]


def _lengthened(mention: _Mention, longer: dict[str, dict[str, _Mention]]) -> list[_Mention]:
    """A bare proper noun, such as トヨタ, may be a person's or a company's. 北浜社 is a company."""
    last = mention.noun[-1]
    is_firm = len(mention.noun) > 1 and last.has("社")
    if not (is_firm or mention.is_person or mention.is_company):
        return []
    fitting = longer.get(mention.name.removesuffix("社" * is_firm), {}).values()
    if is_firm or mention.has_title:
        return [one for one in fitting if one.is_person != is_firm and one.name != mention.name]
    return list(fitting)


def _antecedents(mention: _Mention, earlier: Sequence[_Mention]) -> list[_Mention]:
    """Those that fit, back to the nearest sentence in which one is more than an owner (森下の)."""
    if mention.name not in _OTHER_SEX and not mention.name.startswith(_SAME):
        return []
    # In 森下は彼を呼んだ, 彼 is someone else.
    own = (one for one in earlier if one.is_subject and one.sentence == mention.sentence)
    others = {one.name for one in own if one.clause == mention.clause and not mention.is_owner}
    fitting = [one for one in earlier if one.name not in others and _fits(mention, one)]
    found = dict[str, _Mention]()
    for _, group in groupby(reversed(fitting), lambda one: one.sentence):
        in_sentence = list(group)
        taking_part = [one for one in in_sentence if not one.is_owner]
        found |= {one.name: one for one in taking_part or in_sentence}
        if taking_part:
            break
    return list(found.values())


def _fits(mention: _Mention, other: _Mention) -> bool:
    name = mention.name
    if name in _OTHER_SEX:
        is_someone = other.is_proper or (other.is_subject and not other.noun[-1].has("#代名詞"))
        return other.is_person and is_someone and not _OTHER_SEX[name].search(other.name)
    if name == _SAME_PERSON or (mention.is_person and mention.noun[0].has(_SAME)):
        return other.is_person and other.is_proper
    if name == _SAME_COMPANY:
        return other.is_company and not other.is_source
    # 同市 is the last 市 that has a name.
    is_kind = mention.noun[0].has(_SAME, "SAME") and not other.name.startswith(_SAME)
    is_named = other.is_proper or other.is_source
    return is_kind and is_named and other.name.endswith(name.removeprefix(_SAME) or _SAME)
