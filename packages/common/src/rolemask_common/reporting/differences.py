"""The examples on which two runs differ, or two conditions in most of their seeds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from rolemask_common.basics.errors import UserError, note
from rolemask_common.reporting.answers import Answers, Difference, Stored, read_predictions
from rolemask_common.reporting.document import Document, Part, Text
from rolemask_common.reporting.results import collect
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage.files import json_line
from rolemask_common.storage.run_folder import RunFolder

MOST_SHOWN = 1000

_Example = tuple[str, int]
"""Its question and, since one may be asked twice, how often that came before."""


def print_differences(
    answers: Answers, program: str, paths: Sequence[Path], split: str | None, form: str
) -> None:
    pairs = _paired(program, paths)
    stored = all(run.predictions("validation").exists() for pair in pairs for run in pair)
    split = split or ("validation" if stored else "test")
    shared: dict[_Example, list[tuple[Stored, Stored]]] = defaultdict(list)
    every: set[_Example] = set()
    for pair in pairs:
        first, second = (_by_example(run, split, answers) for run in pair)
        every |= {*first, *second}
        for key in (key for key in first if key in second):
            shared[key].append((first[key], second[key]))
    if not shared:
        raise UserError(f"the two runs have no {split} example in common")
    compared = (_over_seeds(lines, answers, len(pairs) > 1) for lines in shared.values())
    found = sorted(filter(None, compared), key=_rank)
    wins = Counter(difference.better for difference in found)
    when = f", in at least one of {len(pairs)} seeds" if pairs[1:] else ""
    summary = [
        f"A is {paths[0]}, and B is {paths[1]}.",
        f"They differ on {len(found):,} of {len(shared):,} {split} examples{when}. A is better on "
        f"{wins['a']:,}, B on {wins['b']:,}, and neither on {wins[None]:,}.",
    ]
    if alone := len(every) - len(shared):
        summary.append(f"{alone:,} examples are in one run alone, and are left out.")
    if disputed := sum(_golds_differ(*lines[0]) for lines in shared.values()):
        summary.append(f"The runs' gold answers differ on {disputed:,} examples. A's are used.")
    if any(difference.gold is None for difference in found):
        summary.append("The runs have no gold answers stored, so neither can be called better.")
    for line in summary:
        note(line)
    if form == "html":
        print(_page(found, summary, answers).html(), end="")
        return
    for one in found:
        sides = {"gold": one.gold, "a": answers.answer(one.a), "b": answers.answer(one.b)}
        verdict = {"better": one.better, **({"seeds": one.seeds} if one.seeds else {})}
        print(json_line({"id": one.id, **answers.question(one.a), **sides, **verdict}))


def _paired(program: str, paths: Sequence[Path]) -> list[tuple[RunFolder, RunFolder]]:
    """Two runs, or two conditions' runs by seed."""
    a, b = (RunFolder(path, program) for path in paths)
    if a.result.is_file() and b.result.is_file():
        return [(RunResult.read(a).folder, RunResult.read(b).folder)]
    first, second = (_seeds_in(folder) for folder in (a, b))
    if not (seeds := [seed for seed in first if seed in second]):
        raise UserError(f"{paths[0]} and {paths[1]} have no seed in common")
    return [(first[seed].folder, second[seed].folder) for seed in seeds]


def _seeds_in(folder: RunFolder) -> dict[int, RunResult]:
    if not (folder.result.is_file() or any(folder.path.glob("*/result.json"))):
        raise UserError(
            f"{folder.path}: not a finished run, since it has no result.json, "
            "nor a condition's folder, such as SWEEP/BACKBONE/CONDITION"
        )
    row, *others = collect(folder.program, [folder.path]).rows
    if others:
        raise UserError(f"{folder.path}: it holds several conditions. Name one")
    return row.runs


def _by_example(run: RunFolder, split: str, answers: Answers) -> dict[_Example, Stored]:
    found, seen = {}, Counter[str]()
    for line in read_predictions(run, split, answers):
        question = json_line(answers.question(line))
        found[question, seen[question]] = line
        seen[question] += 1
    return found


def _over_seeds(
    lines: list[tuple[Stored, Stored]], answers: Answers, counts: bool
) -> Difference | None:
    """The commonest pair of answers that favours the side which is better most often."""
    found = [_compare(a, b, answers) for a, b in lines if answers.answer(a) != answers.answer(b)]
    if not (found and counts):
        return next(iter(found), None)
    wins = Counter(one.better for one in found)
    seeds = {"of": len(lines), "differ": len(found), "a": wins["a"], "b": wins["b"]}
    better = _better(wins["b"] - wins["a"])
    typical = [one for one in found if one.better == better] or found
    pairs = [json_line([answers.answer(one.a), answers.answer(one.b)]) for one in typical]
    return typical[pairs.index(max(pairs, key=pairs.count))]._replace(better=better, seeds=seeds)


def _rank(one: Difference) -> tuple[int, int]:
    seeds = one.seeds
    return (-seeds["differ"], -abs(seeds["a"] - seeds["b"])) if seeds else (0, 0)


def _golds_differ(a: Stored, b: Stored) -> bool:
    return "gold" in a and "gold" in b and a["gold"] != b["gold"]


def _compare(a: Stored, b: Stored, answers: Answers) -> Difference:
    gold = a.get("gold", b.get("gold"))
    gain = 0.0 if gold is None else answers.score(b, gold) - answers.score(a, gold)
    return Difference(a, b, gold, _better(gain))


def _better(gain_of_b: float) -> Literal["a", "b"] | None:
    return "b" if gain_of_b > 0 else "a" if gain_of_b < 0 else None


def _page(found: list[Difference], summary: list[str], answers: Answers) -> Document:
    parts: list[Part] = [Text("", summary)]
    for better, title in (("a", "A is better"), ("b", "B is better"), (None, "Neither is better")):
        own = [difference for difference in found if difference.better == better]
        if len(own) > MOST_SHOWN:
            title += f": the first {MOST_SHOWN:,} of {len(own):,}. The JSON has them all"
        if own:
            parts += answers.show(title, own[:MOST_SHOWN])
    return Document("Where two runs differ", parts)
