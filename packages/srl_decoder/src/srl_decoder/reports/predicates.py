"""What it costs not to be told the predicate: the oracle, and scores by a sentence's predicates."""

from collections.abc import Iterable
from statistics import fmean

from rolemask_common.reporting.document import Table
from rolemask_common.reporting.results import Baseline, Results, Row
from rolemask_common.reporting.scores import Counts

Tally = dict[str, list[int]]
"""By the number of predicates: correct, predicted and gold spans, All-O, and records."""

_MOST = 4
_ORACLE = (
    "The oracle knows the gold answers, but has to tag all of a sentence's records alike. "
    "base, eos and la cannot pass its F1 over all records, though in one column they may."
)


def oracle_lines(results: Results) -> list[Baseline]:
    """For Table 1, whose methods differ in whether they are told the predicate."""
    if "table1" not in results.published or results.split != "test":
        return []
    return [
        Baseline(
            name="oracle",
            model="–",
            data=row.first.data["title"],
            hash=row.first.data["hash"],
            scores={"test": _scores(row.first.details["oracle"].values())},
        )
        for row in _one_for_each_test(_analysed(results))
    ]


def predicate_tables(results: Results) -> list[Table]:
    if not (rows := _analysed(results)):
        return []
    lines = {
        results.label(row): [run.details["by_predicates"] for run in row.runs.values()]
        for row in rows
    }
    tests = _one_for_each_test(rows)
    for row in tests:
        name = f"{results.data_name(row)} oracle" if len(tests) > 1 else "oracle"
        lines[name] = [row.first.details["oracle"]]
    bands = sorted({min(int(n), _MOST) for tallies in lines.values() for n in tallies[0]})
    header = ["condition", *(f"{n} or more" if n == _MOST else str(n) for n in bands)]

    def cells(tallies: list[Tally], score: str, digits: int) -> list[str]:
        found = ([_in_band(tally, band) for tally in tallies] for band in bands)
        return [
            f"{fmean(_scores(own)[score] for own in seeds):,.{digits}f}" if seeds[0] else "–"
            for seeds in found
        ]

    tables = []
    for score, heading, digits in (("f1", "F1", 1), ("all_o", "All-O", 0)):
        body = [[name, *cells(tallies, score, digits)] for name, tallies in lines.items()]
        if len(tests) == 1:
            body.append(["records", *cells(lines["oracle"], "records", 0)])
        title = f"{heading} by the number of predicates in the sentence"
        text = f"Means over seeds, on the test split. {_ORACLE}"
        tables.append(Table(f"{score}_by_predicates", title, header, body, text))
    return tables


def _analysed(results: Results) -> list[Row]:
    return [r for r in results.rows if all(run.details["oracle"] for run in r.runs.values())]


def _one_for_each_test(rows: list[Row]) -> list[Row]:
    return list({row.first.data["hash"]: row for row in rows}.values())


def _in_band(tally: Tally, band: int) -> list[list[int]]:
    return [counts for number, counts in tally.items() if min(int(number), _MOST) == band]


def _scores(rows: Iterable[list[int]]) -> dict[str, float]:
    *spans, all_o, records = map(sum, zip(*rows, strict=True))
    counts = Counts(*spans)
    named = {name: getattr(counts, name) for name in ("f1", "precision", "recall")}
    return named | {"all_o": all_o, "records": records}
