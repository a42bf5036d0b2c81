"""A text's words as a reader sees them, for explanations and for the names of topics."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rolemask_common.modeling.segmenter import segmenter

_JAPANESE, _KATAKANA = re.compile("[ぁ-ヿｦ-ﾟ一-鿿]"), re.compile("[ァ-ヺー]{2}")
_PIECE = re.compile(r"[^。\n]{1,5000}")
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0e31-\u0e4e]|(?<=\w)['’](?=\w))+")
_CONTENT = ("名詞", "動詞", "形容詞", "形状詞")
_SAY_LITTLE = frozenset(
    """a about am an and any are as at be been but by can could did do does for from get got had has
    have hello hi how i i'd i'm i've if in is it it's its just me my of on or our please so some
    thanks that the their them there they this to us was we were what when where which who why will
    with would you your する いる ある なる いう いい よい できる くださる 下さる いただく
    頂く いたす ござる おる くれる もらう しまう みる こと 事 何 もの よう ため 思う""".split()
)


class ReadWord(NamedTuple):
    """`term` is the form to count it by, and is empty for a word that tells nothing of a topic."""

    start: int
    end: int
    term: str


def read_words(text: str) -> list[ReadWord]:
    if _JAPANESE.search(text):
        return list(_japanese_words(text))
    return [ReadWord(*found.span(), _term(found[0])) for found in _WORD.finditer(text)]


def _japanese_words(text: str) -> Iterator[ReadWord]:
    """届きません is one word, and so are お風呂, 手数料 and チェックイン."""
    for piece in _PIECE.finditer(text):
        words, after_prefix = list[ReadWord](), False
        for word in segmenter()(piece[0]):
            start, end = piece.start() + word.start, piece.start() + word.end
            if not _WORD.search(written := text[start:end]):
                continue
            term = _term(word.base or written) * (word.pos in _CONTENT and word.subpos != "数詞")
            is_noun = word.subpos == "名詞的" or _KATAKANA.fullmatch(text[start - 1 : start + 1])
            is_ending = word.pos in ("助動詞", "接尾辞") or word.subpos == "接続助詞"
            if words and words[-1].end == start and (is_noun or is_ending or after_prefix):
                start, _, stem = words.pop()
                whole = _term(text[start:end].lstrip("おご" * after_prefix))
                term = whole if (is_noun or after_prefix) and (stem or term) else stem
            words.append(ReadWord(start, end, term))
            after_prefix = word.pos == "接頭辞"
        yield from words


def _term(word: str) -> str:
    word = word.lower().replace("’", "'")
    return "" if word in _SAY_LITTLE or any(map(str.isdigit, word)) else word
