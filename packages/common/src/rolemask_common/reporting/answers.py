"""A run's stored predictions, which each program compares and shows in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from rolemask_common.basics.errors import UserError
from rolemask_common.reporting.document import Part
from rolemask_common.storage.files import json_lines, read_lines
from rolemask_common.storage.run_folder import RunFolder

Stored = dict[str, Any]
"""One line of a run's predictions."""


class Difference(NamedTuple):
    a: Stored
    b: Stored
    gold: object
    """None where the runs are of a release that stored no gold answers."""
    better: Literal["a", "b"] | None
    seeds: dict[str, int] | None = None
    """Between conditions: in how many seeds they differ, and each is better."""

    @property
    def id(self) -> str:
        return str(self.a.get("id") or self.b.get("id") or "")

    @property
    def heading(self) -> str:
        if not (n := self.seeds):
            return self.id
        return f"{self.id} (A is better in {n['a']} of {n['of']} seeds, and B in {n['b']})"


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
    def scores(self, lines: Sequence[Stored]) -> dict[str, float]:
        """Those of a split that had these examples alone."""

    @abstractmethod
    def show(self, title: str, differences: Sequence[Difference]) -> list[Part]: ...


def read_predictions(run: RunFolder, split: str, answers: Answers) -> list[Stored]:
    path, found = run.predictions(split), []
    for line, origin in json_lines(read_lines(path), path) if path.exists() else []:
        try:
            assert isinstance(line, dict)
            answers.question(line)
            answers.score(line, line.get("gold") or answers.answer(line))
        except (AssertionError, KeyError, TypeError) as error:
            raise UserError(f"{origin}: not a prediction of {run.program}") from error
        found.append(line)
    if not found:
        to_test = f"Run test --config {run.path / 'config.yaml'} first"
        advice = to_test if split == "test" else "Use --split test"
        raise UserError(f"{run.path} has no {split} predictions. {advice}")
    return found
