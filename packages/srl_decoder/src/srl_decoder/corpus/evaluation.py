"""Predicted records against gold ones."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from rolemask_common.basics.errors import UserError
from rolemask_common.reporting.scores import Counts, span_scores
from srl_decoder.corpus.records import NOUN, Argument, Record

Pair = tuple[Record | None, Record | None]
Judged = tuple[float, bool]
"""An answer's confidence, and whether it is right."""

_BINS = 10


def _whole_arguments(record: Record | None) -> set[tuple[Argument, ...]]:
    """As in CoNLL's scorer, C-A1 is a further piece of the A1 before it, and C-V is the verb's."""
    found: list[list[Argument]] = []
    for argument in sorted(record.arguments) if record else ():
        role = argument.role.removeprefix("C-")
        if role == argument.role:
            found.append([argument])
        elif begun := [pieces for pieces in found if pieces[0].role == role]:
            begun[-1].append(argument)
        elif role != "V":
            found.append([replace(argument, role=role)])
    return set(map(tuple, found))


def count(gold: Record | None, predicted: Record | None) -> Counts:
    """Exact (span, role) matches. A record that is missing has no spans."""
    wanted, given = map(_whole_arguments, (gold, predicted))
    return Counts(len(wanted & given), len(given), len(wanted))


def pair_records(gold: Sequence[Record], predicted: Sequence[Record]) -> list[Pair]:
    """By id where both sides have one, else by text and predicate, in order of occurrence."""
    partners: dict[int, int] = {}
    keys: list[Callable[[Record], object]] = [
        lambda r: r.id and (r.id, r.text, r.predicate),
        lambda r: r.id,
        lambda r: (r.text, r.predicate),
    ]
    for key in keys:
        free, taken = defaultdict(deque), set(partners.values())  # type: ignore[var-annotated]
        for index, record in enumerate(predicted):
            if index not in taken and key(record):
                free[key(record)].append(index)
        for index, record in enumerate(gold):
            if index not in partners and free.get(key(record)):
                partners[index] = free[key(record)].popleft()
    pairs: list[Pair] = []
    for index, record in enumerate(gold):
        partner = predicted[partners[index]] if index in partners else None
        if partner and partner.text != record.text:
            raise UserError(f"{record.origin} and {partner.origin}: one id, but different texts")
        pairs.append((record, partner))
    taken = set(partners.values())
    return pairs + [(None, record) for i, record in enumerate(predicted) if i not in taken]


def pair_found(gold: Sequence[Record], predicted: Sequence[Record]) -> list[Pair]:
    """For `label`'s output: by text and the predicate's start. A repeated text is labelled once."""

    def key(record: Record) -> tuple[str, int]:
        assert record.predicate
        return record.text, record.predicate.start

    wanted = {key(record) for record in gold}
    # A corpus of clauses says nothing of event nouns.
    has_nouns = any(record.kind == NOUN for record in gold)
    found = {key(record): record for record in predicted if has_nouns or record.kind != NOUN}
    pairs: list[Pair] = [(record, found.get(key(record))) for record in gold]
    return pairs + [(None, record) for start, record in found.items() if start not in wanted]


def score_pairs(pairs: Sequence[Pair]) -> dict[str, float]:
    records = [count(gold, predicted) for gold, predicted in pairs if gold]
    extra = [count(gold, predicted) for gold, predicted in pairs if not gold]
    missed = sum(predicted is None for _, predicted in pairs)
    found = Counts(len(records) - missed, len(pairs) - missed, len(records))
    scores: dict[str, float] = {
        **span_scores(records, extra),
        "unpaired_gold": missed,
        "unpaired_predicted": len(extra),
        "predicate_precision": found.precision,
        "predicate_recall": found.recall,
    }
    frames = [(g.frame, p and p.frame) for g, p in pairs if g and g.frame]
    if any(predicted for _, predicted in frames):
        scores["frame_accuracy"] = 100 * sum(g == p for g, p in frames) / len(frames)
    return scores


def judged_arguments(pairs: Iterable[Pair]) -> list[Judged]:
    return [
        (argument.confidence, gold is not None and argument in gold.arguments)
        for gold, predicted in pairs
        for argument in (predicted.arguments if predicted else ())
        if argument.confidence is not None
    ]


def calibration_error(judged: Sequence[Judged]) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    gaps = defaultdict[int, float](float)
    for confidence, right in judged:
        gaps[min(int(confidence * _BINS), _BINS - 1)] += confidence - right
    return sum(map(abs, gaps.values())) / len(judged)


def breakdown(
    pairs: Iterable[Pair], key: Callable[[Record, Argument], object]
) -> dict[str, Counts]:
    """Counts for each value that `key` gives an argument."""
    correct, given, wanted = (Counter[str]() for _ in range(3))
    for gold, predicted in pairs:
        for record, tally in ((gold, wanted), (predicted, given)):
            if record:
                tally.update(str(key(record, own[0])) for own in sorted(_whole_arguments(record)))
        if gold:
            right = _whole_arguments(gold) & _whole_arguments(predicted)
            correct.update(str(key(gold, own[0])) for own in right)
    names = [name for name, _ in (wanted + given).most_common()]
    return {name: Counts(correct[name], given[name], wanted[name]) for name in names}
