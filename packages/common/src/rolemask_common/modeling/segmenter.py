"""UniDic words with their offsets in the text as it was given."""

import importlib
import re
import shlex
import sys
import threading
import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple

import fugashi

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.forks import delaying_forks
from rolemask_common.storage.cache import fingerprint

DEFAULT_DICTIONARY = "unidic-lite"

_KANA = (unicodedata.normalize("NFD", chr(code)) for code in range(0x3041, 0x3100))
_DECOMPOSED = re.compile("|".join(pair for pair in _KANA if len(pair) == 2))


class Word(NamedTuple):
    start: int
    end: int
    pos: str = ""
    subpos: str = ""
    detail: str = ""
    form: str = ""
    lemma: str = ""
    base: str = ""
    """The dictionary form in the text's own spelling, where `lemma` has UniDic's."""


class Segmenter:
    """`dictionary` is `unidic-lite`, `unidic` (the full package) or a dictionary's folder."""

    def __init__(self, dictionary: str = DEFAULT_DICTIONARY) -> None:
        folder = self._folder = _dictionary_folder(dictionary)
        self._lock = threading.Lock()
        arguments = ["-r", str(folder / "dicrc"), "-d", str(folder)]
        try:
            self._tagger = fugashi.GenericTagger(shlex.join(arguments))
        except RuntimeError as error:
            raise UserError(f"dictionary {dictionary}: MeCab cannot open {folder}") from error

    def fingerprint(self) -> str:
        return fingerprint([self._folder / "sys.dic"])

    def __call__(self, text: str) -> list[Word]:
        """Split a text. White space belongs to no word."""
        # MeCab uses its nodes again in the next call.
        with delaying_forks(), self._lock:
            return self._split(text)

    def _split(self, text: str) -> list[Word]:
        words: list[Word] = []
        position = 0
        # Where each character of the composed text starts in the given one.
        marks = {match.end() - 1 for match in _DECOMPOSED.finditer(text)}
        starts = [index for index in range(len(text) + 1) if index not in marks]
        # MeCab skips some kinds of white space, makes words of others, and stops at a NUL.
        for node in self._tagger(re.sub(r"[\s\0]", " ", compose(text))):
            first = position + len(node.white_space)
            position = first + len(node.surface)
            start, end = starts[first], starts[position]
            fields = [*map(sys.intern, node.feature[:11]), *[""] * 11]
            pos, subpos, detail = fields[:3]
            word = Word(start, end, pos, subpos, detail, fields[5], fields[7], fields[10])
            if words and words[-1].end == start and _continues(text[start]):
                # A combining mark or a joiner is part of the character before it.
                word = words.pop()._replace(end=end)
            words.append(word)
        return words


def compose(text: str) -> str:
    """Join kana to their voicing marks, which macOS often keeps apart."""
    return _DECOMPOSED.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)


@cache
def segmenter(dictionary: str = DEFAULT_DICTIONARY) -> Segmenter:
    return Segmenter(dictionary)


def _continues(character: str) -> bool:
    return unicodedata.category(character).startswith("M") or character in "\u200dﾞﾟ"


def _dictionary_folder(dictionary: str) -> Path:
    if dictionary not in (DEFAULT_DICTIONARY, "unidic"):
        folder, advice = Path(dictionary), "Name unidic-lite, unidic or a dictionary's folder"
    else:
        advice = "Install it with: pip install unidic && python -m unidic download"
        try:
            folder = Path(importlib.import_module(dictionary.replace("-", "_")).DICDIR)
        except ImportError as error:
            raise UserError(f"dictionary {dictionary} is not installed. {advice}") from error
    if not (folder / "sys.dic").is_file():
        raise UserError(f"dictionary {dictionary}: {folder} has no sys.dic. {advice}")
    return folder
