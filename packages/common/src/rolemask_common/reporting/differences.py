"""The examples on which two runs differ."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rolemask_common.errors import UserError, note
from rolemask_common.reporting.document import Document, Part, Text
from rolemask_common.reporting.run_result import RunResult
from rolemask_common.storage.files import json_line, json_lines, read_lines
from rolemask_common.storage.run_folder import RunFolder

MOST_SHOWN = 1000

Stored = dict[str, Any]
"""One line of a run's predictions."""


class Difference(NamedTuple):
    a: Stored
    b: Stored
    gold: object
    """None where the runs are of a release that stored no gold answers."""
    better: Literal["a", "b"] | None

    @property
    def id(self) -> str:
        return str(self.a.get("id") or self.b.get("id") or "")


class Answers(ABC):
    """How a program's stored predictions are compared and shown."""

    @abstractmethod
    def question(self, line: Stored) -> Stored:
        """What identifies the example."""

    @abstractmethod
    def answer(self, line: Stored) -> object:
        """In the form of the line's `gold`."""

    @abstractmethod
    def score(self, line: Stored, gold: Any) -> float: ...

    @abstractmethod
    def show(self, title: str, differences: Sequence[Difference]) -> list[Part]: ...


def print_differences(
    answers: Answers, program: str, paths: Sequence[Path], split: str | None, form: str
) -> None:
    runs = [RunFolder(path, program) for path in paths]
    for run in runs:
        if not run.result.is_file():
            raise UserError(f"{run.path}: not a finished run, since it has no result.json")
        RunResult.read(run)
    stored = all(run.predictions("validation").exists() for run in runs)
    split = split or ("validation" if stored else "test")
    first, second = (_read(run, split, answers) for run in runs)
    if not (shared := [key for key in first if key in second]):
        raise UserError(f"the two runs have no {split} example in common")
    found = [
        _compare(first[key], second[key], answers)
        for key in shared
        if answers.answer(first[key]) != answers.answer(second[key])
    ]
    wins = Counter(difference.better for difference in found)
    summary = [
        f"A is {runs[0].path}, and B is {runs[1].path}.",
        f"They differ on {len(found):,} of {len(shared):,} {split} examples. A is better on "
        f"{wins['a']:,}, B on {wins['b']:,}, and neither on {wins[None]:,}.",
    ]
    if alone := len(first) + len(second) - 2 * len(shared):
        summary.append(f"{alone:,} examples are in one run alone, and are left out.")
    if disputed := sum(_golds_differ(first[key], second[key]) for key in shared):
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
        print(json_line({"id": one.id, **answers.question(one.a), **sides, "better": one.better}))


def _read(run: RunFolder, split: str, answers: Answers) -> dict[tuple[str, int], Stored]:
    """By question and, since one may be asked twice, by how often it came before."""
    path, found, seen = run.predictions(split), {}, Counter[str]()
    for line, origin in json_lines(read_lines(path), path) if path.exists() else []:
        try:
            assert isinstance(line, dict)
            question = json_line(answers.question(line))
            answers.score(line, line.get("gold") or answers.answer(line))
        except (AssertionError, KeyError, TypeError) as error:
            raise UserError(f"{origin}: not a prediction of {run.program}") from error
        found[question, seen[question]] = line
        seen[question] += 1
    if not found:
        to_test = f"Run test --config {run.path / 'config.yaml'} first"
        advice = to_test if split == "test" else "Use --split test"
        raise UserError(f"{run.path} has no {split} predictions. {advice}")
    return found


def _golds_differ(a: Stored, b: Stored) -> bool:
    return "gold" in a and "gold" in b and a["gold"] != b["gold"]


def _compare(a: Stored, b: Stored, answers: Answers) -> Difference:
    gold = a.get("gold", b.get("gold"))
    gain = 0.0 if gold is None else answers.score(b, gold) - answers.score(a, gold)
    return Difference(a, b, gold, "b" if gain > 0 else "a" if gain < 0 else None)


def _page(found: list[Difference], summary: list[str], answers: Answers) -> Document:
    parts: list[Part] = [Text("", summary)]
    for better, title in (("a", "A is better"), ("b", "B is better"), (None, "Neither is better")):
        own = [difference for difference in found if difference.better == better]
        if len(own) > MOST_SHOWN:
            title += f": the first {MOST_SHOWN:,} of {len(own):,}. The JSON has them all"
        if own:
            parts += answers.show(title, own[:MOST_SHOWN])
    return Document("Where two runs differ", parts)
