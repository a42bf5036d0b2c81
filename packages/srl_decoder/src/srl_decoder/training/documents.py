"""What the search for omitted arguments learns from: documents with each case's right answers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from srl_decoder.corpus.cases import cases_of, has_slots, slots_of
from srl_decoder.corpus.records import ACCUSATIVE, CASES, DATIVE, Omitted, Record, Span
from srl_decoder.corpus.splits import text_hash
from srl_decoder.events.passages import NONE, UNKNOWN

EARLIER = "earlier"
"""The answer of a corpus that says only that it is someone named before."""

_EVERYDAY = Path(__file__).with_name("everyday.txt")
_LETTERS = {"W": "writer", "R": "reader", "S": "someone", "?": UNKNOWN, "0": NONE}
_UNCONNECTED = re.compile("_(misc|textbook)_")
_LONGEST_RUN = 3

Answers = dict[str, list[Span | str]]
"""By case. One that is missing teaches nothing. A span stands for its last noun."""


class Text(NamedTuple):
    """A span's answers are those of the last predicate that starts in it."""

    text: str
    events: dict[Span, Answers]
    marks_nouns: bool = False
    """Whether a noun that is not among its events has no arguments."""


Document = list[Text]


def documents_of(records: Sequence[Record]) -> list[Document]:
    """A treebank's consecutive sentences are put together, up to three at a time."""
    by_text = defaultdict(list)
    for record in sorted(records, key=_place):
        by_text[record.text].append(record)
    documents: list[Document] = []
    previous = ("", 0)
    for text, own in by_text.items():
        events = {record.predicate: _answers(record) for record in own if record.predicate}
        source, number = _place(own[0])
        goes_on = (source, number - 1) == previous and not _UNCONNECTED.search(f"_{source}")
        if not (goes_on and len(documents[-1]) < _LONGEST_RUN and text_hash(text, 1) % 4):
            documents.append([])
        documents[-1].append(Text(text, events, all(map(has_slots, own))))
        previous = source, number
    return documents


def _place(record: Record) -> tuple[str, int]:
    """Keyaki's ids have a sentence's number, and then its file."""
    found = re.match(r"(\d+)_([^#]+)", record.id or "")
    return (found[2], int(found[1])) if found else ("", 0)


def _answers(record: Record) -> Answers:
    if has_slots(record):
        slots: Answers = {case: [*s.mentions, *s.referents] for case, s in slots_of(record).items()}
        return {case: slots.get(case, [NONE]) for case in CASES}
    answers: Answers = defaultdict(list)
    for argument in record.arguments:
        for case, is_an_answer in cases_of(argument, record.text).items():
            answers[case] += [argument] * is_an_answer
    for omitted in record.omitted or ():
        answers[omitted.case].append(_unsaid(omitted))
    return {ACCUSATIVE: [NONE], DATIVE: [NONE], **answers}


def _unsaid(omitted: Omitted) -> Span | str:
    return omitted.span or omitted.referent or EARLIER


def everyday_documents() -> Iterator[Document]:
    """The file's first lines say how it is marked."""
    for line in _EVERYDAY.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            *parts, rest = re.split(r"\[(.*?)\]", line)
            text, start, events = "".join(parts[::2]) + rest, 0, dict[Span, Answers]()
            for before, marks in zip(parts[::2], parts[1::2], strict=True):
                named = zip(CASES, marks.split(","), strict=False)
                answers: Answers = {case: _named(name, text) for case, name in named}
                events[Span(start, start + len(before))] = {DATIVE: [NONE], **answers}
                start += len(before)
            yield [Text(text, events)]


def _named(name: str, text: str) -> list[Span | str]:
    if name in _LETTERS:
        return [_LETTERS[name]]
    return [Span(*found.span()) for found in re.finditer(re.escape(name), text)]
