"""Where the sentences of a normalised text end."""

import re
from collections.abc import Iterator

from rolemask_common.words import Segmenter
from srl_decoder.corpus.records import Span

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
_END = re.compile(
    rf"(?:(?P<stop>[。｡])|[！？!?‼⁉]|．(?![0-9０-９])|(?<=[{_JAPANESE}])\.(?![.\w]))"
    rf"[。｡！？!?‼⁉]*[」』）)”{_EMOJI}]*"
    rf"|(?<=[{_JAPANESE}])\.(?=[{_JAPANESE}])|(?P<emoji>[{_EMOJI}]+)(?![{_EMOJI}。！？!?])|\n"
)
_CONTEXT = 8


def split_sentences(text: str, segment: Segmenter) -> Iterator[Span]:
    """A sentence ends at a full stop, ! or ?, or at an emoji after a finished clause.

    It does not end inside a short quotation, or before a particle, as in やった！と叫んだ.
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
            quoted[partners[-1] : at] = b"\1" * (at - partners[-1])
            opened = opened[: opened.index(partners[-1])]
        elif match[0] in _CLOSING:
            opened.append(at)
    return quoted


def _is_end(match: re.Match[str], segment: Segmenter) -> bool:
    if match["stop"] or match[0] == "\n":
        return True
    before = match.string[max(0, match.start() - _CONTEXT) : match.start()]
    after = match.string[match.end() :][:_CONTEXT]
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
