"""A run's folder: whose it is, and how far the run has come."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rolemask_common.errors import UserError
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped

_PREDICTIONS = ("validation-predictions.jsonl", "test-predictions.jsonl")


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

    def claim_for_sweep(self) -> ExitStack | None:
        """Keep other sweeps from this run until the claim is closed. None if the run is going."""
        with ExitStack() as claim:
            if not (own := self.lock(".sweep-lock")):
                return None
            claim.callback(own.release)
            if not (running := self.lock()):
                return None
            running.release()
            return claim.pop_all()

    def changes(self, identity: dict[str, object], defaults: dict[str, object]) -> list[str]:
        """How the run that is stored here differs from `identity`.

        A setting that the stored run does not know was added since, and counts as its default.
        """
        if not self.identity.exists():
            return ["it holds a run without run.json"] if self.result.exists() else []
        stored = defaults | read_stamped(self.identity, self.program, ["identity"])["identity"]
        return [
            f"{name} was {stored.get(name)} and is {value}"
            for name, value in identity.items()
            if stored.get(name) != value
        ]

    def clear(self) -> None:
        """Remove what a run wrote and nothing else, the result first."""
        names = ("config.yaml", "counts.json", *_PREDICTIONS)
        for file in (self.result, self.checkpoint, self.failure, *(self.path / n for n in names)):
            file.unlink(missing_ok=True)
        if (self.path / "model" / CARD).exists():
            shutil.rmtree(self.path / "model")
        self.identity.unlink(missing_ok=True)

    def check_free(self) -> None:
        """A folder that no run has claimed may not hold files that a run would replace."""
        if not self.identity.exists():
            for name in ("model", "config.yaml", *_PREDICTIONS):
                if (self.path / name).exists():
                    raise UserError(f"{self.path / name} is in the way. Choose another --output")

    def record_failure(self, message: str, traceback: str = "") -> None:
        write_stamped(self.failure, self.program, {"error": message, "traceback": traceback})
