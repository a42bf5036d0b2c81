"""What a finished run leaves in result.json."""

from dataclasses import dataclass, field, fields
from typing import Any, Self, TypedDict

from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.run_folder import RunFolder

Scores = dict[str, float]


class DataSummary(TypedDict):
    title: str
    hash: str
    sizes: dict[str, int]


class Curves(TypedDict):
    epochs: list[Scores]
    """Each validation's scores, with its epoch."""
    steps: dict[str, list[list[float]]]
    """For each logged name, pairs of a step and a value."""


@dataclass(frozen=True)
class RunResult:
    group: str
    condition: str
    seed: int
    metric: str
    scores: dict[str, Scores]
    """By split."""
    best_epoch: int
    epochs: int
    notes: list[str]
    backbone: dict[str, str]
    data: DataSummary
    settings: dict[str, object]
    versions: dict[str, str]
    hardware: dict[str, str | int]
    seconds: float
    details: dict[str, Any]
    """The program's own analysis, which only its own part of the report reads."""
    history: Curves
    folder: RunFolder = field(compare=False)
    """Where the run is now. It is not stored."""

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        names = [one.name for one in fields(cls) if one.name != "folder"]
        stored = read_stamped(folder.result, folder.program, names)
        return cls(**{name: stored[name] for name in names}, folder=folder)

    def write(self) -> None:
        stored = {name: value for name, value in vars(self).items() if name != "folder"}
        write_stamped(self.folder.result, self.folder.program, stored)

    def counts(self) -> list[list[int]]:
        """Rows of (test sentence, class, correct, predicted, gold), for the bootstrap."""
        return read_stamped(self.folder.counts, self.folder.program, ["counts"])["counts"]
