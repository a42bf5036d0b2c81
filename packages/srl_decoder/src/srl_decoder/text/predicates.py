"""The predicates of a sentence, by rules over UniDic's word classes."""

from collections.abc import Sequence
from typing import NamedTuple

from rolemask_common.words import Word
from srl_decoder.corpus.records import COPULA, Span
from srl_decoder.text.nouns import is_destination

KINDS = ("verb", "adjective", "adjectival-noun", COPULA)
MAX_WORDS = 4

_MARGIN = 8
_LINKS = frozenset({"だ", "です", "なり-断定", "たり-断定", "じゃ", "や", "で", "の", "に", "と"})
_VOICES = frozenset({"せる", "させる", "しめる", "れる", "られる"})
_IDIOMS = frozenset({("気", "が"), ("仕方", "が"), ("仕様", "が"), ("途方", "も")})
_AFTER_TE = frozenset({"居る", "有る", "仕舞う", "置く", "見る", "来る", "行く", "欲しい", "参る"})
_AFTER_TE |= {"呉れる", "貰う", "下さる", "頂く", "上げる", "遣る", "いらっしゃる"}
LIGHT_VERBS = frozenset(
    {"為る", "出来る", "致す", "為さる", "下さる", "頂く", "申し上げる", "願う"}
)
_IN_PARTICLES = frozenset({"於く", "因る", "対する", "関する"})
_ADNOMINAL_ADJECTIVES = frozenset({"大きな", "小さな", "同じ", "おかしな", "可笑しな"})
_DEMONSTRATIVES = frozenset({"こんな", "そんな", "あんな", "どんな"})
_NOUNS = frozenset({"名詞", "代名詞", "接尾辞"})
_EDGE = Word(0, 0)


class Candidate(NamedTuple):
    """The words from `first` to `last`, as a predicate of one of the KINDS."""

    first: int
    last: int
    kind: str

    def span(self, words: Sequence[Word]) -> Span:
        return Span(words[self.first].start, words[self.last].end)


def find_predicates(words: Sequence[Word]) -> list[Candidate]:
    """What the rules alone take for predicates."""
    padded = [_EDGE] * _MARGIN + list(words) + [_EDGE] * _MARGIN
    found: list[Candidate] = []
    for index in range(_MARGIN, len(padded) - _MARGIN):
        first, kind = _judge(padded, index)
        if kind is None:
            continue
        if kind != COPULA:
            first -= padded[first].pos == "接尾辞"
            first -= padded[first - 1].pos == "接頭辞"
        first = max(first - _MARGIN, 0)
        if found and found[-1].last >= first:
            first = found.pop().first
        found.append(Candidate(first, index - _MARGIN, kind))
    return found


def certain_predicates(words: Sequence[Word]) -> list[Candidate]:
    """Verbs that look like a particle or a noun. A treebank has too few to learn them from."""
    padded = [_EDGE] * _MARGIN + list(words) + [_EDGE] * _MARGIN
    return [
        Candidate(index, index, "adjective" if word.lemma == "無し" else "verb")
        for index, word in enumerate(words)
        if _is_plainly_a_predicate(padded, index + _MARGIN)
    ]


def propose_predicates(words: Sequence[Word], by_rules: list[Candidate]) -> list[Candidate]:
    """Broad rules, for a model to choose among. Candidates may overlap."""
    found = list(by_rules)
    for last, (word, after) in enumerate(zip(words, [*words[1:], _EDGE], strict=True)):
        if last and word.lemma in _LINKS and word.pos in ("助動詞", "助詞"):
            found.append(Candidate(last, last, COPULA))
        elif last and word.lemma in _VOICES:
            # Keyaki makes the causative, and the passive of adversity, a clause of its own.
            found.append(Candidate(last, last, "verb"))
        elif kind := _possible_kind(word, after):
            found.append(Candidate(last, last, kind))
            if last > 1 and (words[last - 2].base, words[last - 1].lemma) in _IDIOMS:
                found.append(Candidate(last - 2, last, kind))
            for first in range(last - 1, max(last - MAX_WORDS, -1), -1):
                if words[first].pos in ("助詞", "助動詞", "補助記号"):
                    break
                found.append(Candidate(first, last, kind))
    return sorted({(c.first, c.last): c for c in reversed(found)}.values())


def _possible_kind(word: Word, after: Word) -> str | None:
    if word.pos == "動詞" or word.subpos == "動詞的":
        return "verb"
    if word.pos == "形容詞" or word.subpos == "形容詞的":
        return "adjective"
    nominal = word.pos in _NOUNS or word.pos == "副詞"
    linked = after.lemma in _LINKS and after.pos in ("助動詞", "助詞")
    if word.pos in ("形状詞", "連体詞") or _is_adjectival(word) or (nominal and linked):
        return "adjectival-noun"
    ends = after.pos in ("補助記号", "") or after.pos == "接尾辞"
    return "verb" if nominal and ends else None


def _judge(padded: list[Word], index: int) -> tuple[int, str | None]:
    """Where the predicate that ends with this word starts, and its kind."""
    earlier, before, word, after, later = padded[index - 2 : index + 3]
    if _is_plainly_a_predicate(padded, index):
        return index, "adjective" if word.lemma == "無し" else "verb"
    if word.pos == "動詞" and word.lemma in LIGHT_VERBS and _takes(before, word):
        return index - 1, "verb"
    if word.pos == "動詞":
        has_object = any(w.lemma == "を" for w in padded[index - _MARGIN : index])
        particle = _in_particle(before, word, after, has_object)
        return index, None if particle or is_auxiliary(earlier, before, word) else "verb"
    if word.pos == "形容詞" and before.detail == "一般" and word.lemma in ("無い", "深い"):
        return index - 1, "adjective"
    if word.pos == "形容詞" or word.subpos == "形容詞的":
        return index, None if is_auxiliary(earlier, before, word) else "adjective"
    # UniDic often takes the で of 店員が親切で for the case particle.
    has_subject = before.lemma in ("が", "は", "も") and after.lemma in ("で", "そう-様態")
    if _is_adjectival_noun(word, after, later) or (has_subject and _is_adjectival(word)):
        return index, "adjectival-noun"
    if _is_copula(word) or _is_de_aru(word, after, later) or _joins_clauses(padded, index):
        return index, COPULA if _ends_a_complement(earlier, before) else None
    if word.detail.startswith("サ変") and after.subpos in ("句点", "読点"):
        # A verbal noun that ends a clause without its する.
        cased = before.pos == "助詞" and before.lemma not in ("の", "と", "や")
        if cased or (before.pos == "補助記号" and after.subpos == "句点"):
            return index, "verb"
    return index, None


def _is_plainly_a_predicate(padded: list[Word], index: int) -> bool:
    noun, before, word, after, later = padded[index - 2 : index + 3]
    ends = after.subpos in ("句点", "括弧閉") or after is _EDGE
    if word.pos == "名詞" and word.lemma in ("有り", "無し"):
        return (ends or after.subpos == "読点") and before is not _EDGE
    if word.pos != "動詞" or before.lemma != "に":
        return False
    if word.base in ("つく", "よる") and _is_te(after):
        # 駅について、 and 郵便局によって、 are how one gets somewhere.
        goes_on = later.subpos == "読点" or later.lemma in ("から", "直ぐ")
        return goes_on and is_destination(noun)
    finite = ends or (after.lemma in ("た", "ない", "ず", "ます") and later.pos != "助詞")
    return word.lemma in _IN_PARTICLES and finite


def _ends_a_complement(earlier: Word, before: Word) -> bool:
    """A noun, a closing bracket, or a noun with a particle such as まで."""
    if before.pos in _NOUNS:
        return not _is_adjectival(before)
    return before.subpos == "括弧閉" or (
        before.subpos in ("副助詞", "格助詞") and earlier.pos in _NOUNS
    )


def _joins_clauses(padded: list[Word], index: int) -> bool:
    """The で of 兄は医者で、弟は教師だ, between two topics."""
    if padded[index].lemma != "で" or padded[index + 1].subpos != "読点":
        return False
    sides = (padded[index - _MARGIN : index][::-1], padded[index + 2 :][:_MARGIN])
    particles = (
        next((w for w in side if w.pos == "助詞" and w.lemma != "の"), _EDGE) for side in sides
    )
    return all(particle.lemma == "は" for particle in particles)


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


def is_auxiliary(earlier: Word, before: Word, word: Word) -> bool:
    """The いる of ている, the ある of である, the ない of ではない, and their like."""
    link = earlier if before.subpos == "係助詞" else before
    if word.lemma in ("有る", "無い", "御座る") and (_is_copula(link) or link.lemma == "で"):
        return True
    if word.lemma in ("無い", "有る") and link.pos in ("形容詞", "助動詞", "接尾辞"):
        return link.form.startswith("連用形")
    obliged = before.lemma == "ば" or (before.lemma == "は" and _is_te(earlier))
    if obliged and word.base in ("なる", "成る", "いける"):
        return True
    if word.lemma in ("為さる", "下さる") and before.pos == "動詞":
        return True
    concedes = before.lemma == "も" and word.lemma in ("来る", "行く", "見る")
    return word.lemma in _AFTER_TE and _is_te(link) and not concedes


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


def final_noun(words: Sequence[Word]) -> Word | None:
    """The noun that ends a statement with no copula, as 古都 does in 京都は日本の古都。

    With no full stop and no subject, it is a title or a name.
    """
    said = [word for word in words if word.pos not in ("補助記号", "記号")]
    if not said or said[-1].pos not in ("名詞", "接尾辞") or said[-1].form not in ("", "*"):
        return None
    after = [word.subpos for word in words if word.start >= said[-1].end]
    has_subject = any(word.pos == "助詞" and word.lemma in ("は", "が", "も") for word in said)
    if "括弧閉" in after or not (has_subject or "句点" in after):
        return None
    found = find_predicates(words)
    return None if found and words[found[-1].last] == said[-1] else said[-1]
