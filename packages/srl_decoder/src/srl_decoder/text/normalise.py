"""A copy of a text that UniDic can read, with the way back to the text as it was given."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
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
_PARTS = {
    "address": r"(?:https?://|www\.)[!#-'*-;=?-~]*[A-Za-z0-9/=#_-]"
    r"|(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
    "attached": rf"(?<=[{_KANJI}{_SELECTORS}])(?:《[{_KANA}]+》|[（(][{_HIRAGANA}]+[）)])"
    rf"|<r[tp]>[^<]{{0,50}}</r[tp]>|\ufffa[^\ufffb]{{0,50}}\ufffb|[{_SELECTORS}]",
    "dropped": rf"[{_INVISIBLE}]|</?(?:ruby|rb)>|［＃[^］]{{0,100}}］|[｜|](?=[^｜|《]{{1,20}}《)",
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
        elif kind in ("address", "composed"):
            pieces.append(ADDRESS if kind == "address" else _usual(match[0]))
            starts += [match.start()] * len(pieces[-1])
            ends += [position] * len(pieces[-1])
    keep(position, len(original))
    return Normalised(original, "".join(pieces), starts, ends)


def _usual(characters: str) -> str:
    combining = characters.replace("゛", "\u3099").replace("゜", "\u309a")
    return unicodedata.normalize("NFKC", combining.translate(_RADICALS))
