"""A run's folder: whose it is, and how far the run has come."""

import re
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rolemask_common.basics.specs import are_alike
from rolemask_common.storage import ownership
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.model_files import claim_model, own_files

_FILES = (
    *("result.json", "last.ckpt", "failure.json", "config.yaml", "counts.json"),
    *("validation-predictions.jsonl", "test-predictions.jsonl", "plug-ins.txt", "run.json"),
)
_ALSO_FILES = ("counts.json", "test-predictions.jsonl", "scores.json")
_ALSO_FOLDER = "also-test"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    program: str

    @property
    def identity(self) -> Path:
        return self.path / "run.json"

    @property
    def checkpoint(self) -> Path:
        return self.path / "last.ckpt"

    @property
    def counts(self) -> Path:
        return self.path / "counts.json"

    @property
    def failure(self) -> Path:
        return self.path / "failure.json"

    @property
    def result(self) -> Path:
        """Written last: a run is finished when it is there."""
        return self.path / "result.json"

    @property
    def plug_in_source(self) -> Path:
        """Text, under a name that Python cannot import."""
        return self.path / "plug-ins.txt"

    @property
    def scores(self) -> Path:
        """In the folder of a further test set, whose stamp it is."""
        return self.path / "scores.json"

    @property
    def is_started(self) -> bool:
        return self.result.exists() or self.checkpoint.exists()

    def predictions(self, split: str) -> Path:
        return self.path / f"{split}-predictions.jsonl"

    def is_finished(self, with_test: bool) -> bool:
        if not (with_test and self.result.exists()):
            return self.result.exists()
        return "test" in read_stamped(self.result, self.program, ["scores"])["scores"]

    def lock(self, name: str = ".lock") -> FileLock | None:
        """The run's lock, acquired; or None if another process holds it."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / name)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        return lock

    def lock_for_sweep(self) -> ExitStack | None:
        """Keep other sweeps from this run until the result is closed. None if the run is going."""
        with ExitStack() as held:
            if not (own := self.lock(".sweep-lock")):
                return None
            held.callback(own.release)
            if not (running := self.lock()):
                return None
            running.release()
            return held.pop_all()

    def changes(self, identity: dict[str, object], unset: dict[str, object]) -> list[str]:
        """How the run that is stored here differs from `identity`.

        `unset` has the values of what the stored run could not set. What else it does not know
        is an argument of an outside plug-in, of which nothing can be said.
        """
        if not self.identity.exists():
            return ["it holds a run without run.json"] if self.result.exists() else []
        stored = unset | read_stamped(self.identity, self.program, ["identity"])["identity"]
        return [
            f"{name} was {stored[name]} and is {value}"
            for name, value in identity.items()
            if not are_alike(stored.get(name, value), value)
        ]

    def code(self) -> dict[str, str]:
        """The code that the stored run counts as made by. It is empty if that is unknown."""
        if self.result.exists():
            stored = read_stamped(self.result, self.program, ["code", "same_code"])
            return stored["same_code"] or stored["code"]
        return (
            read_stamped(self.identity, self.program, ["code"])["code"]
            if self.identity.exists()
            else {}
        )

    def also(self, name: str) -> "RunFolder":
        """Where the run's scores on a further test set are."""
        return RunFolder(self.path / _ALSO_FOLDER / name, self.program)

    def also_tested(self) -> list[str]:
        stamps = sorted(self.path.glob(f"{_ALSO_FOLDER}/*/scores.json"))
        return [file.parent.name for file in stamps if ownership.is_stamped(file, self.program)]

    def files_of_also(self, name: str) -> list[Path]:
        own = _ALSO_FILES if name in self.also_tested() else ()
        return [self.also(name).path / file for file in own]

    def clear_also(self) -> None:
        ownership.delete(
            [f for name in self.also_tested() for f in self.files_of_also(name)], self.path
        )

    def clear_offline_logs(self) -> None:
        """W&B's folders of the stored run. Syncing them beside a later one would count it twice."""
        run_id = self.identity.exists() and read_stamped(self.identity, self.program).get("id")
        if run_id and re.fullmatch("[0-9a-f]{12}", str(run_id)):
            for folder in self.path.glob(f"wandb/offline-run-*-{run_id}*"):
                shutil.rmtree(folder, ignore_errors=True)

    def claim(self, reads: Iterable[StrPath] = ()) -> None:
        """Refuse a folder in which a run would replace something that is no run's."""
        # A sweep records a failure even of a run that never got as far as its stamp.
        failed = ownership.is_stamped(self.failure, self.program)
        names = [name for name in (*_FILES, "model") if not (failed and name == self.failure.name)]
        ownership.claim(self.path, names, ownership.is_stamped(self.identity, self.program), reads)
        claim_model(self.path / "model", self.program)

    def clear(self) -> None:
        """Remove what a run wrote and nothing else: the result first, and the stamp last."""
        self.claim()
        self.clear_also()
        self.clear_offline_logs()
        *files, stamp = (self.path / name for name in _FILES)
        ownership.delete([*files, *own_files(self.path / "model", self.program), stamp], self.path)

    def record_failure(self, message: str, traceback: str = "") -> None:
        write_stamped(self.failure, self.program, {"error": message, "traceback": traceback})


def outermost(folder: Path) -> Path:
    """The run or sweep folder that came with this one, if there is one."""
    folder = folder.resolve()
    marks = ("run.json", "sweep.json")
    around = [f for f in list(folder.parents)[:4] if any((f / name).is_file() for name in marks)]
    return around[-1] if around else folder
