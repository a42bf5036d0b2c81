"""What the words around a predicate, and those that close an argument, say about it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rolemask_common.words import Word
from srl_decoder.corpus.records import Span
from srl_decoder.text.predicates import is_auxiliary

_NEGATIONS = frozenset({"ない", "ず", "まい", "無い"})
_PASSIVES = frozenset({"れる", "られる"})
_CAUSATIVES = frozenset({"せる", "させる", "しめる"})
# 読まされる is short for 読ませられる, and UniDic takes its 読まさ for a verb of its own.
_SHORT_CAUSATIVES = frozenset(
    "読ます 飲ます 待たす 書かす 聞かす 行かす 立たす 歩かす 走らす 働かす 泣かす 歌わす "
    "買わす 払わす 言わす 持たす 遣らす 座らす 知らす 作らす 取らす".split()
)
_PLAIN_ENDINGS = str.maketrans("かたまらわ", "くつむるう")
_OBLIGATION = re.compile(
    r"(なければ|なけりゃ|なきゃ|なくては|なくちゃ|ねば|ないと)(なら|なり|いけ)|ざるを[得え]"
)
_COMPOUND = re.compile(
    r"(に(つい|おい|よっ|とっ|対し|関し|つきまし)て|により|による|における|に[対関](し|する)|として)"
    r"(は|も|の)?$|ので$|のに$"
)


class Inflection(NamedTuple):
    lemma: str
    negated: bool
    voice: str
    tense: str


class Phrase(NamedTuple):
    head: Span
    particle: str | None
    word: Word
    """The head's last word that is not a suffix such as さん."""


def words_of(words: Sequence[Word], span: Span) -> range:
    touched = [i for i, word in enumerate(words) if word.start < span.end and span.start < word.end]
    if touched:
        return range(touched[0], touched[-1] + 1)
    nearest = min(sum(word.end <= span.start for word in words), len(words) - 1)
    return range(nearest, nearest + 1)


def main_word(words: Sequence[Word], predicate: Span) -> int:
    """The predicate's last word that is not an auxiliary, or a copula itself."""
    own = words_of(words, predicate)
    for index in reversed(own[1:]):
        if words[index].pos not in ("助詞", "助動詞", "補助記号") and not _helps(words, index):
            return index
    return own[0]


def inflection(text: str, words: Sequence[Word], predicate: Span) -> Inflection:
    main = main_word(words, predicate)
    word, chain = words[main], _auxiliaries(words, main)
    lemmas = [auxiliary.lemma for auxiliary in chain]
    # In 行かなければならない, neither ない denies the going.
    obligation = _OBLIGATION.search(text, word.end, chain[-1].end + 3) if chain else None
    negated = not obligation and sum(lemma in _NEGATIONS for lemma in lemmas) % 2 == 1
    passive = not _PASSIVES.isdisjoint(lemmas)
    causative = not _CAUSATIVES.isdisjoint(lemmas) or (passive and word.lemma in _SHORT_CAUSATIVES)
    voices = [name for name, holds in (("causative", causative), ("passive", passive)) if holds]
    past = any(w.lemma == "た" and not w.form.startswith("仮定形") for w in chain)
    stem = text[words[words_of(words, predicate)[0]].start : word.start]
    form = _dictionary_form(text, word, chain)
    if causative and word.lemma in _SHORT_CAUSATIVES:
        form = form[:-2] + form[-2].translate(_PLAIN_ENDINGS)
    return Inflection(
        stem + form,
        negated,
        "-".join(voices) or "active",
        "past" if past else "non-past",
    )


def _dictionary_form(text: str, word: Word, chain: list[Word]) -> str:
    written = word.base if word.base not in ("", "*") else text[word.start : word.end]
    if word.pos == "助詞":
        return "だ"
    if word.pos == "名詞" and word.lemma in ("有り", "無し"):
        return "ある" if word.lemma == "有り" else "ない"
    if word.lemma == "為る":
        return "する"
    bare = word.pos != "動詞" and word.detail.startswith("サ変") and not chain
    return f"{written}する" if bare else written


def _auxiliaries(words: Sequence[Word], main: int) -> list[Word]:
    """The words after the main one that still belong to it."""
    end = main + 1
    for index in range(main + 1, len(words)):
        word = words[index]
        if _helps(words, index) or (word.pos == "助動詞" and index == end):
            end = index + 1
        elif word.pos != "助詞" or index - end > 1:
            break
    return list(words[main + 1 : end])


def _helps(words: Sequence[Word], index: int) -> bool:
    earlier, before, word = [Word(0, 0), Word(0, 0), *words[max(0, index - 2) : index + 1]][-3:]
    if word.subpos == "助動詞語幹" or (word.lemma == "得る" and earlier.lemma == "ず"):
        return True
    continues = before.pos in ("動詞", "助動詞") and before.form.startswith("連用形")
    if continues and (word.pos == "接尾辞" or word.subpos == "非自立可能"):
        return word.lemma not in ("為る", "成る")
    return word.pos in ("動詞", "形容詞") and is_auxiliary(earlier, before, word)


def phrase(text: str, words: Sequence[Word], argument: Span) -> Phrase:
    """Japanese puts the head last, just before the particles."""
    own = [words[index] for index in words_of(words, argument)]
    _drop_punctuation(own)
    closing, start = own[-1].end, own[-1].end
    compound = _COMPOUND.search(text, own[0].end, closing)
    if compound and any(w.start == compound.start() and w.pos == "助詞" for w in own):
        start = compound.start()
    while len(own) > 1 and (own[-1].start >= start or own[-1].pos == "助詞"):
        if own[-1].subpos == "準体助詞" and own[-1].start < start:
            break
        start = min(start, own.pop().start)
    _drop_punctuation(own)
    while len(own) > 1 and (own[-1].pos in ("助動詞", "助詞") or _helps(own, len(own) - 1)):
        own.pop()
    end = own[-1].end
    while len(own) > 1 and own[-1].pos == "接尾辞":
        own.pop()
    return Phrase(Span(own[-1].start, end), text[start:closing] or None, own[-1])


def _drop_punctuation(words: list[Word]) -> None:
    while len(words) > 1 and words[-1].pos == "補助記号":
        words.pop()
