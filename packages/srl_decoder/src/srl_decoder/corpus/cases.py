"""Scores for whole events, where an argument may be stated, said elsewhere or never said."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rolemask_common.basics.errors import UserError
from rolemask_common.reporting.scores import Counts
from srl_decoder.corpus.evaluation import Judged, Pair, calibration_error
from srl_decoder.corpus.knp import NOUN
from srl_decoder.corpus.records import PERSONS, Argument, Omitted, Record, Span

PLACES = ("direct", "elsewhere", "outside")

_CASE_OF = {"SBJ": "ガ", "OB1": "ヲ", "ガ": "ガ", "ヲ": "ヲ"}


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
    gold: Sequence[Record], predicted: Sequence[Record]
) -> Iterator[tuple[Record, list[Record]]]:
    by_text = defaultdict(list)
    for record in predicted:
        by_text[record.text].append(record)
    for wanted in (record for record in gold if record.kind != NOUN):
        assert wanted.predicate
        starts = range(wanted.predicate.start, wanted.predicate.end)
        yield (
            wanted,
            [r for r in by_text[wanted.text] if r.predicate and r.predicate.start in starts],
        )


def _answers(
    wanted: Record, records: Sequence[Record]
) -> list[tuple[Wanted | None, Argument | Omitted | None]]:
    own = (sorted(r.participants, key=lambda one: one.confidence or 0) for r in records)
    answers, slots = {_case(one): one for each in own for one in each}, slots_of(wanted)
    return [(slots.get(case), answers.get(case)) for case in ("ガ", "ヲ")]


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
    return scores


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
