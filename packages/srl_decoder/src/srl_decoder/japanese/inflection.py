"""What a predicate's own form, its auxiliaries and the clauses after it say of its event."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from rolemask_common.words import Word
from srl_decoder.corpus.records import Span
from srl_decoder.japanese import lemmas
from srl_decoder.japanese.chains import MODALITIES, Chain, read_chain
from srl_decoder.japanese.phrases import main_word, words_of
from srl_decoder.japanese.predicates import Candidate, find_predicates

_HUMBLE = frozenset("致す 申す 申し上げる 参る 伺う 頂く 存ずる 承る 拝見 差し上げる".split())
_HONORIFIC = frozenset("為さる いらっしゃる 仰る 下さる 召し上がる 御覧".split())
_ONLY_DENIED = {"つまる": "つまらない", "くだる": "くだらない"}
"""Adjectives that UniDic takes for a verb and its denial."""
_UNREAL_OR_PAST = {"past", *MODALITIES} - {"ability", "difficulty"}
_TITLES = frozenset("様 先生 社長 部長 課長 教授 陛下".split())
_NO_PASSIVE = frozenset("居る 来る 寝る 出る 起きる 降りる 生きる".split())


class Inflection(NamedTuple):
    lemma: str
    normal_form: str
    negated: bool
    voice: str
    tense: str
    modality: list[str]


class Inflections:
    """Those of one sentence's predicates."""

    def __init__(self, text: str, words: Sequence[Word]) -> None:
        self.text, self.words = text, words
        self._chains: dict[Span, Chain] = {}

    def __call__(self, predicate: Span) -> Inflection:
        text, (first, main) = self.text, self._extent(predicate)
        own, chain = self.words[first : main + 1], self.chain(predicate)
        marks = self.marks(predicate)
        lemma = lemmas.lemma(text, own, chain.end > main + 1 and "causative" not in marks)
        if "causative" in marks and (plain := self._short_causative(main)):
            lemma = text[own[0].start : own[-1].start] + plain
        if self._informs(main):
            lemma = "知らせる"
        if is_adjective := own[-1].base in _ONLY_DENIED and chain.negated:
            lemma = text[own[0].start : own[-1].start] + _ONLY_DENIED[own[-1].base]
        return Inflection(
            lemma,
            lemmas.normal_form(text, own, lemma),
            chain.negated and not is_adjective,
            "-".join(voice for voice in ("causative", "passive") if voice in marks) or "active",
            "past" if "past" in marks else "non-past",
            [name for name in MODALITIES if name in marks],
        )

    @cached_property
    def by_rules(self) -> list[Candidate]:
        return find_predicates(self.words)

    def chain(self, predicate: Span) -> Chain:
        """The predicate's own auxiliaries."""
        if predicate not in self._chains:
            self._chains[predicate] = self._read(*self._extent(predicate))
        return self._chains[predicate]

    def marks(self, predicate: Span) -> frozenset[str]:
        """With what it takes from a later clause: in 来て、話した, the coming is past too."""
        chain = later = self.chain(predicate)
        supposes = self._may_be_a_fact(chain)
        if not (supposes or self._goes_on(chain)):
            return chain.marks
        while (following := self._next_clause(later)) and self._goes_on(later := following):
            pass
        if supposes:
            # In 窓を開けたら、海が見えた, the window was opened.
            happened = later is not chain and later.marks & _UNREAL_OR_PAST == {"past"}
            return chain.marks - {"condition"} | {"past"} if happened else chain.marks
        acts = self.words[self._extent(predicate)[1]].pos == "動詞" and not chain.marks
        return chain.marks | later.marks & ({"past", "request"} if acts else {"past"})

    def _extent(self, predicate: Span) -> tuple[int, int]:
        return words_of(self.words, predicate)[0], main_word(self.words, predicate)

    def _read(self, first: int, main: int) -> Chain:
        words = self.words
        light = main > first and words[main].has("LIGHT")
        # The する of 広くする and 静かにする is the content word.
        light = light and words[main - 1].pos not in ("形容詞", "助動詞", "助詞", "接頭辞")
        chain = read_chain(words, main - light)
        chain = chain._replace(end=max(chain.end, main + 1))
        return chain._replace(marks=self._settled(first, main, chain))

    def _settled(self, first: int, main: int, chain: Chain) -> frozenset[str]:
        """The chain's marks, with those of the predicate's own words, and each れる told apart."""
        words, marks = self.words, set(chain.marks)
        names = [word.lemma for word in words[first : main + 1]]
        following = [word.lemma for word in words[main : main + 2]]
        courteous = names[0] == "御" and len(names) > 1
        if not _HUMBLE.isdisjoint(names) or (courteous and "為る" in following):
            marks |= set() if "receiving" in marks else {"humble"}
        if not _HONORIFIC.isdisjoint(names) or (courteous and names[-2:] == ["に", "成る"]):
            marks |= set() if "世話" in names else {"honorific"}
        if any(word.lemma in ("です", "ます") for word in words[main : chain.end]):
            marks.add("polite")
        if words[main].pos == "動詞" and not marks and self._ends_in_te(chain):
            marks.add("request")
        marks -= {"causative"} if self._informs(main) else set()
        came_to_be = words[main - 1].lemma == "が" and "past" in marks and not chain.negated
        if names == ["出来る"] and not came_to_be:
            marks.add("ability")
        if "passive" in marks and self._short_causative(main):
            marks.add("causative")
        elif "passive" in marks and "causative" not in marks:
            marks = marks - {"passive"} | {self._meaning_of_reru(first, main, chain)}
        return frozenset(marks)

    def _informs(self, main: int) -> bool:
        """知らせる is a verb of its own, though UniDic splits it."""
        return [word.lemma for word in self.words[main : main + 2]] == ["知る", "せる"]

    def _ends_in_te(self, chain: Chain) -> bool:
        """As 待って！ and 来てね do."""
        rest = (word.lemma for word in self.words[chain.end :][:4] if word.pos != "補助記号")
        return "".join(rest) in ("て", "てね", "てよ") and len(self.words) <= chain.end + 4

    def _short_causative(self, main: int) -> str | None:
        passive = [word.lemma for word in self.words[main + 1 : main + 2]] == ["れる"]
        return lemmas.short_causative(self.words[main]) if passive else None

    def _meaning_of_reru(self, first: int, main: int, chain: Chain) -> str:
        """Only られる can be a potential. An agent, or a lasting state, shows a passive."""
        verb, after = self.words[main], [word.lemma for word in self.words[main + 1 : chain.end]]
        before = list(takewhile(lambda w: w.pos != "動詞", reversed(self.words[:first])))[::-1]
        cases = [
            (noun, word.lemma)
            for noun, word in pairwise(before)
            if word.subpos in ("格助詞", "係助詞")
        ]
        particles = {particle for _, particle in cases}
        by_someone = any(particle in ("に", "から") and _is_agent(noun) for noun, particle in cases)
        respected = any(noun.lemma in _TITLES and p in ("が", "は") for noun, p in cases)
        if by_someone:
            return "passive"
        if respected and ("を" in particles or verb.lemma in (*_NO_PASSIVE, "帰る", "行く")):
            return "honorific"
        if verb.base == "おる" or (particles.isdisjoint("がは") and self._addresses_reader(chain)):
            return "honorific"
        if after[0] != "られる" or not {"居る", "てる", "仕舞う"}.isdisjoint(after):
            return "passive"
        past = "past" in chain.marks
        can = chain.negated or verb.lemma in (*_NO_PASSIVE, "食べる")
        can = can or (not past and "を" in particles and after[1:2] != ["て"])
        return "ability" if can or (not past and "polite" in chain.marks) else "passive"

    def _addresses_reader(self, chain: Chain) -> bool:
        """As 到着されますか and 参加される方はお知らせください do."""
        later = [word.lemma for word in self.words[chain.end :]]
        asks = later[:1] in (["方"], ["場合"], ["際"]) and not {"ます", "下さる"}.isdisjoint(later)
        return asks or chain.marks >= {"polite", "question"}

    def _goes_on(self, chain: Chain) -> bool:
        """Whether the clause ends in a form with no tense, such as 来て or 入れ."""
        last, after = self.words[chain.end - 1], self.words[chain.end : chain.end + 1]
        if "past" in chain.marks or not after:
            return False
        joined = after[0].lemma in ("て", "ながら", "つつ", "たり") and after[0].pos == "助詞"
        bare = last.form.startswith("連用形") or last.lemma in ("ず", "に", "で")
        paused = last.pos == "名詞" and after[0].subpos == "読点"
        return joined or bare or paused or after[0].lemma in ("で", "だ")

    def _may_be_a_fact(self, chain: Chain) -> bool:
        ending = self.words[chain.end - 1].lemma
        return "condition" in chain.marks and "wish" not in chain.marks and ending in ("た", "と")

    def _next_clause(self, chain: Chain) -> Chain | None:
        """The next predicate's chain, past any that only describes a noun."""
        words = self.words
        for candidate in self.by_rules:
            if candidate.first >= chain.end:
                found = self.chain(candidate.span(words))
                after = words[found.end : found.end + 1]
                describes = bool(after) and after[0].pos in ("名詞", "接頭辞", "代名詞")
                apart = any(w.subpos == "読点" for w in words[chain.end : candidate.first])
                quoted = bool(after) and (after[0].lemma, after[0].subpos) == ("と", "格助詞")
                if not ((describes or quoted) and (apart or candidate.kind != "verb")):
                    return found
        return None


def _is_agent(noun: Word) -> bool:
    """The に of 静かに, すぐに and 朝に marks none."""
    return noun.pos in ("名詞", "代名詞", "接尾辞") and "可能" not in noun.detail.replace(
        "サ変可能", ""
    )
