"""What a finished run leaves in result.json."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NoReturn, Self

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.storage.files import digest
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.run_folder import RunFolder

Scores = dict[str, float]

TOKENS = "tokens"
"""In the history, the real tokens of a step's batches."""


class DataSummary(TypedDict):
    title: str
    hash: str
    sizes: dict[str, int]


class Curves(TypedDict):
    epochs: list[Scores]
    """Each validation's scores, with its epoch."""
    steps: dict[str, list[list[float]]]
    """For each logged name, pairs of a step and a value."""


class SharedPretraining(TypedDict):
    """The pretraining that a run started from, which runs with other seeds may have had too."""

    seed: int
    steps: int
    tokens: int | None


class _Stored(dict[str, Any]):
    """A part of a stored file, which names the file when it lacks a key."""

    where: str

    def __missing__(self, key: str) -> NoReturn:
        raise UserError(f"{self.where}.{key} is missing")


def _guarded(value: object, path: Path, name: str) -> object:
    if not isinstance(value, dict):
        return value
    part = _Stored({key: _guarded(inner, path, f"{name}.{key}") for key, inner in value.items()})
    part.where = f"{path}: {name}"
    return part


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
    code: dict[str, str]
    """Hashes of rolemask, the plug-ins and the files that they read. Empty if it is unknown."""
    same_code: dict[str, str] | None
    """The later code that, on the user's word, gives the same result."""
    command: str | None
    date: str | None
    trained_parameters: int | None
    hardware: dict[str, str | int]
    seconds: float
    details: dict[str, Any]
    """The program's own analysis, which only its own part of the report reads."""
    history: Curves
    pretraining: SharedPretraining | None
    skipped_steps: int | None
    """Those that overflowed under fp16. None if they were not counted."""
    folder: RunFolder = field(compare=False)
    """Where the run is now. It is not stored."""

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        names = [one.name for one in fields(cls) if one.name != "folder"]
        stored = read_stamped(folder.result, folder.program, names)
        try:
            _CHECK.validate_python(stored | {"folder": folder})
        except ValidationError as error:
            first = error.errors()[0]
            cause = (
                "is missing"
                if first["type"] == "missing"
                else f"cannot be {excerpt(first['input'])}"
            )
            raise UserError(
                f"{folder.result}: {'.'.join(map(str, first['loc']))} {cause}"
            ) from None
        values: dict[str, Any] = {
            name: _guarded(stored[name], folder.result, name) for name in names
        }
        result = cls(**values, folder=folder)
        for split in {"validation", *result.scores}:
            if not isinstance(result.scores[split][result.metric], int | float):
                raise UserError(f"{folder.result}: scores.{split}.{result.metric} is not a number")
        return result

    @property
    def counts_as_made_by(self) -> dict[str, str]:
        """The code that the user vouched for, or else the code that ran."""
        return self.same_code or self.code

    @property
    def tokens(self) -> int | None:
        """Those that training passed through the network, if every step's were counted."""
        steps = self.history["steps"]
        counted = steps.get(TOKENS, [])
        is_whole = counted and len(counted) >= len(steps.get("loss", []))
        return int(sum(count for _, count in counted)) if is_whole else None

    def plug_in(self, option: str) -> str:
        """The name of the class that an option such as `model.method` chose."""
        spec = self.settings.get(option)
        return str(spec["class_path"] if isinstance(spec, dict) else spec)

    def on(self, test: str) -> Self:
        """The run with a further test set in place of its own."""
        folder = self.folder.also(test)
        stored = read_stamped(folder.scores, folder.program, ["title", "hash", "scores"])
        both = digest([self.data["hash"], stored["hash"]])
        data = DataSummary(title=stored["title"], hash=both, sizes=self.data["sizes"])
        scores = self.scores | {"test": stored["scores"]}
        return replace(self, folder=folder, scores=scores, data=data)

    def write(self) -> None:
        stored = {name: value for name, value in vars(self).items() if name != "folder"}
        write_stamped(self.folder.result, self.folder.program, stored)

    def counts(self) -> list[list[int]]:
        """Rows of (test sentence, class, correct, predicted, gold), for the bootstrap."""
        return read_stamped(self.folder.counts, self.folder.program, ["counts"])["counts"]


_CHECK = TypeAdapter(RunResult)
