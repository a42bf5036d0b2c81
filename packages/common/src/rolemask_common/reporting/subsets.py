"""Scores for each value of a key of the user's own, from the stored predictions."""

from collections import Counter, defaultdict

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.label_names import fold
from rolemask_common.reporting.answers import Answers, Stored, read_predictions
from rolemask_common.reporting.choices import as_cell
from rolemask_common.reporting.curves import metrics
from rolemask_common.reporting.document import Table
from rolemask_common.reporting.numbers import as_key
from rolemask_common.reporting.results import Results, Row, spread

MOST_VALUES = 1000
_NONE = "(none)"


def tables_by(key: str, tests: list[Results], answers: Answers) -> list[Table]:
    """One for each of these test sets whose examples have the key."""
    tables = [table for results in tests if (table := _table(key, results, answers))]
    if not tables:
        raise UserError(
            f"--by {key}: no stored prediction has that key. They have those that the data had "
            "when it was scored, and sweep --also-test scores a file again"
        )
    return tables


def _table(key: str, results: Results, answers: Answers) -> Table | None:
    columns = [_by_seed(row, results.split, key, answers) for row in results.rows]
    sizes = Counter[str]()
    for parts in (parts for seeds in columns for parts in seeds):
        sizes |= Counter({value: len(lines) for value, lines in parts.items()})
    if set(sizes) <= {_NONE}:
        return None
    if len(sizes) > MOST_VALUES:
        raise UserError(f"--by {key}: it has {len(sizes):,} values; the limit is {MOST_VALUES:,}")
    rows = [
        [value, f"{size:,}"]
        + [
            spread([answers.scores(p[value])[row.first.metric] for p in seeds if value in p])
            for row, seeds in zip(results.rows, columns, strict=True)
        ]
        for value, size in sorted(sizes.most_common(), key=lambda pair: pair[0] == _NONE)
    ]
    data = ", ".join(dict.fromkeys(row.corpus for row in results.rows))
    title = f"{results.split.capitalize()} {metrics(results)} by {key}, on {data}"
    header = [key, "examples", *map(results.label, results.rows)]
    text = "Mean ± SD over seeds. A value with few examples gives a rough score."
    return Table(as_key(f"by {key}"), title, header, rows, text, quotes_texts=True)


def _by_seed(row: Row, split: str, key: str, answers: Answers) -> list[dict[str, list[Stored]]]:
    found = []
    for run in row.runs.values():
        parts = defaultdict(list)
        for line in read_predictions(run.folder, split, answers):
            name = key if key in line else next((n for n in line if fold(n) == fold(key)), key)
            is_blank = line.get(name) is None or "gold" not in line
            parts[_NONE if is_blank else as_cell(line[name]).strip() or _NONE].append(line)
        found.append(dict(parts))
    return found
