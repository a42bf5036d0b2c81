"""What is classified, and what kind of data it is."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.tables import given_texts

Language = Literal["English", "Japanese", "other"]

MARKER = re.compile(r"(<<|\[\[) | (>>|\]\])")

_ENTITIES = (re.compile(r"\[\[ .+? \]\]"), re.compile(r"<< .+? >>"))
_ENGLISH = frozenset("the of and to is it this that for with my you i was not what how we".split())
_SAMPLE = 2000


class Item(NamedTuple):
    text: str
    pair: str | None = None

    @property
    def joined(self) -> str:
        return self.text if self.pair is None else f"{self.text}\n|\n{self.pair}"


def given_items(
    texts: Iterable[object], pairs: Iterable[object] | None, kind: str = ""
) -> list[Item]:
    """What a program passed in. An error names a text by its `kind` and its place."""
    firsts = given_texts(texts, f"{kind}text")
    if pairs is None:
        return list(map(Item, firsts))
    seconds = given_texts(pairs, f"second {kind}text")
    if len(seconds) != len(firsts):
        raise UserError(f"{len(firsts)} {kind}texts, but {len(seconds)} second ones")
    return list(map(Item, firsts, seconds))


@dataclass(frozen=True)
class Shape:
    """With `markers`, a text marks two entities, as [[ this ]] and << that >>."""

    language: Language
    pairs: bool
    markers: bool

    @classmethod
    def of(cls, items: Sequence[Item]) -> Self:
        some = items[:: len(items) // _SAMPLE + 1]
        pairs = some[0].pair is not None
        marked = sum(bool(marked_spans(item.text)) for item in some)
        text = " ".join(item.joined[:1000] for item in some).lower()
        return cls(_language(text), pairs, not pairs and marked > 0.9 * len(some))


def _language(text: str) -> Language:
    letters = re.findall(r"[^\W\d_]", text)
    if len(re.findall("[ぁ-ヿｦ-ﾟ]", text)) > 0.1 * len(letters):
        return "Japanese"
    words, plain = re.findall(r"\w+", text), sum(map(str.isascii, letters))
    common = sum(word in _ENGLISH for word in words)
    # Titles and keywords have few common words, and no accents either.
    english = plain > 0.9 * len(letters) and (common > 0.06 * len(words) or plain == len(letters))
    return "English" if english else "other"


def marked_spans(text: str) -> list[tuple[int, int]]:
    """The two entities, and what stands between them. It is empty for a text without both."""
    found = [match.span() for pattern in _ENTITIES if (match := pattern.search(text))]
    if len(found) < 2:
        return []
    first, second = sorted(found)
    return [*found, (first[1], max(first[1], second[0]))]
