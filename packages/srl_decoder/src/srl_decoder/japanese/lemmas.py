"""A predicate's dictionary form: as the text spells it, and in one spelling for counting."""

import re
from collections.abc import Sequence

from rolemask_common.words import Word, segmenter
from srl_decoder.japanese.analysis import plain_verb

_KANJI = re.compile("[一-鿿]")
_FROM_CAUSATIVE = str.maketrans("かがたなばまらわ", "くぐつぬぶむるう")
# The 〜す of these is a transitive verb of its own: 動かされる is "be moved".
_PAIRED = frozenset(
    "動く 飛ぶ 減る 沸く 湧く 乾く 鳴る 散る 漏る 照る 驚く 悩む 惑う 済む 励む 交う "
    "欠く 溶く 明く 剥ぐ 揺る 凝る 反る 切る 透く 巡る 煩う 響く 輝く".split()
)
_USUAL = dict(
    pair.split(":")
    for pair in "為る:する 有る:ある 御座る:ある 居る:いる 成る:なる 無い:ない 出来る:できる "
    "遣る:やる 致す:する 為さる:する 呉れる:くれる 貰う:もらう 仕舞う:しまう 因る:よる "
    "煩い:うるさい 奇麗:綺麗 凄い:すごい 酷い:ひどい 掛かる:かかる 掛ける:かける "
    "仰る:おっしゃる".split()
)


def lemma(text: str, words: Sequence[Word], has_chain: bool) -> str:
    """`words` are the predicate's, up to its main one."""
    word = words[-1]
    stem = text[words[0].start : word.start]
    written = _written(text, word)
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


def normal_form(text: str, words: Sequence[Word], own_lemma: str) -> str:
    """Without honorifics or a potential ending, and with kana written as kanji.

    A kanji is kept, since UniDic has one lemma for 替える and 変える.
    """
    if words[0].lemma == "御覧":
        return "見る"
    if len(words) == 4 and (words[0].lemma, words[3].lemma) == ("御", "成る"):
        return _honoured(text[words[1].start : words[1].end], words[1]) or own_lemma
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


def _honoured(written: str, word: Word) -> str | None:
    """The verb in お読みになる or ご利用になる. お世話になる has none."""
    verb = segmenter()(polite := f"{written}ます")[0]
    if verb.pos == "動詞":
        return _spelt(polite, verb)
    return f"{written}する" if word.detail.startswith("サ変") and word.lemma != "世話" else None


def short_causative(word: Word) -> str | None:
    """The plain verb, if this one is its causative: 待たす is short for 待たせる."""
    base = word.base
    if word.pos != "動詞" or not re.search("[一-鿿].?[かがたなばまらわ]す$", base):
        return None
    plain = base[:-2] + base[-2].translate(_FROM_CAUSATIVE)
    found = segmenter()(plain)
    # The dictionary also has classical verbs, such as 伸ぶ, under their modern lemmas.
    is_verb = len(found) == 1 and found[0].pos == "動詞" and found[0].lemma[-1] == plain[-1]
    return plain if is_verb and plain not in _PAIRED else None


def _written(text: str, word: Word) -> str:
    return word.base if word.base not in ("", "*") else text[word.start : word.end]


def _spelt(text: str, word: Word) -> str:
    written, listed = plain_verb(word) or _written(text, word), word.lemma.partition("-")[0]
    if listed in _USUAL and _KANJI.findall(written) in ([], _KANJI.findall(listed), ["綺", "麗"]):
        return _USUAL[listed]
    same_word = _KANJI.findall(written) in ([], _KANJI.findall(listed))
    return listed if same_word and listed and not listed.isascii() else written
