"""The kinds of mistake that a labeller makes, and what each costs."""

from collections.abc import Iterator
from typing import NamedTuple

from rolemask_common.reporting.scores import Counts
from srl_decoder.corpus.records import Argument, Record

KINDS = ("wrong role", "wrong boundary", "missed", "spurious")


class Mistake(NamedTuple):
    kind: str
    gold: str | None
    predicted: str | None
    """The two spans' roles."""


def mistakes(gold: Record, predicted: Record) -> Iterator[Mistake]:
    """Each wrong span is in one mistake: with the same span, an overlapping one, or alone."""
    wanted = [a for a in gold.arguments if a not in predicted.arguments]
    given = [a for a in predicted.arguments if a not in gold.arguments]
    pairs = [(g, p) for g in wanted for p in given if _overlap(g, p) > 0]
    pairs.sort(key=lambda pair: (pair[0].role != pair[1].role, -_overlap(*pair)))
    for g, p in pairs:
        if g in wanted and p in given:
            wanted.remove(g)
            given.remove(p)
            same_span = (g.start, g.end) == (p.start, p.end)
            yield Mistake("wrong role" if same_span else "wrong boundary", g.role, p.role)
    yield from (Mistake("missed", g.role, None) for g in wanted)
    yield from (Mistake("spurious", None, p.role) for p in given)


def _overlap(a: Argument, b: Argument) -> int:
    return min(a.end, b.end) - max(a.start, b.start)


def cost(total: Counts, kind: str, count: int) -> float:
    """The F1 that would be gained if this many mistakes of one kind were put right."""
    correct = total.correct + (0 if kind == "spurious" else count)
    predicted = total.predicted + {"missed": count, "spurious": -count}.get(kind, 0)
    return Counts(correct, predicted, total.gold).f1 - total.f1
