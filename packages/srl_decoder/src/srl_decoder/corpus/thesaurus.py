"""The Predicate Thesaurus as records. It has no offsets, so its phrases are looked for."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rolemask_common.basics.errors import note
from rolemask_common.modeling.segmenter import segmenter
from rolemask_common.storage.downloads import fetch_corpus
from rolemask_common.storage.files import location
from rolemask_common.storage.sheets import read_sheets
from srl_decoder.corpus.records import Argument, Record, Span, make_record

_SENSE, _LEMMA, _EXAMPLE, _FRAME = 1, 2, 39, 45
_PATH = slice(40, 45)
_SLOTS = (4, 11, 18, 25, 32)


class Slot(NamedTuple):
    """`phrase` is empty where the example leaves the slot out."""

    named_role: str
    role: str
    particles: list[str]
    phrase: str


@dataclass(frozen=True)
class Entry:
    """One sense of a lemma. `sense` is its rank in the dictionary that the thesaurus follows."""

    lemma: str
    sense: int
    frame_name: str
    slots: tuple[Slot, ...]
    record: Record


def read_entries(path: Path | None = None) -> list[Entry]:
    """The rows that can be aligned. The others are counted in a note."""
    path = path or next(p for p in fetch_corpus("thesaurus") if p.name.startswith("pth"))
    _, rows = next(read_sheets(path))
    entries, faults = [], Counter[str]()
    for number, cells in rows:
        if number > 1 and any(cells):
            found = _entry(cells + [""] * _FRAME, location(path, number), number)
            if isinstance(found, str):
                faults[found] += 1
            else:
                entries.append(found)
    if faults:
        causes = "; ".join(f"{count:,} {fault}" for fault, count in faults.most_common())
        total = len(entries) + faults.total()
        note(f"{faults.total():,} of the thesaurus's {total:,} rows are left out: {causes}.")
    return entries


def _entry(cells: list[str], origin: str, number: int) -> Entry | str:
    """An entry, or why the row gives none."""
    text, lemma, frame = (cells[column].strip() for column in (_EXAMPLE, _LEMMA, _FRAME))
    if not (text and lemma and frame.isdecimal()):
        return "lack an example or a frame"
    slots = [_slot(cells[start : start + 4]) for start in _SLOTS]
    if any(slot.phrase and not slot.role for slot in slots):
        return "have a phrase with no role"
    arguments: list[Argument] = []
    # A short phrase may also stand inside a longer one.
    for slot in sorted((s for s in slots if s.phrase), key=lambda s: -len(s.phrase)):
        if not (span := next(_free(text, slot.phrase, arguments), None)):
            return "have a phrase that is not in the example"
        arguments.append(Argument(span.start, span.end, slot.role, named_role=slot.named_role))
    if not (predicate := _predicate(text, lemma, arguments)):
        return "have a lemma that is not in the example"
    sense = re.match(r"\d+-(\d+)_", cells[_SENSE])
    return Entry(
        lemma,
        int(sense[1]) if sense else 1,
        "-".join(filter(None, map(str.strip, cells[_PATH]))),
        tuple(slot for slot in slots if slot.role),
        make_record(text, predicate, arguments, origin, id=f"thesaurus-{number}", frame=frame),
    )


def _slot(cells: list[str]) -> Slot:
    named, role, particles, phrase = ("" if c == "false" else c.strip() for c in cells)
    role = role.replace("ArgM_", "ArgM-") if role.startswith("Arg") else ""
    return Slot(named.rstrip("？"), role, particles.split("・"), phrase)


def _free(text: str, part: str, taken: Sequence[Span]) -> Iterator[Span]:
    found = (
        Span(m.start(), m.start() + len(part)) for m in re.finditer(f"(?={re.escape(part)})", text)
    )
    return (span for span in found if not _overlaps(span, taken))


def _overlaps(span: Span, taken: Sequence[Span]) -> bool:
    return any(span.start < other.end and other.start < span.end for other in taken)


def _predicate(text: str, lemma: str, arguments: list[Argument]) -> Span | None:
    """The lemma as it is written, then inflected, and then in another spelling."""
    stem = lemma.removesuffix("だ") or lemma
    if written := list(_free(text, stem, arguments)):
        return written[-1]
    words = [w for w in segmenter()(text) if not _overlaps(Span(w.start, w.end), arguments)]
    parts = segmenter()(stem)
    for end in range(len(words), len(parts) - 1, -1):
        own = words[end - len(parts) : end]
        if all(
            (a.lemma and a.lemma == b.lemma) or (a.base and a.base == b.base)
            for a, b in zip(own, parts, strict=True)
        ) and not _overlaps(span := Span(own[0].start, own[-1].end), arguments):
            return span
    return None
