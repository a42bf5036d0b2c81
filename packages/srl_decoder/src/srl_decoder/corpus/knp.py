"""Records from KNP files, as Kyoto University's corpora have them. A text is a whole document."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.storage.files import StrPath, location
from srl_decoder.corpus.records import (
    CASES,
    NOUN,
    PERSONS,
    Argument,
    Omitted,
    Record,
    Span,
    make_record,
)

_OUTSIDE = {"著者": "writer", "読者": "reader", "不特定:人": "someone", "不特定:物": "something"}
_OUTSIDE |= {"不特定:状況": "something"}
_ESCAPES = {r"\␣": " ", r"\t": "\t"}
_WIDENED, _NARROW = "元半角", {"\u3000": " ", "”": '"', "＜": "<", "＞": ">"}
"""Juman++ marks a word that it wrote in full width."""
_OTHER_CASES = ("ガ２", "ト", "デ", "カラ", "ヨリ", "ヘ", "マデ", "時間")
_SAME = ("=", "=構", "=≒", "=構≒")
_UNIT = re.compile(r"([*+]) (?:\d+ )?(-?\d+)[DPIA](?: |$)")
_RELATION = re.compile(
    r'<rel type="([^"]+)"(?: mode="[^"]*")? target="([^"]*)"(?: sid="([^"]*)" id="(\d+)")?'
)

_Key = tuple[str, int]
"""A sentence's id, and a base phrase's number in it."""
_Target = _Key | str
"""A phrase, or one of the REFERENTS and then whatever tells it from others of its kind."""
_Lines = list[tuple[int, str]]


@dataclass
class _Phrase:
    start: int
    end: int
    parent: _Key
    relations: list[tuple[str, _Target]]
    origin: str
    verbal: bool = False

    def targets(self, *kinds: str) -> list[_Target]:
        return [target for kind, target in self.relations if kind in kinds]


def is_knp(opening: str, row: str) -> bool:
    """`row` is the first line that is no comment."""
    return opening.startswith("# S-ID") or bool(_UNIT.match(row))


def read_knp(lines: Iterable[tuple[int, str]], path: StrPath) -> Iterator[Record]:
    for name, sentences in groupby(_sentences(lines, path), key=lambda one: _document(one[0])):
        text, phrases = _phrases(sentences, path)
        same = _mentions(phrases)
        for number, key in enumerate(phrases):
            if record := _record(text, key, phrases, same, f"{name}#{number}"):
                yield record


def _document(sentence_id: str) -> str:
    """An id ends in its sentence's number. Two of Kyoto's corpora may add that of an aside."""
    if kyoto := re.fullmatch(r"(w\d{6}-\d{10}|wiki\d{8})(-\d+){1,2}", sentence_id):
        return kyoto[1]
    return sentence_id if " " in sentence_id else re.sub(r"-?\d*$", "", sentence_id)


def _sentences(lines: Iterable[tuple[int, str]], path: StrPath) -> Iterator[tuple[str, _Lines]]:
    """Each one's id and lines. One with no id is a document of its own."""
    block: _Lines = []
    for number, line in lines:
        if line.strip() != "EOS":
            block += [(number, line)] if line.strip() else []
            continue
        head = block.pop(0)[1] if block and block[0][1].startswith("# ") else ""
        if "括弧始" in head:
            _note_asides()
        else:
            yield (re.findall(r"S-ID: ?(\S+)", head) or [f"line {number}"])[0], block
        block = []
    if block:
        raise UserError(f"{location(path, block[0][0])}: the sentence that starts here has no EOS")


@cache
def _note_asides() -> None:
    note("The asides that KNP files cut out of their sentences (括弧始) are left out.")


def _phrases(
    sentences: Iterable[tuple[str, _Lines]], path: StrPath
) -> tuple[str, dict[_Key, _Phrase]]:
    text, phrases = "", dict[_Key, _Phrase]()
    for name, lines in sentences:
        own: list[_Phrase] = []
        for number, line in lines:
            origin, unit, cells = location(path, number), _UNIT.match(line), line.split(" ")
            if unit and unit[1] == "+":
                relations = list(_relations(line, number))
                own.append(_Phrase(len(text), len(text), (name, int(unit[2])), relations, origin))
            elif not unit:
                if len(cells) < 4 or not own:
                    raise UserError(f"{origin}: {excerpt(line)} is no word of a + phrase")
                word = _NARROW.get(cells[0], cells[0]) if _WIDENED in line else cells[0]
                text += _ESCAPES.get(word, word)
                own[-1].end = len(text)
                own[-1].verbal |= cells[3] in ("動詞", "形容詞", "判定詞")
        phrases |= {(name, number): phrase for number, phrase in enumerate(own)}
    return text, phrases


def _relations(line: str, number: int) -> Iterator[tuple[str, _Target]]:
    """Unspecified referents are the same one only if they have the same number."""
    for place, (kind, target, sentence, index) in enumerate(_RELATION.findall(line)):
        name = re.sub(r"\d+$", "", target)
        if index:
            yield kind, (sentence, int(index))
        elif referent := _OUTSIDE.get(name):
            is_definite = referent in PERSONS or name != target
            yield kind, f"{referent} {target if is_definite else (number, place)}"


def _mentions(phrases: dict[_Key, _Phrase]) -> dict[_Target, set[_Target]]:
    """For each phrase or referent, all that name the same thing."""
    same = defaultdict[_Target, set[_Target]](set)
    for key, phrase in phrases.items():
        for other in phrase.targets(*_SAME):
            joined = same[key] | same[other] | {key, other}
            same.update(dict.fromkeys(joined, joined))
    return same


def _record(
    text: str, key: _Key, phrases: dict[_Key, _Phrase], same: dict[_Target, set[_Target]], name: str
) -> Record | None:
    own, arguments, omitted, cases = phrases[key], dict[_Key, Argument](), list[Omitted](), {}
    for case in (*CASES, *_OTHER_CASES):
        targets = own.targets(case, f"判{case}")
        known = [target for target in targets if isinstance(target, str) or target in phrases]
        inside = {t: phrases[t] for t in known if not isinstance(t, str)}
        direct = {t: p for t, p in inside.items() if p.parent == key or own.parent == t}
        arguments = {t: Argument(p.start, p.end, case) for t, p in direct.items()} | arguments
        if case not in CASES or not known:
            continue
        if not direct:
            omitted += [_omitted(case, target, phrases, text) for target in known]
        right = set(known).union(*(same[target] for target in known))
        spans = [[phrases[t].start, phrases[t].end] for t in right if t in phrases]
        cases[case] = {
            "where": "direct" if direct else "elsewhere" if inside else "outside",
            "mentions": sorted(spans),
            "referents": sorted({target.split()[0] for target in right if isinstance(target, str)}),
        }
    if not (own.verbal or cases):
        return None
    details: dict[str, object] = {"omitted": tuple(omitted), "extra": {"cases": cases}}
    details |= {"id": name, "kind": None if own.verbal else NOUN}
    return make_record(text, Span(own.start, own.end), arguments.values(), own.origin, **details)


def _omitted(case: str, target: _Target, phrases: dict[_Key, _Phrase], text: str) -> Omitted:
    if isinstance(target, str):
        return Omitted(case, case, referent=target.split()[0])
    start, end = phrases[target].start, phrases[target].end
    return Omitted(case, case, start=start, end=end, text=text[start:end])
