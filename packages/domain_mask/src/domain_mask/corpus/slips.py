"""Labels that are probably slips of the finger, and would be learned as classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Protocol

from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.basics.label_names import MAX_LABELS, fold

_MOST_REPEATS, _MOST_SHARE = 10, 0.1
"""Within a file, a name was meant if its rows exceed this number and this share of the other's."""
_SYLLABLES = "\u3400-\u9fff\uac00-\ud7af"
_WORDS = re.compile(
    rf"""\d+ | [{_SYLLABLES}] | [a-zß-ɏ]+ | [^\W\d_a-zß-ɏ{_SYLLABLES}]+
    | [^\w\s.,;:!?'"/・、。-] | (?<!\w)-(?=\d) | -$""",
    re.VERBOSE,
)
"""A number, a kanji, letters of one script, or a sign that has a meaning, as in A+ and -1."""
_NO_LETTER = re.compile(rf"[\W\d{_SYLLABLES}]")
_GRADE = re.compile(r"[ivx]+|x*[sml]")
_DECIMAL = re.compile(r"-?\d+\.\d+")


class Row(Protocol):
    @property
    def labels(self) -> tuple[str, ...]: ...

    @property
    def origin(self) -> str: ...


def refuse_slips(files: Sequence[Iterable[Row]], option: str) -> None:
    """Refuse a label that is nearly a class of an earlier file, or a commoner one of its own.

    `option` is how the user says that it is a class.
    """
    sizes, first_file, origins = Counter[str](), dict[str, int](), dict[str, str]()
    for number, rows in enumerate(files):
        for row in rows:
            sizes.update(row.labels)
            for label in row.labels:
                first_file.setdefault(label, number)
                origins.setdefault(label, row.origin)
    commonest = [label for label, _ in sizes.most_common()]
    for label in origins:
        for rank, meant in enumerate(commonest):
            is_earlier = first_file[meant] < first_file[label]
            is_beside = first_file[meant] == first_file[label] and sizes[meant] >= sizes[label]
            if not (is_earlier or is_beside) or not looks_like(label, meant):
                continue
            is_rare = sizes[label] <= max(_MOST_REPEATS, _MOST_SHARE * sizes[meant])
            if is_earlier or (is_rare and sizes[label] < sizes[meant]):
                raise UserError(
                    f"{origins[label]}: label {excerpt(label)} looks like a slip for "
                    f"{excerpt(meant)} ({origins[meant]}). Mend it, or if it is a class of its "
                    f"own, {option}"
                )
            if rank < commonest.index(label):
                note(f"{origins[label]}: {excerpt(label)} and {excerpt(meant)} are two classes")


def looks_like(label: str, other: str) -> bool:
    """Whether they differ by a slip. Names that differ in a number, a grade or a kanji do not."""
    if label == other or len(_characters(label) ^ _characters(other)) > 4:
        return False
    if _DECIMAL.fullmatch(label) and _DECIMAL.fullmatch(other):
        # A spreadsheet writes 1.10 as 1.1.
        return float(label) == float(other)
    if _drops_okurigana(label, other) or _drops_okurigana(other, label):
        return True
    words, others = _words(label), _words(other)
    letters = sum(map(str.isalpha, label))
    if "".join(words) == "".join(others):
        return letters > 2 and re.findall(r"\d+", label) == re.findall(r"\d+", other)
    if len(words) != len(others):
        # The slip fell on the mark between two words, or has another case than they have.
        same_signs = _NO_LETTER.findall("".join(words)) == _NO_LETTER.findall("".join(others))
        return same_signs and letters > 4 and _within(1, fold(label), fold(other))
    differing = [pair for pair in zip(words, others, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    short, long = sorted(differing[0], key=len)
    if not (short + long).isalpha() or (_GRADE.fullmatch(short) and _GRADE.fullmatch(long)):
        return False
    if len(long) >= (3 if letters >= 8 else 4) or (letters > 2 and sorted(short) == sorted(long)):
        # Two edits at the start make opposites: relevant and irrelevant, increase and decrease.
        return _within(2 if len(short) >= 8 and short[:2] == long[:2] else 1, short, long)
    return False


def _drops_okurigana(label: str, shorter: str) -> bool:
    """問い合わせ is also written 問合わせ and 問合せ."""
    if label.isascii() or label[:1] != shorter[:1] or not 0 < len(label) - len(shorter) < 4:
        return False
    pattern = re.sub(f"(?<=[{_SYLLABLES}])[ぁ-ん]", r"\g<0>?", re.escape(label))
    return bool(re.fullmatch(pattern, shorter))


@lru_cache(MAX_LABELS * 2)
def _words(label: str) -> list[str]:
    apart = re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", label))
    return _WORDS.findall(fold(apart))


@lru_cache(MAX_LABELS * 2)
def _characters(label: str) -> frozenset[str]:
    """Comparing these settles most of a million pairs quickly."""
    return frozenset("".join(_words(label)))


def _within(edits: int, word: str, other: str) -> bool:
    """An edit adds, drops or changes a letter, or swaps two."""
    if word == other or not edits or abs(len(word) - len(other)) > edits:
        return word == other
    pairs = enumerate(zip(word, other, strict=False))
    start = next((i for i, (a, b) in pairs if a != b), min(len(word), len(other)))
    word, other = word[start:], other[start:]
    rests = [(word[1:], other), (word, other[1:]), (word[1:], other[1:])]
    if word[:2] == other[:2][::-1]:
        rests.append((word[2:], other[2:]))
    return any(_within(edits - 1, *rest) for rest in rests)
