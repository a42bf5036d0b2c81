"""The best that can be done without being told the predicate."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rolemask_common.reporting.scores import Counts
from srl_decoder.corpus.evaluation import count
from srl_decoder.corpus.records import Argument, Record


def tag_alike(gold: Sequence[Record]) -> list[Record]:
    """The answers with the highest F1, of those that give all of a sentence's records the same.

    A span raises the F1 if it is right in more than F1 / 2 of its sentence's records. So choose
    the spans at that price, and again at the F1 that they give, until it stays the same.
    That is Dinkelbach's method.
    """
    sentences = defaultdict(list)
    for record in gold:
        sentences[record.text].append(record)
    f1 = 0.0
    while True:
        chosen = {text: _best_spans(own, f1 / 200) for text, own in sentences.items()}
        answers = [replace(record, arguments=chosen[record.text]) for record in gold]
        before, f1 = f1, Counts.total(map(count, gold, answers)).f1
        if f1 <= before:
            return answers


def _best_spans(records: list[Record], price: float) -> tuple[Argument, ...]:
    """Those that do not overlap, and gain most if each costs `price` in every record."""
    right = Counter(Argument(a.start, a.end, a.role) for r in records for a in r.arguments)
    # By where its last span ends, the best choice so far.
    best: dict[int, tuple[float, tuple[Argument, ...]]] = {0: (0.0, ())}
    for span in sorted(right, key=lambda span: span.end):
        gain, before = max((v for end, v in best.items() if end <= span.start), key=_gain)
        longer = gain + right[span] - price * len(records), (*before, span)
        best[span.end] = max(best.get(span.end, longer), longer, key=_gain)
    return max(best.values(), key=_gain)[1]


def _gain(choice: tuple[float, tuple[Argument, ...]]) -> float:
    return choice[0]
