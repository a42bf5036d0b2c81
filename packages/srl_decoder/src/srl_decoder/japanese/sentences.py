"""Where the sentences of a normalised text end."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rolemask_common.modeling.segmenter import Segmenter, Word
from srl_decoder.corpus.records import Span
from srl_decoder.japanese.gaps import ends_a_clause

MAX_QUOTATION = 200

_CLOSING = {
    "「": "」",
    "『": "』",
    "（": "）",
    "(": ")",
    "“": "”",
    "〝": "〟",
    '"': '"',
    "【": "】",
}
_BRACKET = re.compile("[\n" + re.escape("".join([*_CLOSING, *_CLOSING.values()])) + "]")
_JAPANESE = "ぁ-ヿ一-鿿」』）"
_EMOJI = "\U0001f000-\U0001faff\u2600-\u27bf\u2b50"
_FACE = (
    r"m?[(（](?=[^()（）]*[\^＾_＿´`｀;；*＊ω▽∀дД≧><＞＜])[^()（）0-9ぁ-ん一-鿿\n]{2,12}[)）][m/ﾉ;]?"
    r"|[(（][笑泣汗涙怒][)）]|\^_?\^;?|(?<=[ぁ-ん])[wｗ]{2,}(?![A-Za-z.])"
)
_END = re.compile(
    rf"(?:(?P<stop>[。｡])|[！？!?‼⁉]|．(?![0-9０-９])|(?<=[{_JAPANESE}])\.(?![.\w]))"
    rf"[。｡！？!?‼⁉]*[」』）)”{_EMOJI}]*"
    rf"|(?<=[{_JAPANESE}])\.(?=[{_JAPANESE}])|(?P<emoji>[{_EMOJI}]+|{_FACE})(?![{_EMOJI}。！？!?])"
    r"|(?P<gap>(?<=[ぁ-ん])[ \u3000]+)|\n"
)
_CONTEXT = 8


def split_sentences(text: str, segment: Segmenter) -> Iterator[Span]:
    """A sentence ends at a full stop, ! or ?, or after a finished clause at an emoji or a space.

    It does not end inside a short quotation or a name, or before a particle: やった！と叫んだ.
    """
    quoted = _quoted(text)
    ends = [
        match.end()
        for match in _END.finditer(text)
        if not quoted[match.start()] and _is_end(match, segment)
    ]
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        part = text[start:end]
        if part.strip():
            yield Span(end - len(part.lstrip()), start + len(part.rstrip()))


def _quoted(text: str) -> bytearray:
    """1 for each character inside a pair of brackets. A bracket with no partner has no effect."""
    quoted = bytearray(len(text))
    opened: list[int] = []
    for match in _BRACKET.finditer(text):
        at = match.start()
        opened = [start for start in opened if at - start <= MAX_QUOTATION + 1]
        partners = [start for start in opened if _CLOSING[text[start]] == match[0]]
        if match[0] == "\n":
            opened = []
        elif partners:
            quoted[partners[-1] + 1 : at] = b"\1" * (at - partners[-1] - 1)
            opened = opened[: opened.index(partners[-1])]
        elif match[0] in _CLOSING:
            opened.append(at)
    return quoted


def _is_end(match: re.Match[str], segment: Segmenter) -> bool:
    if match[0] == "\n":
        return True
    before = match.string[max(0, match.start() - _CONTEXT) : match.start()]
    after = match.string[match.end() :][:_CONTEXT]
    if match["stop"]:
        return len(match[0]) > 1 or not _is_in_a_name(before, after, segment)
    if match["gap"]:
        return ends_a_clause(segment(before)) and not re.match("と[^ても]|[、。！？!?]", after)
    if (
        match[0] in "!！"
        and re.search("[A-Za-z]$", before)
        and re.match("[ァ-ヺはにでもへ]", after)
    ):
        return False
    if re.match("と|って|など|なんて|の|が|を", after):
        following = (w for w in segment(before + after) if w.start == len(before))
        if next((word.pos for word in following), "助詞") == "助詞":
            return False
    if not match["emoji"]:
        return True
    return any(
        word.pos in ("動詞", "形容詞", "助動詞", "感動詞")
        or word.subpos == "終助詞"
        or (word.pos != "助詞" and after[:1].isspace())
        for word in segment(before)[-1:]
    )


def _is_in_a_name(before: str, after: str, segment: Segmenter) -> bool:
    """A particle goes on from the full stop, as in モーニング娘。が."""
    if after.startswith("を"):
        return True
    if not re.match("[がのはにへ][^、ぁ-ん]", after):
        return False
    return any(
        word.pos in ("名詞", "接尾辞") or word.lemma == "は" for word in segment(before)[-1:]
    )


def clause_boundary(text: str, words: Sequence[Word]) -> int:
    """Where a sentence that is too long is cut in two: near its middle, and after a clause."""

    def rank(pair: tuple[Word, Word]) -> tuple[bool, ...]:
        before, last = pair
        pause = last.subpos == "読点"
        clause = before.pos in ("動詞", "形容詞", "助動詞") or before.subpos == "接続助詞"
        return pause and clause, pause, last.pos in ("助詞", "補助記号")

    middle = len(text) / 2
    pairs = [pair for pair in pairwise(words[:-1]) if abs(pair[1].end - middle) < 0.8 * middle]
    if not pairs:
        return len(text) // 2
    return max(pairs, key=lambda pair: (rank(pair), -abs(pair[1].end - middle)))[1].end
