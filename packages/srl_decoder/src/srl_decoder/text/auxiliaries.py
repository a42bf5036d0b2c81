"""The chain of auxiliaries after a content word, and what it says of the event."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rolemask_common.words import Word

MODALITIES = (
    *("wish", "request", "intention", "obligation", "permission", "ability", "difficulty"),
    *("guess", "hearsay", "question", "condition"),
)
MARKS = (
    *MODALITIES,
    *("past", "passive", "causative", "receiving", "giving", "result"),
    *("polite", "humble", "honorific"),
)

_LONGEST = 24
_PLAIN_ENDINGS = str.maketrans("えけげせてねべめれ", "うくぐすつぬぶむる")
_SHORTHANDS = {
    "NOT": "(ます? ない)",
    "ISNT": "((有る|御座る)? ます? ない)",
    "ALSO": "(は|も)?",
    "UNLESS": "(ない (IF ば? | て は? | WHEN))",
    "WRONG": "((成る | 行く CAN) ます? ない | 駄目)",
    "SUPPOSE": "(た? IF ば? | WHEN)",
    "GET": "(貰う|頂く)",
    "ASK": "((だ MAY)? ん? だ? (か|？))",
    "IS": "(?= だ | で | END)",
}
# Patterns over the names that `_names` gives, and what each says. The first that fits is taken.
# One that opens with ^ must follow a stem, as the 読み of 読みすぎる is.
_STEPS = {
    "UNLESS WRONG | ない IF (?= END)": "obligation",
    "ない 訳 に ALSO 行く NOT | ない を 得る NOT | しか ISNT | べし": "obligation",
    "必要 (が|も) 有る | た? 方 が 良い": "obligation",
    "て は? WRONG | 訳 に ALSO 行く NOT": "permission not",
    "て (も (良い | 大丈夫 | 宜しい) | も? 構う NOT)": "permission",
    "せる て GET CAN? ます? ない? ASK": "permission question humble",
    "せる て GET": "humble",
    "せる て 下さる DO": "request humble",
    "て? GET CAN ます? ない? ASK": "request receiving",
    "て? GET CAN ます? SUPPOSE (?= 幸い | 助かる | 有り難い | 嬉しい)": "request receiving",
    "て (下さる|呉れる) (DO | ます? ない? ASK) | ^ (下さる ます? | 為さる) DO": "request",
    "^ 願う | 様 に? (?= 御 願う | 求める | 頼む | 呼び掛ける | 呼ぶ 掛ける | 指示)": "request",
    "DO": "request",
    "な! (?= END | よ | と)": "request not",
    "て 欲しい": "wish receiving",
    "て ALSO GET | ^ 頂く": "receiving",
    "て ALSO (呉れる|下さる) | ^ 下さる": "giving",
    "SUPPOSE 良い (?! ASK) (た ん に)?": "condition wish",
    "SUPPOSE 良い?": "condition",
    "たい | たがる": "wish",
    "CAN | 事 (が|は|も)? 出来る | ^ (出来る|得る|易い)": "ability",
    "^ (難い|辛い)": "difficulty",
    "^ 兼ねる NOT": "guess",
    "^ 兼ねる": "difficulty not",
    "様 に 為る (?= て (欲しい | 下さる | GET))": "",
    "WILL (と 為る)? | (積り|予定|方針) IS | (事|様) に 為る": "intention",
    "積り (は|が|も) ISNT | まい": "intention not",
    "だ? MAY (か|？)": "question",
    "MAY | か も (知れる NOT | (?= END)) | に 違い ISNT | そう-様態 (に|も)?": "guess",
    "(様|みたい|筈|見込み|見通し) IS | ん で (は? ない ASK | は (？|END))": "guess",
    "と (見る られる | 思う れる) | (恐れ | 可能 性) (?= (が|も) (有る|高い))": "guess",
    "筈 (が|は|も) ISNT": "guess not",
    "そう-伝聞 | らしい | と の 事 | と いう (?= END)": "hearsay",
    "ん? (か|け) | ん? ？": "question",
    "た 事 (が|は|も)? ISNT": "past not",
    "事 (が|は|も)? ISNT | だ? と ALSO (言う CAN | 限る) NOT | だ? と ALSO 言う 難い": "not",
    "ない (成る | に (?! 違い))?": "not",
    "た (事 が 有る)?": "past",
    "せる": "causative",
    "れる | られる": "passive",
    "て 有る": "result",
    "ます": "polite",
    "^ (致す|申し上げる) | て (おる|参る)": "humble",
    "^ 為さる | て いらっしゃる": "honorific",
    "て (ALSO 居る | は? (仕舞う|置く|見る|来る|行く|上げる|遣る))": "",
    "てる | ちゃう | とく | てく": "",
    "(ん|訳|所|ばかり|だけ) (?= だ | で ALSO (有る|ない)) | (事|様) に ALSO 成る | つつ 有る": "",
    "だ | な | で ALSO (有る | 御座る | (?= ない)) | ^ ALSO (有る | 御座る | (?= ない))": "",
    "^ (は|も|さえ)? 為る | たり ALSO 為る | ^ 成る": "",
}


class Chain(NamedTuple):
    """It ends before the word `end`. `marks` are among the MARKS."""

    end: int
    marks: frozenset[str]
    negated: bool


def _compile(after_stem: bool) -> re.Pattern[str]:
    def name(found: re.Match[str]) -> str:
        return f"(?:{found[0]};)"

    steps = []
    for number, pattern in enumerate(_STEPS):
        pattern = re.sub("[A-Z]+", lambda found: _SHORTHANDS.get(found[0], found[0]), pattern)
        pattern = re.sub(r"[\w？-]+!?", name, pattern).replace("^", "" if after_stem else "(?!)")
        steps.append(f"(?P<step{number}>{pattern.replace(' ', '')})")
    return re.compile("|".join(steps))


_STEP = {after_stem: _compile(after_stem) for after_stem in (False, True)}
_SAID = {f"step{number}": said.split() for number, said in enumerate(_STEPS.values())}


def read_chain(words: Sequence[Word], content: int) -> Chain:
    own = words[content : content + _LONGEST]
    named = [(content + n, name) for n, word in enumerate(own) for name in _names(word, own[n - 1])]
    rest = "".join(f"{name};" for _, name in named[1:]) + "END;"
    last, said = 0, list[str]()
    while True:
        index = named[last][0]
        word = words[index]
        if found := _STEP[_is_stem(word, index == content, rest)].match(rest):
            step, marks = found[0], _SAID[str(found.lastgroup)]
        if not (found and step):
            following = words[index + 1 : index + 2]
            if not (following and last + 1 < len(named) and compounds(word, following[0])):
                return Chain(index + 1, frozenset(said) - {"not"}, said.count("not") % 2 == 1)
            step, marks = f"{named[last + 1][1]};", []
        last, rest = last + step.count(";"), rest[len(step) :]
        said += marks


def compounds(before: Word, word: Word) -> bool:
    """Whether the word only adds an aspect to the stem before it, as 始める and すぎる do."""
    stem = before.pos in ("動詞", "助動詞") and before.form.startswith("連用形")
    if word.lemma == "過ぎる" and word.pos != "名詞":
        return stem or before.pos == "形状詞" or before.form.startswith("語幹")
    helps = word.pos == "接尾辞" or word.subpos == "非自立可能"
    return stem and helps and word.lemma not in ("為る", "成る")


def plain_verb(word: Word) -> str | None:
    """For a potential verb such as 使える, the verb that it is made from."""
    base = word.base
    if word.pos != "動詞" or len(base) < 3 or base[-1] != "る":
        return None
    plain = base[:-2] + base[-2].translate(_PLAIN_ENDINGS)
    lemma = word.lemma.partition("-")[0]
    made = plain != base[:-1] and lemma[-1:] == plain[-1] and not lemma.endswith(base[-2:])
    return plain if made else None


def _is_stem(word: Word, is_content: bool, rest: str) -> bool:
    """Before most verbs, an adjective's stem is only an adverb: 美味しく頂く."""
    if word.pos == "形容詞" and not re.match("(は|も|有る|御座る|ない|為る|成る);", rest):
        return False
    if word.pos in ("動詞", "形容詞", "助動詞") or word.subpos == "形容詞的":
        return word.form.startswith("連用形")
    return is_content


def _names(word: Word, before: Word) -> Iterator[str]:
    """A word's name, and then those of what its form says."""
    yield _name(word, before)
    if plain_verb(word):
        yield "CAN"
    if word.form.startswith("仮定形"):
        yield "IF"
    elif word.form.startswith("命令形"):
        yield "DO"
    elif word.form.startswith("意志推量形"):
        wills = word.lemma == "ます" or (word.pos == "動詞" and word.lemma != "有る")
        yield "WILL" if wills or word.lemma in ("せる", "させる", "てる", "とく") else "MAY"


def _name(word: Word, before: Word) -> str:
    """UniDic's lemma, but with one name for words that do one job, and two for one with two."""
    lemma = word.lemma
    if word.pos == "補助記号":
        return "？" if lemma == "？" else "PAUSE" if word.subpos == "読点" else "END"
    if lemma in ("だ", "です"):
        forms = {"連用形-ニ": "に", "連体形-一般": "な"} if lemma == "だ" else {}
        joins = lemma == "だ" and word.form in ("連用形-一般", "連用形-融合")
        return "で" if joins else forms.get(word.form, "だ")
    if lemma == "為る" and before.pos == "動詞" and before.form.startswith("未然形"):
        return "せる"
    if word.base in ("おる", "いう"):
        return word.base
    by_class = {("の", "準体助詞"): "ん", ("と", "接続助詞"): "WHEN", ("な", "終助詞"): "な!"}
    if lemma == "な" and not (before.pos == "動詞" and before.form.startswith("終止形")):
        return "END"
    alike = {"無い": "ない", "ず": "ない", "へん": "ない", "させる": "せる", "しめる": "せる"}
    return by_class.get((lemma, word.subpos)) or alike.get(lemma, lemma).replace(";", "")
