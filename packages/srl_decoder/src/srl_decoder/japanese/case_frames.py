"""A predicate with its case slots, as the thesaurus has them, and the features of both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from rolemask_common.modeling.segmenter import Word
from srl_decoder.corpus.records import Span
from srl_decoder.japanese.analysis import Tagged, analyse
from srl_decoder.japanese.phrases import main_word, words_of

_KANJI = re.compile("[一-鿿]")
SUBJECT, OBJECT, RECIPIENT, QUOTATION = "が", "を", "に", "と"
"""The cases of the thesaurus, whose examples are active."""
TOPIC = "は"
CUE_CASES = "から|[がをにへと]"


NAMED_ROLES = dict(
    pair.split(":")
    for pair in "ArgM-TMP:時間 ArgM-LOC:場所 ArgM-EXT:程度 ArgM-MNR:様態 ArgM-MNS:手段 "
    "ArgM-CAU:原因 ArgM-PRP:目的 ArgM-CND:条件 ArgM-SCP:領域 ArgM-ADV:副詞相当 ArgM-NEG:否定 "
    "ArgA:使役者 Arg1:対象 Arg2:補語相当（は） Arg3:領域".split()
)
"""For the roles that rules give. The numbered ones are a copula's."""
COPULA_LEMMA = "だ"


class CaseSlot(NamedTuple):
    case: str
    head: str = ""
    head_class: str = ""

    @classmethod
    def of(cls, case: str, text: str, word: Word) -> Self:
        lemma = word.lemma or text[word.start : word.end]
        return cls(case, lemma, f"{word.pos} {word.subpos} {word.detail}")


@dataclass(frozen=True)
class Clause:
    """`written` is the predicate's stem as the text spells it, and `lemmas` are UniDic's."""

    written: str
    lemmas: tuple[str, ...]
    ending: str
    slots: tuple[CaseSlot, ...]
    normal_form: str = ""

    @classmethod
    def of(
        cls, text: str, words: Sequence[Tagged], predicate: Span, slots: Sequence[CaseSlot]
    ) -> Self:
        own = list(words[words_of(words, predicate)[0] : main_word(words, predicate) + 1])
        last = own[-1]
        if len(own) > 1 and last.lemma in ("為る", "出来る", "致す", "為さる"):
            own, ending = own[:-1], "する"
        elif last.pos in ("動詞", "形容詞"):
            ending = f"{last.pos} {last.base[-2:] if len(last.base) > 2 else last.base[-1:]}"
        else:
            ending = "する" if last.detail == "サ変可能" else "だ"
        lemmas = tuple(word.lemma or text[word.start : word.end] for word in own)
        written = text[own[0].start : own[-1].start] + (own[-1].base or lemmas[-1])
        return cls(written, lemmas, ending, tuple(slots))

    @classmethod
    def of_normal_form(cls, normal_form: str, slots: Sequence[CaseSlot]) -> Self:
        """The thesaurus has plain verbs, so ご案内いたします is read as 案内する."""
        # Without the full stop, かける would be taken for a name.
        text = f"{normal_form}。"
        clause = cls.of(*analyse(text), Span(0, len(normal_form)), slots)
        return replace(clause, normal_form=normal_form)

    @property
    def plain_roles(self) -> dict[str, str]:
        """An adjective describes its Arg1. Beside an object, as in 猫が好き, its subject feels."""
        if not self.ending.startswith(("形容詞", "だ")):
            return {}
        has_object = any(slot.case == OBJECT for slot in self.slots)
        return {SUBJECT: "Arg0" if has_object else "Arg1", OBJECT: "Arg1"}

    @cached_property
    def pattern(self) -> str:
        return " ".join(sorted({slot.case for slot in self.slots} - {"が"}))

    @property
    def identities(self) -> tuple[str, str]:
        """The features that only this spelling has, and only this lemma."""
        return f"written {self.written}", f"lemma {self.lemma}"

    @cached_property
    def _names(self) -> list[str]:
        """The predicate, from its exact spelling down to what it shares with unknown verbs."""
        kanji = _KANJI.findall("".join(self.lemmas))
        return [
            *self.identities,
            f"last {self.lemmas[-1]}",
            f"ending {self.ending}",
            *(f"first {lemma}" for lemma in self.lemmas[:-1][:1]),
            *(f"kanji {character}" for character in kanji),
            *(f"last kanji {character} {self.ending}" for character in kanji[-1:]),
        ]

    @property
    def lemma(self) -> str:
        return "+".join(self.lemmas)

    @property
    def dictionary_form(self) -> str:
        """UniDic's, which is 止まる for 泊まる too."""
        return self.lemma + ("する" if self.ending == "する" else "")

    @property
    def spelling(self) -> str:
        """The dictionary's form, unless the text chose a kanji that it lacks."""
        chosen = set(_KANJI.findall(self.normal_form)) - set(self.lemma)
        return self.normal_form if chosen else self.dictionary_form

    def frame_features(self) -> list[str]:
        features = [*self._names, f"pattern {self.pattern} {self.ending}"]
        features.append(f"pattern {self.pattern} {self.lemma}")
        for slot in self.slots:
            features += [f"case {slot.case}", f"{slot.case} {self.lemma}"]
            # Beside an object, who the subject is says little, and would only be memorised.
            if slot.case != "が" or "を" not in self.pattern:
                features += [f"{slot.case} {name}" for name in _head_names(slot)]
                features.append(f"head {slot.head}")
        return features

    def role_features(self, slot: CaseSlot, frame: str | None) -> list[str]:
        """`frame` is a frame's name, whose parts run from the general to the particular."""
        features = ["", f"pattern {self.pattern}", f"pattern {self.pattern} {self.ending}"]
        features += [*self._names, *_head_names(slot)]
        features += [f"beside {other.case} {other.head}" for other in self.slots if other != slot]
        features += [f"pattern {self.pattern} {name}" for name in (self.lemma, slot.head)]
        if frame:
            parts = frame.split("-")
            features += [f"frame {parts[:depth]}" for depth in range(2, len(parts) + 1)]
            features.append(f"frame {frame} {self.pattern}")
        return [f"head {slot.head}", *(f"{slot.case} {feature}" for feature in features)]

    def name_features(self, slot: CaseSlot, role: str, frame: str) -> list[str]:
        features = ["", slot.case, f"frame {frame}", f"lemma {self.lemma}", f"head {slot.head}"]
        features += [f"group {frame.split('-')[:3]} {slot.case}", f"class {slot.head_class}"]
        return [f"{role} {feature}" for feature in features]


def _head_names(slot: CaseSlot) -> list[str]:
    kanji = [f"has {character}" for character in _KANJI.findall(slot.head)]
    return [f"is {slot.head}", f"class {slot.head_class}", f"ends {slot.head[-1:]}", *kanji]
