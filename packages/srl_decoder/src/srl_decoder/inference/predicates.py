"""Sentences and predicates in raw text, from punctuation and UniDic's word classes."""

import re
from collections.abc import Iterator, Sequence

from rolemask_common.words import Word
from srl_decoder.corpus.records import Span

_QUOTED = r"「[^「」]{0,200}」|『[^『』]{0,200}』|（[^（）]{0,200}）"
_BREAK = re.compile(rf"{_QUOTED}|(?P<end>(?:[。｡！？!?]|．(?![0-9０-９]))+[」』）)]*|\n)")

_AFTER_TE = frozenset({"居る", "有る", "仕舞う", "置く", "見る", "来る", "行く", "欲しい", "参る"})
_AFTER_TE |= {"呉れる", "貰う", "下さる", "頂く", "上げる", "遣る", "いらっしゃる"}
_LIGHT = frozenset({"為る", "出来る", "致す", "為さる", "下さる", "頂く", "申し上げる", "願う"})
_IN_PARTICLES = frozenset({"於く", "因る", "対する", "関する"})
_ADNOMINAL_ADJECTIVES = frozenset({"大きな", "小さな", "同じ", "おかしな", "可笑しな"})
_DEMONSTRATIVES = frozenset({"こんな", "そんな", "あんな", "どんな"})
_NOUNS = frozenset({"名詞", "代名詞", "接尾辞"})
_EDGE = Word(0, 0)


def split_sentences(text: str) -> Iterator[Span]:
    """A sentence ends at a full stop, ! or ?, unless that stands inside a short quotation."""
    ends = [match.end() for match in _BREAK.finditer(text) if match["end"]]
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        part = text[start:end]
        if part.strip():
            yield Span(end - len(part.lstrip()), start + len(part.rstrip()))


def find_predicates(words: Sequence[Word]) -> list[tuple[Span, str]]:
    """Each predicate with its kind: verb, adjective, adjectival-noun or copula."""
    padded = [_EDGE] * 3 + list(words) + [_EDGE] * 2
    found: list[tuple[Span, str]] = []
    for index in range(3, len(padded) - 2):
        earlier, before, word, after, later = padded[index - 2 : index + 3]
        first, kind = index, None
        if word.pos == "動詞" and word.lemma in _LIGHT and _takes(before, word):
            first, kind = index - 1, "verb"
        elif word.pos == "動詞":
            has_object = any(w.lemma == "を" for w in padded[max(0, index - 8) : index])
            particle = _in_particle(before, word, after, has_object)
            kind = None if particle or _is_auxiliary(earlier, before, word) else "verb"
        elif word.pos == "形容詞" and before.detail == "一般" and word.lemma in ("無い", "深い"):
            first, kind = index - 1, "adjective"
        elif word.pos == "形容詞" or word.subpos == "形容詞的":
            kind = None if _is_auxiliary(earlier, before, word) else "adjective"
        elif _is_adjectival_noun(word, after, later):
            kind = "adjectival-noun"
        elif (_is_copula(word) or _is_de_aru(word, after, later)) and before.pos in _NOUNS:
            kind = None if _is_adjectival(before) else "copula"
        elif word.detail.startswith("サ変") and after.subpos in ("句点", "読点"):
            # A verbal noun that ends a clause without its する.
            cased = before.pos == "助詞" and before.lemma not in ("の", "と", "や")
            kind = (
                "verb" if cased or (before.pos == "補助記号" and after.subpos == "句点") else None
            )
        if kind is None:
            continue
        if kind != "copula":
            first -= padded[first].pos == "接尾辞"
            first -= padded[first - 1].pos == "接頭辞"
        start = padded[max(first, 3)].start
        if found and found[-1][0].end > start:
            start = found.pop()[0].start
        found.append((Span(start, word.end), kind))
    return found


def _takes(noun: Word, light_verb: Word) -> bool:
    """Whether the two are one predicate, as 勉強する and はっきりする are."""
    if noun.detail.startswith("サ変"):
        return True
    if noun.pos == "副詞":
        return noun.end - noun.start > 3 and light_verb.lemma == "為る" and noun.lemma != "暫く"
    return noun.pos == "名詞" and noun.detail == "一般" and light_verb.lemma != "出来る"


def _is_te(word: Word) -> bool:
    return word.subpos == "接続助詞" and word.lemma == "て"


def _is_copula(word: Word) -> bool:
    return word.pos == "助動詞" and word.lemma in ("だ", "です")


def _is_de_aru(word: Word, after: Word, later: Word) -> bool:
    """UniDic often takes the で of である and ではない for the case particle."""
    verb = later if after.subpos == "係助詞" else after
    return word.lemma == "で" and verb.lemma in ("有る", "無い", "御座る")


def _is_auxiliary(earlier: Word, before: Word, word: Word) -> bool:
    """The いる of ている, the ある of である, the ない of ではない, and their like."""
    link = earlier if before.subpos == "係助詞" else before
    if word.lemma in ("有る", "無い", "御座る") and (_is_copula(link) or link.lemma == "で"):
        return True
    if word.lemma == "成る" and before.lemma == "ば":
        return True
    if word.lemma in ("為さる", "下さる") and before.pos == "動詞":
        return True
    return word.lemma in _AFTER_TE and _is_te(link)


def _in_particle(before: Word, word: Word, after: Word, has_object: bool) -> bool:
    """The verb in について, における, として, という and their like."""
    if before.lemma == "に":
        return word.lemma in _IN_PARTICLES or (
            word.lemma == "つく" and after.lemma in ("て", "ます")
        )
    if before.lemma == "と" and word.lemma == "言う":
        return word.form.startswith("連体形") and after.pos in ("名詞", "形状詞", "接頭辞")
    return before.lemma == "と" and word.lemma == "為る" and _is_te(after) and not has_object


def _is_adjectival(word: Word) -> bool:
    if word.pos == "形状詞":
        return word.subpos != "助動詞語幹" and word.lemma not in _DEMONSTRATIVES
    return word.subpos == "形状詞的" or "形状詞可能" in word.detail


def _is_adjectival_noun(word: Word, after: Word, later: Word) -> bool:
    """Not where it serves as an adverb, as in 静かに, or as a part of a compound noun."""
    if word.pos == "連体詞":
        return word.lemma in _ADNOMINAL_ADJECTIVES
    if _is_copula(after):
        return _is_adjectival(word) and (
            after.form != "連用形-ニ" or later.lemma in ("成る", "為る")
        )
    return word.pos == "形状詞" and _is_adjectival(word) and after.pos not in ("名詞", "接尾辞")
