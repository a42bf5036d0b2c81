"""Sentences and predicates in raw text, from punctuation and UniDic's word classes."""

import re
from collections.abc import Iterator, Sequence

from rolemask_common.words import Word
from srl_decoder.records import Span

_QUOTED = r"「[^「」]{0,200}」|『[^『』]{0,200}』|（[^（）]{0,200}）"
_BREAK = re.compile(rf"{_QUOTED}|(?P<end>(?:[。｡！？!?]|．(?![0-9０-９]))+[」』）)]*|\n)")

_AFTER_TE = {
    "居る",
    "有る",
    "仕舞う",
    "置く",
    "見る",
    "来る",
    "行く",
    "呉れる",
    "貰う",
    "下さる",
    "頂く",
    "上げる",
    "遣る",
    "欲しい",
    "いらっしゃる",
    "参る",
}
_LIGHT = {"為る", "出来る", "致す", "為さる"}
_IN_PARTICLES = {"つく", "於く", "因る", "対する", "関する", "取る"}


def split_sentences(text: str) -> Iterator[Span]:
    """A sentence ends at a full stop, ! or ?, unless that stands inside a short quotation."""
    ends = [match.end() for match in _BREAK.finditer(text) if match["end"]]
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        part = text[start:end]
        if part.strip():
            yield Span(end - len(part.lstrip()), start + len(part.rstrip()))


def find_predicates(words: Sequence[Word]) -> list[tuple[Span, str]]:
    """Each predicate with its kind: verb, adjective, adjectival-noun or copula."""
    edge = Word(0, 0)
    padded = [edge, edge, *words, edge]
    found: list[tuple[Span, str]] = []
    for index, word in enumerate(words):
        earlier, before, _, after = padded[index : index + 4]
        start, end, kind = word.start, word.end, None
        if word.pos == "動詞":
            if word.lemma in _LIGHT and _is_verbal_noun(before):
                start, kind = before.start, "verb"
            elif not _is_auxiliary(word, before, earlier) and not _is_particle(word, before, after):
                kind = "verb"
        elif word.pos == "形容詞" and not _is_auxiliary(word, before, earlier):
            kind = "adjective"
        elif _is_adjectival_noun(word, after):
            kind = "adjectival-noun"
        elif _is_copula(word) and before.pos in ("名詞", "代名詞", "接尾辞"):
            kind = None if _is_adjectival_noun(before, word) else "copula"
        if kind:
            if start == word.start and before.pos == "接頭辞" and kind != "copula":
                start = before.start
            found.append((Span(start, end), kind))
    return found


def _is_verbal_noun(word: Word) -> bool:
    return word.pos in ("名詞", "接尾辞") and word.detail.startswith("サ変")


def _is_te(word: Word) -> bool:
    return word.subpos == "接続助詞" and word.lemma == "て"


def _is_copula(word: Word) -> bool:
    return word.pos == "助動詞" and word.lemma in ("だ", "です")


def _is_auxiliary(word: Word, before: Word, earlier: Word) -> bool:
    """The いる of ている, the ある of である, the ない of ではない, and their like."""
    link = earlier if before.subpos == "係助詞" else before
    if word.lemma in ("有る", "無い", "御座る") and (_is_copula(link) or link.lemma == "で"):
        return True
    return word.lemma in _AFTER_TE and _is_te(link)


def _is_particle(word: Word, before: Word, after: Word) -> bool:
    """The verb in について, によって and their like."""
    return before.lemma == "に" and word.lemma in _IN_PARTICLES and _is_te(after)


def _is_adjectival_noun(word: Word, after: Word) -> bool:
    if word.pos == "形状詞":
        return word.subpos != "助動詞語幹"
    return "形状詞可能" in word.detail and _is_copula(after)
