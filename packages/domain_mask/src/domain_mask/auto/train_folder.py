"""`train`'s folder: what is ours in it, and what earlier work still holds for today's rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from domain_mask.auto.candidates import candidate_files, load_candidates
from domain_mask.auto.finetuning import clear_runs
from domain_mask.corpus.items import Item
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from rolemask_common.errors import UserError, note
from rolemask_common.labels import plain
from rolemask_common.reporting.document import DOCUMENT_FILES
from rolemask_common.storage import ownership
from rolemask_common.storage.files import StrPath, digest
from rolemask_common.storage.formats import read_stamped, write_stamped
from rolemask_common.storage.model_files import own_files

STATE, DOUBTS = "train.json", "doubtful-labels.csv"

_OWN = (STATE, "model", "candidates", "runs", *DOCUMENT_FILES)
_LISTED = (DOUBTS, "figures/coverage.svg")
"""These are ours only in a folder whose state lists them."""
_REPORT = ("report.html", "report.md", "figures/confusion.svg", *_LISTED)


def state_of(pool: Pool, metric: Metric, unlabelled: Sequence[Item]) -> dict[str, Any]:
    """What the work in a folder depends on, and the files that it has besides `_OWN`."""
    rows = ([r.item, sorted(map(plain, r.labels)), pool.multi_label, metric] for r in pool.rows)
    return {
        "identity": digest([pool.identity, metric]),
        "row_hashes": " ".join(digest(row)[:12] for row in rows),
        "unlabelled": digest(unlabelled) if unlabelled else None,
        "files": list(_LISTED),
    }


@dataclass(frozen=True)
class TrainFolder:
    path: Path
    program: str

    def claim(self, reads: Iterable[StrPath]) -> None:
        reads, earlier = list(reads), self._earlier()
        ownership.claim(self.path, _OWN, bool(earlier), reads)
        for name in _LISTED:
            ownership.claim(self.path, [name], name in earlier.get("files", []), reads)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"{self.path}: another process is training there") from None
        with lock:
            yield

    def begin(self, state: dict[str, Any], overwrite: bool) -> bool:
        """Delete what no longer holds. It says whether the rows add to those of a model there."""
        earlier, model = self._earlier(), own_files(self.path / "model", self.program)
        grown = bool(earlier) and not overwrite and earlier["identity"] != state["identity"]
        if grown:
            self._require_added(earlier["row_hashes"], state["row_hashes"])
        if overwrite:
            ownership.delete([*model, *(self.path / name for name in _REPORT)], self.path)
        if overwrite or grown:
            ownership.delete(candidate_files(self.path / "candidates"), self.path)
            clear_runs(self.path / "runs", self.program)
        elif earlier and earlier["unlabelled"] != state["unlabelled"]:
            self._forget_unlabelled()
        self.write(state)
        return grown and bool(model)

    def write(self, fields: dict[str, Any]) -> None:
        write_stamped(self.path / STATE, self.program, fields)

    def _earlier(self) -> dict[str, Any]:
        if not ownership.is_stamped(file := self.path / STATE, self.program):
            return {}
        return read_stamped(file, self.program, ["identity", "row_hashes", "unlabelled", "files"])

    def _require_added(self, earlier: str | None, now: str) -> None:
        before, after = Counter((earlier or "").split()), Counter(now.split())
        if not before or before - after:
            raise UserError(
                f"{self.path} was trained on other rows, or for another metric. To add rows, name "
                "the earlier files too. Or choose another --output, or replace it with --overwrite"
            )
        note(
            f"{(after - before).total():,} rows add to the {before.total():,} that {self.path} was "
            "trained on. Its model stays until the new one is ready"
        )

    def _forget_unlabelled(self) -> None:
        folder = self.path / "candidates"
        for stale in [one for one in load_candidates(folder).values() if one.unlabelled]:
            note(f"{stale.name} is discarded, since the unlabelled texts have changed")
            ownership.delete([stale.file(folder)], self.path)
        clear_runs(self.path / "runs", self.program, only_with_unlabelled=True)
