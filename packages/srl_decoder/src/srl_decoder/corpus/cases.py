"""Scores for whole events, where an argument may be stated, said elsewhere or never said."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rolemask_common.basics.errors import UserError
from rolemask_common.reporting.scores import Counts
from srl_decoder.corpus.evaluation import Judged, Pair, calibration_error
from srl_decoder.corpus.records import NOUN, PERSONS, Argument, Omitted, Record, Span

PLACES = ("direct", "elsewhere", "outside")
SCORED = ("ガ", "ヲ")

_CASE_OF = {"SBJ": "ガ", "OB1": "ヲ", "ガ": "ガ", "ヲ": "ヲ"}
_LINKED = re.compile("(?<![とらでて])の[、，]?$")
_FARTHEST_AGENT = 40


class Wanted(NamedTuple):
    """One case of a predicate. `where` is among the PLACES, and any of the others is right."""

    where: str
    mentions: list[Span]
    referents: list[str]

    def accepts(self, answer: Argument | Omitted) -> bool:
        if isinstance(answer, Omitted) and answer.referent:
            return answer.referent in self.referents
        end = (answer.head or answer).end or 0
        return any(mention.start < end <= mention.end for mention in self.mentions)


def has_slots(record: Record) -> bool:
    """Whether it comes from a KNP file."""
    return record.omitted is not None and isinstance(record.extra.get("cases"), dict)


def slots_of(record: Record) -> dict[str, Wanted]:
    try:
        return {
            case: Wanted(one["where"], [Span(*pair) for pair in one["mentions"]], one["referents"])
            for case, one in record.extra["cases"].items()
        }
    except (KeyError, TypeError):
        raise UserError(f"{record.origin}: its cases are not as convert writes them") from None


def answered(
    gold: Sequence[Record], predicted: Sequence[Record]
) -> Iterator[tuple[Wanted | None, Argument | Omitted | None]]:
    """The ガ and the ヲ of each verb, adjective and copula, with the likeliest answer for it."""
    for wanted, records in _found_for(gold, predicted):
        yield from _answers(wanted, records)


def judged_rows(
    gold: Sequence[Record], predicted: Sequence[Record]
) -> Iterator[tuple[Record, bool]]:
    """Each record whose predicate the corpus has, and whether its ガ and its ヲ are both right."""
    for wanted, records in _found_for(gold, predicted):
        for record in records:
            pairs = _answers(wanted, [record])
            yield record, all(s.accepts(one) if s and one else s is one for s, one in pairs)


def _found_for(
    gold: Sequence[Record], predicted: Sequence[Record], of_nouns: bool = False
) -> Iterator[tuple[Record, list[Record]]]:
    by_text = defaultdict(list)
    for record in (record for record in predicted if (record.kind == NOUN) == of_nouns):
        by_text[record.text].append(record)
    for wanted in (record for record in gold if of_nouns or record.kind != NOUN):
        assert wanted.predicate
        starts = range(wanted.predicate.start, wanted.predicate.end)
        yield (
            wanted,
            [r for r in by_text[wanted.text] if r.predicate and r.predicate.start in starts],
        )


def _answers(
    wanted: Record, records: Sequence[Record]
) -> list[tuple[Wanted | None, Argument | Omitted | None]]:
    answers, slots = likeliest(records), slots_of(wanted)
    return [(slots.get(case), answers.get(case)) for case in SCORED]


def likeliest(records: Sequence[Record]) -> dict[str | None, Argument | Omitted]:
    """The records' answer for each case."""
    own = (sorted(r.participants, key=lambda one: one.confidence or 0) for r in records)
    return {_case(one): one for each in own for one in each}


def score_slots(gold: Sequence[Record], predicted: Sequence[Record]) -> dict[str, float]:
    pairs = list(answered(gold, predicted))
    wanted = Counter(slot.where for slot, _ in pairs if slot)
    right = Counter(slot.where for slot, one in pairs if slot and one and slot.accepts(one))
    counts = Counts(right.total(), sum(bool(one) for _, one in pairs), wanted.total())
    scores = {"f1": counts.f1, "precision": counts.precision, "recall": counts.recall}
    for place in filter(wanted.get, PLACES):
        scores |= {f"{place}_right": 100 * right[place] / wanted[place], place: wanted[place]}
    if judged := judged_slots(gold, predicted):
        scores["omitted_calibration_error"] = calibration_error(judged)
    return scores | _score_nouns(gold, predicted)


def _score_nouns(gold: Sequence[Record], predicted: Sequence[Record]) -> dict[str, float]:
    """The ガ and the ヲ that a noun has by の, による or への. Nothing, if no noun was labelled."""
    judged, wanted, found = _judged_nouns(gold, predicted), 0, 0
    for record, records in _found_for(gold, predicted, of_nouns=True):
        for slot, one in _answers(record, records) if record.kind == NOUN else ():
            if slot and _is_linked(slot, record):
                wanted, found = wanted + 1, found + bool(one and slot.accepts(one))
    if not (judged and wanted):
        return {}
    precision, recall = 100 * sum(right for _, right in judged) / len(judged), 100 * found / wanted
    f1 = 2 * precision * recall / (precision + recall or 1)
    return {"noun_f1": f1, "noun_precision": precision, "noun_recall": recall, "nouns": wanted}


def _is_linked(slot: Wanted, noun: Record) -> bool:
    assert noun.predicate
    text, start = noun.text, noun.predicate.start
    direct = {Span(argument.start, argument.end) for argument in noun.arguments}
    return any(
        (one in direct and _LINKED.search(text, one.start, one.end))
        or (text.startswith("による", one.end - 1) and "。" not in text[one.end : start])
        for one in slot.mentions
        if 0 <= start - one.end <= _FARTHEST_AGENT
    )


def _judged_nouns(gold: Sequence[Record], predicted: Sequence[Record]) -> list[Judged]:
    """The subjects and the objects of the event nouns that were found."""
    right = {
        id(one)
        for record, records in _found_for(gold, predicted, of_nouns=True)
        for slot, one in _answers(record, records)
        if slot and one and slot.accepts(one)
    }
    found = (one for record in predicted if record.kind == NOUN for one in record.arguments)
    return [(one.confidence or 0, id(one) in right) for one in found if _case(one)]


def judged_slots(gold: Sequence[Record], predicted: Sequence[Record]) -> list[Judged]:
    """The omitted arguments among the answers."""
    return [
        (one.confidence, bool(slot and slot.accepts(one)))
        for slot, one in answered(gold, predicted)
        if isinstance(one, Omitted) and one.confidence is not None
    ]


def score_persons(pairs: Sequence[Pair]) -> dict[str, float]:
    """For subjects that are the writer or the reader. Nothing, if the gold records have none."""
    wanted = sum(bool(_person(gold)) for gold, _ in pairs)
    judged = judged_persons(pairs)
    counts = Counts(sum(right for _, right in judged), len(judged), wanted)
    scores = {"writer_reader_precision": counts.precision, "writer_reader_recall": counts.recall}
    return scores if wanted else {}


def judged_persons(pairs: Sequence[Pair]) -> list[Judged]:
    persons = ((_person(gold), _person(predicted)) for gold, predicted in pairs)
    return [
        (found.confidence or 0, bool(wanted and wanted.referent == found.referent))
        for wanted, found in persons
        if found
    ]


def _person(record: Record | None) -> Omitted | None:
    omitted = (record and record.omitted) or ()
    return next((one for one in omitted if one.case == "ガ" and one.referent in PERSONS), None)


def _case(answer: Argument | Omitted) -> str | None:
    return _CASE_OF.get(answer.function or answer.role)


def cases_of(argument: Argument, text: str) -> dict[str, bool]:
    """Those that one of Keyaki's functions bears on, and whether Kyoto's corpora would agree."""
    role, particle = argument.role, text[argument.end - 1]
    cases = {"ガ": True} if role in ("SBJ", "SBJ2") else {}
    cases |= {"ヲ": particle not in "がにとの"} if role == "OB1" else {}
    is_dative = role in ("OB2", "LGS") or (particle == "に" and role != "SBJ")
    return cases | {"ニ": True} if is_dative else cases
