"""The usual senses of common words, which the thesaurus does not give. See senses.tsv."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from srl_decoder.japanese.case_frames import CUE_CASES, CaseSlot, Clause

TABLE = Path(__file__).with_name("senses.tsv")

_WORD = re.compile(r"(?P<word>[^(?]+)(\((?P<cues>.+)\))?(?P<doubt>\?)?")
_CUE = re.compile(f"(?P<head>.*?)(?P<case>{CUE_CASES})")
_ANY, _ENDING = "〜", 3
"""How the table writes an ending, and its length: する or なる, with く or に before it."""


class Cue(NamedTuple):
    """A case that the clause must have, and its head word if that matters."""

    head: str
    case: str

    def is_in(self, slot: CaseSlot) -> bool:
        """A slot that the text does not fill has no head, and says nothing of the sense."""
        # UniDic's lemma for a loanword is like メール-mail.
        head = slot.head.partition("-")[0]
        return slot.case == self.case and bool(head) and self.head in ("", head)


class Sense(NamedTuple):
    """It holds where the clause has all its cues. `roles` are by case."""

    frame: str | None
    roles: dict[str, str]
    cues: tuple[Cue, ...]
    has_rivals: bool


def usual_sense(clause: Clause) -> Sense | None:
    """The most particular sense that holds: one that names a head, then a case, then neither."""
    holding = [
        sense
        for sense in _listed(clause)
        if all(any(map(cue.is_in, clause.slots)) for cue in sense.cues)
    ]
    return max(holding, key=lambda s: (any(c.head for c in s.cues), len(s.cues)), default=None)


def _listed(clause: Clause) -> list[Sense]:
    table = senses()
    if own := table.get(clause.spelling) or table.get(_ANY + clause.normal_form[-_ENDING:]):
        return own
    # Another kanji mostly spells the same sense, as 聴く does that of 聞く.
    return [sense._replace(has_rivals=True) for sense in table.get(clause.dictionary_form, [])]


@cache
def senses() -> dict[str, list[Sense]]:
    """By the spelling of a clause, or by an ending."""
    found: dict[str, list[Sense]] = {}
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            continue
        frame, _, by_case, words = line.split("\t")
        roles = {pair[:-1]: f"Arg{pair[-1]}" for pair in by_case.split()}
        for entry in (_parsed(_WORD, written) for written in words.split()):
            word = entry["word"]
            key = word if word.startswith(_ANY) else Clause.of_normal_form(word, []).spelling
            found.setdefault(key, []).extend(
                Sense(frame if frame != "-" else None, roles, _cues(cues), bool(entry["doubt"]))
                for cues in (entry["cues"] or "").split(",")
            )
    return found


def _cues(written: str) -> tuple[Cue, ...]:
    parts = (_parsed(_CUE, part) for part in written.split("+") if part)
    return tuple(Cue(part["head"], part["case"]) for part in parts)


def _parsed(pattern: re.Pattern[str], written: str) -> re.Match[str]:
    if not (found := pattern.fullmatch(written)):
        raise ValueError(f"{TABLE}: cannot read {written}")
    return found
