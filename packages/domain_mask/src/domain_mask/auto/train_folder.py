"""`train`'s folder: what is ours in it, and what earlier work still holds for today's rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from domain_mask.auto.blend import Blend
from domain_mask.auto.blend_files import save_blend
from domain_mask.auto.candidates import candidate_files, load_candidates
from domain_mask.auto.finetuning import clear_runs
from domain_mask.auto.finished import Finished, Saved
from domain_mask.auto.row_record import RowRecord
from domain_mask.auto.sampling import Round
from domain_mask.auto.standing import BY_NAMES, RowMark, Standing, identity_of, marks_of, members_of
from domain_mask.corpus.items import Item
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric
from rolemask_common.basics.errors import UserError, excerpt, note
from rolemask_common.reporting.document import DOCUMENT_FILES, Document
from rolemask_common.storage import ownership
from rolemask_common.storage.files import StrPath, digest
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.migration.trainings import blended_members, rows_trained_on
from rolemask_common.storage.model_files import own_files

STATE, DOUBTS = "train.json", "doubtful-labels.csv"

_OWN = (STATE, "model", "candidates", "runs", *DOCUMENT_FILES)
_LISTED = (DOUBTS, "figures/coverage.svg")
"""These are ours only in a folder whose state lists them."""


@dataclass
class TrainFolder:
    """The state says what the candidates depend on, which model stands, and what it scored."""

    path: Path
    program: str
    pool: Pool
    metric: Metric
    unlabelled: Sequence[Item]
    standing: Standing | None = field(default=None, init=False)
    history: list[Round] = field(default_factory=list, init=False)

    def claim(self, reads: Iterable[StrPath]) -> None:
        earlier = self._earlier()
        ownership.claim(self.path, [*_OWN, *ownership.unchanged(self.path)], bool(earlier), reads)
        for name in _LISTED:
            ownership.claim(self.path, [name], name in earlier.get("files", []))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"{self.path}: another process is training there") from None
        with lock:
            yield

    def begin(self, overwrite: bool, answer_at: float | None) -> None:
        """Delete what no longer holds. Without `overwrite`, a model and its report stay."""
        earlier, model = self._earlier(), own_files(self.path / "model", self.program)
        if earlier and model and not overwrite:
            stored, self.history = earlier["model"], earlier.get("history", [])
            self.standing = Standing(**stored) if stored else self._unrecorded_model(earlier)
            if self.has_other_rows:
                self.standing.require_its_rows(self.pool, self.metric, self.path)
            blend = read_stamped(self.path / "model" / CARD, self.program, ["blend"])["blend"]
            if gone := sorted(set(blend["labels"]) - set(self.pool.labels)):
                note(f"The earlier model has classes that this one will lack: {excerpt(gone, 200)}")
            if blend["decision"].get("least_confidence") and not answer_at:
                note("Without --answer-at, this model will mark no text for review")
        if overwrite:
            ownership.withdraw(self.path)
            ownership.delete(model, self.path)
        state = self._state()
        if overwrite or (earlier and earlier["identity"] != state["identity"]):
            ownership.delete(candidate_files(self.path / "candidates"), self.path)
            clear_runs(self.path / "runs", self.program)
        elif earlier and earlier["unlabelled"] != state["unlabelled"]:
            self._forget_unlabelled()
        self.write(earlier if self.standing else {})

    @property
    def has_other_rows(self) -> bool:
        """Whether a model stands that did not learn from just today's rows."""
        identity = identity_of(self.pool, self.metric)
        return self.standing is not None and self.standing.identity != identity

    def missed(self, finished: Finished) -> list[str]:
        """The candidates for whose lack the standing model is not to be replaced."""
        self_trains = bool(self.unlabelled) and not self.pool.multi_label
        return self.standing.missed(finished, self_trains) if self.standing else []

    def save_so_far(self, finished: Finished) -> None:
        if not self.has_other_rows and not self.missed(finished):
            self.save(finished)

    def save(self, finished: Finished) -> Saved:
        """The report and the scores go with the model that they were true of."""
        ownership.withdraw(self.path)
        saved = finished.save()
        self.standing = Standing.of(finished, saved.choice.blend)
        self.write({})
        return saved

    def save_from_names(self, blend: Blend, report: Document) -> None:
        save_blend(blend, self.path / "model", None)
        RowRecord.of(blend.bias, self.pool, self.pool.groups[:0], blend.bias[:0]).save(self.path)
        identity, rows = identity_of(self.pool, self.metric), list(map(str, marks_of(self.pool)))
        self.standing = Standing(identity, self.metric, rows, [BY_NAMES], {})
        with ownership.publishing(self.path) as scratch:
            report.write(scratch)
        self.write({})

    def write(self, results: dict[str, Any]) -> None:
        model = asdict(self.standing) if self.standing else None
        write_stamped(self.path / STATE, self.program, results | self._state() | {"model": model})

    def _state(self) -> dict[str, Any]:
        return {
            "identity": identity_of(self.pool, self.metric),
            "unlabelled": digest(self.unlabelled) if self.unlabelled else None,
            "files": list(_LISTED),
            "history": self.history,
        }

    def _earlier(self) -> dict[str, Any]:
        if not ownership.is_stamped(file := self.path / STATE, self.program):
            return {}
        return read_stamped(file, self.program, ["identity", "model", "unlabelled", "files"])

    def _unrecorded_model(self, earlier: dict[str, Any]) -> Standing:
        """What the folder shows of a model that the state has no record of."""
        finished = load_candidates(self.path / "candidates").values()
        members = blended_members(earlier) or members_of(finished)
        metric, marks = self.metric, marks_of(self.pool)
        if earlier["identity"] != identity_of(self.pool, metric):
            blend = read_stamped(self.path / "model" / CARD, self.program, ["blend"])["blend"]
            metric = blend["held_out"]["metric"] if blend["held_out"] else metric
            rows = rows_trained_on(earlier, blend, [(r.item, r.labels) for r in self.pool.rows])
            marks = [
                RowMark.of(*row, f"row {number}") if row else RowMark("-", "-", f"row {number}")
                for number, row in enumerate(rows, 1)
            ]
        return Standing(earlier["identity"], metric, list(map(str, marks)), members, {})

    def _forget_unlabelled(self) -> None:
        folder = self.path / "candidates"
        for stale in [one for one in load_candidates(folder).values() if one.unlabelled]:
            note(f"{stale.name} is discarded, since the unlabelled texts have changed")
            ownership.delete([stale.file(folder)], self.path)
        clear_runs(self.path / "runs", self.program, only_with_unlabelled=True)
