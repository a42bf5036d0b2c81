"""What a labeller gets wrong: the report's tables of mistakes, and the `diff` page."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from rolemask_common.reporting.answers import Answers, Difference, Stored
from rolemask_common.reporting.document import Part, Piece, Sentences, Table
from rolemask_common.reporting.results import Results, Row
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.reporting.scores import Counts, span_scores
from srl_decoder.corpus import evaluation
from srl_decoder.corpus.mistakes import KINDS, cost
from srl_decoder.corpus.records import from_json

_MOST_ROLES = 15


def mistake_tables(results: Results) -> list[Part]:
    rows = [
        r
        for r in results.rows
        if all(run.details["mistakes"] is not None for run in r.runs.values())
    ]
    if not rows:
        return []
    costs = [[results.label(row), *(_cost_cell(row, kind) for kind in KINDS)] for row in rows]
    text = (
        "The F1 that would be gained if one kind alone were put right, and how many there are, as "
        "means over seeds. A wrong role has the right span. A wrong boundary overlaps a gold span, "
        "whatever its role. The gains do not add up."
    )
    table = Table("mistakes", "What each kind of error costs", ["condition", *KINDS], costs, text)
    return [table, *(_confusions(results, row) for row in rows)]


def _cost_cell(row: Row, kind: str) -> str:
    def one(run: RunResult) -> tuple[float, int]:
        count = sum(n for own, _, _, n in run.details["mistakes"] if own == kind)
        return cost(Counts.total(run.details["by_role"].values()), kind, count), count

    gain, count = map(fmean, zip(*map(one, row.runs.values()), strict=True))
    return f"{gain:.2f} ({count:,.0f})"


def _confusions(results: Results, row: Row) -> Table:
    cells, sizes = Counter[tuple[str | None, str | None]](), Counter[str]()
    for run in row.runs.values():
        for role, (correct, predicted, gold) in run.details["by_role"].items():
            cells[role, role] += correct
            sizes[role] += gold + predicted
        for _, gold, predicted, count in run.details["mistakes"]:
            cells[gold, predicted] += count
    roles = [role for role, _ in sizes.most_common(_MOST_ROLES)]
    sides: dict[str, list[str | None]] = {role: [role] for role in roles}
    if others := [role for role in sizes if role not in roles]:
        sides["(others)"] = list(others)
    sides["(none)"] = [None]
    body = [
        [name, *(f"{sum(cells[g, p] for g in gold for p in own) or ''}" for own in sides.values())]
        for name, gold in sides.items()
    ]
    text = (
        "A row is the gold role, and a column the predicted one, for spans that are the same or "
        "overlap. (none) has the missed and the spurious spans. Summed over seeds."
    )
    title = f"Role confusions: {results.label(row)}"
    return Table(results.key("confusions", row), title, ["gold", *sides], body, text)


def _spans(answer: Stored) -> list[tuple[int, int, str]]:
    return sorted((a["start"], a["end"], a["role"]) for a in answer["arguments"])


def _counts(line: Stored, gold: Stored) -> Counts:
    records = (from_json({**line, **one}, "a stored prediction") for one in (gold, line))
    return evaluation.count(*records)


class RoleAnswers(Answers):
    def question(self, line: Stored) -> Stored:
        return {"text": line["text"], "predicate": line["predicate"]}

    def answer(self, line: Stored) -> Stored:
        return {key: line[key] for key in ("frame", "arguments") if key in line}

    def scores(self, lines: Sequence[Stored]) -> dict[str, float]:
        return span_scores([_counts(line, line["gold"]) for line in lines])

    def score(self, line: Stored, gold: Stored) -> float:
        """The record's F1, and a little for the right frame."""
        f1 = counts.f1 if any(counts := _counts(line, gold)) else 100
        return f1 + 0.001 * (line.get("frame") == gold.get("frame"))

    def show(self, title: str, differences: Sequence[Difference]) -> list[Part]:
        lines = []
        for one in differences:
            text, span = one.a["text"], one.a["predicate"]
            lines.append([Piece(f"{one.heading}: {text[span['start'] : span['end']]}", bold=True)])
            gold = one.gold if isinstance(one.gold, dict) else None
            sides = {"gold": gold, "A": one.a, "B": one.b}
            lines += [_line(name, one.a, own, gold) for name, own in sides.items() if own]
        text = "Blue spans are right and red ones are wrong. The predicate is in bold."
        return [Sentences(title, lines, text)]


def _line(name: str, question: Stored, answer: Stored, gold: Stored | None) -> list[Piece]:
    text, predicate = question["text"], question["predicate"]

    def plain(start: int, end: int) -> list[Piece]:
        first, last = (min(max(predicate[key], start), end) for key in ("start", "end"))
        return [Piece(text[start:first]), Piece(text[first:last], bold=True), Piece(text[last:end])]

    pieces, position = [Piece(f"{name}\t")], 0
    for start, end, role in _spans(answer):
        right = gold is None or (start, end, role) in _spans(gold)
        pieces += [
            *plain(position, start),
            Piece(text[start:end], -0.45 if right else 0.5, tag=role),
        ]
        position = end
    return [*pieces, *plain(position, len(text)), Piece(f"  {answer.get('frame', '')}")]
