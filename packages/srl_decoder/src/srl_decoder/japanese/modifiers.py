"""Modifiers' roles by rule. The thesaurus has too few of them to learn from."""

import re

from rolemask_common.words import Word, segmenter
from srl_decoder.japanese.nouns import is_destination, is_person, is_place
from srl_decoder.japanese.phrases import Phrase

NAMES = {
    "TMP": "時間",
    "LOC": "場所",
    "EXT": "程度",
    "MNR": "様態",
    "MNS": "手段",
    "CAU": "原因",
    "PRP": "目的",
    "CND": "条件",
    "SCP": "領域",
    "ADV": "副詞相当",
}

_TIMES = frozenset(
    "時 頃 際 後 前 間 年 月 日 週 朝 昼 夜 晩 夕方 時代 時期 時間 世紀 年度 年間 期 以来 "
    "以降 以後 以前 当時 現在 今 今日 昨日 明日 今年 去年 最初 最後 末 初め 春 夏 秋 冬 "
    "直後 度 瞬間 最中 分 秒".split()
)
_TIME_ADVERBS = frozenset(
    "もう 未だ 既に 直ぐ 軈て 何時 常に 暫く 先ず 嘗て 再び 時々 屡 遂に 漸く 早速 "
    "間も無く ずっと 突然 忽ち 予め 初めて".split()
)
_DEGREES = frozenset(
    "迚も 非常 大変 可成 少し 一寸 もっと 最も 一番 極めて 随分 余り 全く 殆ど 大いに "
    "凄い 実に 大分 やや 稍 十分 沢山 一層 全然 すっかり 極 より 略".split()
)
_OCCASIONS = tuple(
    "食 飯 式 会 祭 祭り 休み 戦 事故 地震 雨 本番 ランチ ディナー チェックイン クリスマス".split()
)
_CAUSES = frozenset("所為 御陰 陰 理由 原因 影響 故 病気 事故 風邪 地震 災害 雨 結果".split())
_DOMAINS = frozenset("点 面 分野 意味 範囲 部門".split())
_MANNERS = frozenset("様 侭 通り 風 声 調子 形 顔 一緒 自分 一人".split())
_AFTER_CLAUSES = [
    (re.compile("^(ば|なら|たら|と$|ては)"), "CND"),
    (re.compile("^(てから|でから|まで)"), "TMP"),
    (re.compile("^(から|ので|で$)"), "CAU"),
    (re.compile("^(ながら|つつ)"), "MNR"),
    (re.compile("^(が$|け[れど]|し$|ても|でも|のに|ものの|たり|て|とも)"), "ADV"),
]
_BY_FUNCTION = {"TMP": "TMP", "LOC": "LOC", "MSR": "EXT"}
_REACH = 12
"""The characters before a head in which to look for the noun that it belongs to."""


def modifier(function: str, text: str, phrase: Phrase, case: str) -> str | None:
    """A modifier's role without its ArgM, or None for what may be a numbered argument."""
    if function in _BY_FUNCTION:
        return _BY_FUNCTION[function]
    if function not in ("ADV", "OBL"):
        return None
    word, particle = phrase.word, phrase.particle or ""
    head = text[phrase.head.start : phrase.head.end]
    if word.lemma == "為":
        return (
            "PRP" if particle or text[: word.start].endswith(tuple("るうくぐすつぶむ")) else "CAU"
        )
    if word.lemma in ("場合", "限り") or text.startswith(("たら", "だら", "なら"), word.end):
        return "CND"
    if word.pos in ("動詞", "形容詞", "助動詞") and function == "OBL":
        by_particle = next((role for end, role in _AFTER_CLAUSES if end.match(particle)), None)
        return by_particle or ("PRP" if particle == "に" else None)
    in_space = bool(case) and _is_in_space(text, word, case)
    is_time = word.lemma in _TIMES or head[-1:] in "年月日時頃後" or word.lemma in _TIME_ADVERBS
    if is_time and not in_space and case != "を":
        return "TMP"
    if function == "ADV":
        manner = word.pos in ("形容詞", "形状詞") or particle == "と"
        return "EXT" if word.lemma in _DEGREES else "MNR" if manner else "ADV"
    if word.lemma in _MANNERS or particle in ("ほど", "くらい", "ぐらい"):
        return "MNR" if word.lemma in _MANNERS else "EXT"
    if case not in ("で", "におい", "によ"):
        return None
    if word.lemma in _CAUSES or word.lemma in _DOMAINS:
        return "CAU" if word.lemma in _CAUSES else "SCP"
    return "LOC" if case == "におい" or (case == "で" and (in_space or is_place(word))) else "MNS"


def _is_in_space(text: str, head: Word, case: str) -> bool:
    """前 and 間 are of a time after a time or an event, as in 会議の前, and else of a place."""
    if head.lemma not in ("前", "間"):
        return head.lemma in ("背後", "後ろ")
    earlier = segmenter()(text[max(0, head.start - _REACH) : head.end])[:-1]
    if len(earlier) < 2 or earlier[-1].lemma != "の":
        return case == "で" or (bool(earlier) and is_destination(earlier[-1]))
    owner = earlier[-2]
    if is_destination(owner) or (is_person(owner) and owner.lemma not in _TIME_ADVERBS):
        return True
    is_time = owner.lemma in _TIMES | _TIME_ADVERBS or owner.detail.startswith(("副詞", "助数"))
    is_event = owner.detail.startswith("サ変") or owner.base.endswith(_OCCASIONS)
    return case == "で" or not (is_time or is_event or owner.pos in ("形状詞", "副詞"))
