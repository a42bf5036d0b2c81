"""A predicate's dictionary form: as the text spells it, and in one spelling for counting."""

import re
from collections.abc import Sequence

from rolemask_common.modeling.segmenter import Word, segmenter
from srl_decoder.japanese.analysis import Tagged
from srl_decoder.japanese.derived_verbs import plain_verb, short_causative

_KANJI = re.compile("[一-鿿]")
_USUAL = dict(
    pair.split(":")
    for pair in "為る:する 有る:ある 御座る:ある 居る:いる 成る:なる 無い:ない 出来る:できる "
    "遣る:やる 致す:する 為さる:する 呉れる:くれる 貰う:もらう 仕舞う:しまう 因る:よる "
    "煩い:うるさい 奇麗:綺麗 凄い:すごい 酷い:ひどい 掛かる:かかる 掛ける:かける "
    "仰る:おっしゃる 御洒落:おしゃれ 嵌まる:はまる 旨い:うまい 有り難い:ありがたい 如何:いかが "
    "沢山:たくさん 掻く:かく 塵:ゴミ 煙草:タバコ 黴:カビ 御飯:ご飯 今一:イマイチ "
    "温い:ぬるい".split()
)


def lemma(text: str, words: Sequence[Tagged], has_chain: bool) -> str:
    """`words` are the predicate's, up to its main one."""
    word = words[-1]
    stem = text[words[0].start : word.start]
    written = _written(text, word)
    if other := word.value("word"):
        return other
    if word.has("causative") and (plain := short_causative(word)):
        return stem + plain
    if word.pos == "動詞" and [one.lemma for one in words[:-1]] == ["御"]:
        return written
    if word.pos == "助詞" or word.lemma == "です":
        return stem + "だ"
    if word.pos == "名詞" and word.lemma in ("有り", "無し"):
        return stem + ("ある" if word.lemma == "有り" else "ない")
    if word.lemma == "為る":
        return stem + "する"
    if word.pos == "動詞" and written.endswith("ずる"):
        return stem + written[:-2] + "じる"
    bare = word.pos != "動詞" and word.detail.startswith("サ変") and not has_chain
    return stem + written + ("する" if bare else "")


def normal_form(text: str, words: Sequence[Tagged], own_lemma: str) -> str:
    """Without honorifics or a potential ending, and with kana written as kanji.

    A kanji is kept, since UniDic has one lemma for 替える and 変える.
    """
    if form := words[-1].value("form") or words[-1].value("word"):
        return form
    if words[0].lemma == "御覧":
        return "見る"
    is_courteous = words[0].has("御") and len(words) > 2 and words[-1].has("成る", "LIGHT")
    if is_courteous and (verb := _honoured(text[words[1].start : words[1].end], words[1])):
        return verb
    if is_courteous and words[-1].has("成る"):
        return own_lemma.replace("成る", "なる")
    if len(words) > 1 and words[0].lemma == "御" and _KANJI.search(words[1].base):
        own_lemma = own_lemma.removeprefix(text[words[0].start : words[1].start])
        words = words[1:]
    word = words[-1]
    stem = text[words[0].start : word.start]
    if len(words) == 2 and words[0].pos == "動詞" and word.has("LIGHT"):
        return _spelt(text, words[0])
    if stem and word.has("LIGHT"):
        return stem + "する"
    if word.pos == "助動詞" or own_lemma != stem + _written(text, word):
        return own_lemma
    return stem + _spelt(text, word)


def noun_spelling(text: str, word: Word) -> str:
    """A common noun in kana gets its usual spelling. Kanji stay, as 受付 is no 受け付け."""
    written, listed = text[word.start : word.end], word.lemma.partition("-")[0]
    if word.subpos != "普通名詞" or not listed:
        return written
    if listed in _USUAL and _KANJI.findall(written) in ([], _KANJI.findall(listed), ["飯"]):
        return _USUAL[listed]
    # JIS has the common kanji before 弌.
    is_common = all(b"" < k.encode("euc_jp", "ignore") < b"\xd0" for k in _KANJI.findall(listed))
    is_kana = re.fullmatch("[ぁ-ー]+", written)
    return listed if is_kana and is_common and not listed.startswith("御") else written


def _honoured(written: str, word: Word) -> str | None:
    """The verb in お読みになる or ご利用になる. お世話になる has none."""
    verb, *others = segmenter()(polite := f"{written}ます")
    if verb.pos == "動詞" and len(others) == 1:
        return _spelt(polite, verb)
    return f"{written}する" if word.detail.startswith("サ変") and word.lemma != "世話" else None


def _written(text: str, word: Word) -> str:
    return word.base if word.base not in ("", "*") else text[word.start : word.end]


def _spelt(text: str, word: Word) -> str:
    written, listed = plain_verb(word) or _written(text, word), word.lemma.partition("-")[0]
    if listed in _USUAL and _KANJI.findall(written) in ([], _KANJI.findall(listed), ["綺", "麗"]):
        return _USUAL[listed]
    same_word = _KANJI.findall(written) in ([], _KANJI.findall(listed))
    usual = listed if same_word and listed and not listed.isascii() else written
    return re.sub("ずる$", "じる", usual)
