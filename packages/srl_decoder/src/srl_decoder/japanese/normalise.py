"""A copy of a text that UniDic can read, with the way back to the text as it was given."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from srl_decoder.corpus.records import Span

SpanT = TypeVar("SpanT", bound=Span)

ADDRESS = "URL"
"""What stands for a web or mail address."""

_KANJI = "々〆〇ヶ\u2e80-\u2fdf\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HIRAGANA = "ぁ-ゖゝゞー\u3099\u309a"
_KANA = f"{_HIRAGANA}ァ-ヺヽヾ・／＼″"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\ufeff\ufff9\U000e0001-\U000e007f"
)
# Full-width letters, digits and punctuation stay, because UniDic knows them in that form.
_COMPATIBLE = "\u2f00-\u2fdf\u3220-\u33ff\uf900-\ufb06\ufe10-\ufe48\uff61-\uff9f"
_COMPATIBLE += "\U0001d400-\U0001d7ff\U0002f800-\U0002fa1f"
# PDF files put these radicals in place of kanji, and Unicode gives them no decomposition.
_RADICALS = str.maketrans(
    "⺟⺠⻁⻄⻑⻘⻝⻣⻤⻨⻩⻫⻭⻯⻱⻲⻳", "母民虎西長青食骨鬼麦黄斉歯竜龜亀龟"
)
_NOTE = "［＃(?:[^［］]|［＃[^［］]{0,100}］){0,100}］"
_BASES = f"{_KANJI}{_SELECTORS}ゝゞヽヾ※］＼A-Za-zＡ-Ｚａ-ｚÀ-ÖØ-öø-ſ"
_PARTS = {
    "address": r"(?:https?://|www\.)[!#-'*-;=?-~]*[A-Za-z0-9/=#_-]"
    r"|(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
    # Aozora writes ※ and a note for a kanji that it cannot print. Only its ruby says what it is.
    "unprinted": rf"(?<![{_KANJI}])※{_NOTE}《[{_HIRAGANA}]+》",
    "attached": rf"(?<=[{_BASES}])《[{_KANA}]+》"
    rf"|(?<=[{_KANJI}{_SELECTORS}])[（(][{_HIRAGANA}]+[）)]"
    rf"|<r[tp]\b[^<>]{{0,100}}>[^<]{{0,50}}</r[tp]>|\ufffa[^\ufffb]{{0,50}}\ufffb|[{_SELECTORS}]",
    "dropped": rf"[{_INVISIBLE}]|</?(?:ruby|rb)\b[^<>]{{0,100}}>|{_NOTE}"
    rf"|[｜|](?=(?:{_NOTE}|[^｜|《［]){{1,20}}《)"
    # The drawn-out vowel of ひろーい and でーす.
    rf"|(?<=[ぁ-ゖ{_KANJI}])[ー〜～]+(?=[いくす]|かっ|した)",
    "repeated": rf"(?<=[ぁ-ヺ{_KANJI}]{{2}})(?:／″?＼|[〱〲]|[〳〴]〵)",
    "marked": rf"(?<=[^{_KANJI}\s])《[{_KANA}]+》",
    "composed": "[ｦ-ﾝぁ-ヾ][ﾞﾟ\u3099\u309a]|[か-ごさ-ぞた-どは-ぽカ-ゴサ-ゾタ-ドハ-ポウ][゛゜]"
    f"|[{_COMPATIBLE}\u2e80-\u2ef3]",
}
_ODD = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PARTS.items()))


@dataclass(frozen=True)
class Normalised:
    """Character i of `text` stands for `original[starts[i]:ends[i]]`."""

    original: str
    text: str
    starts: list[int]
    ends: list[int]

    def back(self, span: SpanT) -> SpanT:
        """A span of the copy, as a span of the original."""
        return replace(span, start=self.starts[span.start], end=self.ends[span.end - 1])

    def forth(self, span: Span) -> Span:
        """A span of the original, as a span of the copy. It is empty if nothing of it is left."""
        return Span(bisect_right(self.ends, span.start), bisect_left(self.starts, span.end))

    def only(self, kept: Sequence[int]) -> "Normalised":
        """With these characters of the copy alone."""
        starts, ends = [self.starts[i] for i in kept], [self.ends[i] for i in kept]
        return Normalised(self.original, "".join(self.text[i] for i in kept), starts, ends)

    def with_unsaid(self, characters: str, after: Span) -> "Normalised":
        """With more characters, which stand for the same as the span before them."""
        at, own = after.end, self.back(after)
        return Normalised(
            self.original,
            self.text[:at] + characters + self.text[at:],
            [*self.starts[:at], *[own.start] * len(characters), *self.starts[at:]],
            [*self.ends[:at], *[own.end] * len(characters), *self.ends[at:]],
        )


def normalise(original: str) -> Normalised:
    """Leave out ruby and invisible characters, and write look-alikes in their usual form."""
    pieces: list[str] = []
    starts: list[int] = []
    ends: list[int] = []

    def keep(start: int, end: int) -> None:
        pieces.append(original[start:end])
        starts.extend(range(start, end))
        ends.extend(range(start + 1, end + 1))

    position, ruby_is_due = 0, False
    for match in _ODD.finditer(original):
        kind = match.lastgroup
        if kind == "marked" and not ruby_is_due:
            # After anything but a kanji, 《》 is ruby only if a bar marked the start of its base.
            continue
        ruby_is_due = match[0] in "｜|" or (ruby_is_due and not match[0].startswith("《"))
        keep(position, match.start())
        position = match.end()
        if kind in ("attached", "marked") and ends:
            ends[-1] = position
        elif kind not in ("attached", "marked", "dropped"):
            pieces.append(_standing_for(match))
            starts += [match.start()] * len(pieces[-1])
            ends += [position] * len(pieces[-1])
    keep(position, len(original))
    return Normalised(original, "".join(pieces), starts, ends)


def _standing_for(match: re.Match[str]) -> str:
    if match.lastgroup == "address":
        return ADDRESS
    if match.lastgroup == "unprinted":
        return match[0][match[0].rindex("《") + 1 : -1]
    if match.lastgroup == "repeated":
        first, second = match.string[match.start() - 2], match.string[match.start() - 1]
        voiced = unicodedata.normalize("NFC", first + "\u3099")[0]
        return (voiced if re.search("[″〲〴]", match[0]) else first) + second
    combining = match[0].replace("゛", "\u3099").replace("゜", "\u309a")
    return unicodedata.normalize("NFKC", combining.translate(_RADICALS))
