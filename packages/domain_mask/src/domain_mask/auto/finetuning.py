"""Fine-tuning and META-TARTAN as candidates: what the time allows, and one run of it by `fit`."""

import gc
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from lightning import Callback, Trainer

from domain_mask.auto.blend import tuned_scores
from domain_mask.auto.clock import Clock, Costs
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import TASK_TEXT, Labelled
from domain_mask.linear.pool import Pool
from domain_mask.model.network import TextNetwork
from domain_mask.model.tokens import Tokenizer, find_model
from domain_mask.model.tuned_in_torch import tuned_of
from domain_mask.training.corpus import MaskCorpus
from rolemask_common.modeling.deadline import check_time
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.storage import ownership
from rolemask_common.storage.migration.trainings import former_fold_files
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.lightning_internals import set_max_steps
from rolemask_common.training.program import Program
from rolemask_common.training.runs import Run

MOST_FOLDS = 3

_MOST_HELD_OUT = 500
_MAX_LENGTH, _BATCH = 128, 16
_SPACING = 8
_START_SECONDS = 10
_CORPUS = "the rows that train chose"


@dataclass(frozen=True)
class Tuning:
    """The top `layers` layers are trained. `adapted` adds META-TARTAN with PLT masking.

    That has the first `unlabelled` of the unlabelled texts as a second corpus.
    """

    backbone: str
    layers: int
    epochs: int
    lr: float
    adapted: bool = False
    unlabelled: int = 0

    @property
    def name(self) -> str:
        method = "META-TARTAN" if self.adapted else "fine-tuning"
        name = f"{method}, {Path(self.backbone).name}, {self.layers} layers, {self.epochs} epochs"
        return f"{name}, {self.unlabelled} unlabelled" if self.unlabelled else name

    @property
    def plain(self) -> "Tuning":
        return replace(self, adapted=False, unlabelled=0)

    def seconds(self, costs: Costs, rows: int) -> float:
        model = find_model(self.backbone)
        depth = model.config.num_hidden_layers
        # A backward pass costs two forward ones, and the last layer has one token's work.
        step = 3.3 * (self.layers - 0.7)
        passes = 1.3 * depth + self.epochs * step
        if self.adapted:
            # Each step has half a batch of MLM and two validation batches. Scoring comes first.
            passes += self.epochs * (2 * step + 0.5 * (depth + 2)) + 1.6 * _SPACING * depth
        seconds = _START_SECONDS + costs.forward(model, passes, rows)
        if self.unlabelled:
            # A second corpus has its own half batch in each step, and its own scoring.
            seconds += costs.forward(model, self.epochs * 0.5 * (step + depth + 2), rows)
            seconds += costs.forward(model, 1.6 * _SPACING * depth, self.unlabelled)
        return seconds


def ladder(backbones: Sequence[str]) -> list[Tuning]:
    """From quick to slow. The first backbone is the small one."""
    small, large = backbones[0], backbones[-1]
    depth, deep = (find_model(name).config.num_hidden_layers for name in (small, large))
    rungs = [
        Tuning(small, min(2, depth), 5, 2e-4),
        Tuning(small, min(4, depth), 3, 1.5e-4),
        Tuning(small, min(5, depth), 5, 1e-4),
        Tuning(large, max(1, deep - 1), 8, 4e-5),
    ]
    return list(dict.fromkeys(rungs))


def adaptations(recipe: Tuning, rows: int, unlabelled: int) -> list[Tuning]:
    """From slow to quick: with all the unlabelled texts that its steps reach, fewer, and none."""
    counts = min(unlabelled, recipe.epochs * rows // 2), min(unlabelled, rows // 2), 0
    return [replace(recipe, adapted=True, unlabelled=count) for count in dict.fromkeys(counts)]


def held_out(pool: Pool, fold: int) -> np.ndarray:
    """A fold's rows or, since the rest can train, only its first texts."""
    rows = pool.held_out[fold]
    if len(rows) <= _MOST_HELD_OUT:
        return rows
    groups = pool.groups[rows]
    return rows[groups <= np.sort(groups)[_MOST_HELD_OUT]]


def run_folder(root: Path, recipe: Tuning, fold: int) -> Path:
    return root / recipe.name.replace(", ", "_").replace(" ", "-") / f"fold-{fold}"


def clear_runs(root: Path, program: str, only_with_unlabelled: bool = False) -> None:
    recipes = "*-unlabelled" if only_with_unlabelled else "*"
    for stamp in list(root.glob(f"{recipes}/fold-*/run.json")):
        if ownership.is_stamped(stamp, program):
            leftovers = former_fold_files(stamp)
            RunFolder(stamp.parent, program).clear()
            ownership.delete([*leftovers, stamp.parent / ".lock"], root.parent)


class OnTime(Callback):
    """Shortens the schedule if the run would not end in time, so that the rate still falls to 0."""

    def __init__(self, clock: Clock, afterwards: float) -> None:
        self.clock, self.afterwards = clock, afterwards

    def on_train_start(self, trainer: Trainer, *_: object) -> None:
        self.started, self.first = time.monotonic(), trainer.global_step
        self.planned = int(trainer.estimated_stepping_batches)

    def on_train_batch_start(self, trainer: Trainer, *_: object) -> None:
        check_time()
        done = trainer.global_step - self.first
        if done and done % 10 == 0:
            pace = (time.monotonic() - self.started) / done
            possible = math.floor(max(0, self.clock.left - self.afterwards) / pace)
            steps = min(self.planned, trainer.global_step + possible + 1)
            set_max_steps(trainer, steps)

    def on_validation_batch_start(self, *_: object, **__: object) -> None:
        check_time()


@dataclass
class Tuner:
    program: Program
    pool: Pool
    root: Path
    runtime: Runtime
    clock: Clock
    costs: Costs
    unlabelled: Sequence[Item]

    def scores(self, recipe: Tuning, fold: int) -> np.ndarray:
        """Train without the fold, or go on with that, and score its rows."""
        folder, rows = run_folder(self.root, recipe, fold), held_out(self.pool, fold)
        if not RunFolder(folder, self.program.name).result.exists():
            self._fit(recipe, folder, rows)
            # A Trainer and its module refer to each other, which keeps the weights and the
            # optimiser's moments in memory until the next full collection.
            gc.collect()
        tuned = tuned_of(TextNetwork.load(folder), self.runtime)
        return tuned_scores(tuned, [self.pool.items[row] for row in rows], self.pool.labels)

    def _fit(self, recipe: Tuning, folder: Path, rows: np.ndarray) -> None:
        model = find_model(recipe.backbone)
        afterwards = 2.5 * self.costs.forward(model, model.config.num_hidden_layers, len(rows))
        run = Run(self._configure(recipe, folder), corpus=self._corpus(recipe, rows))
        run.fit(OnTime(self.clock, _START_SECONDS + afterwards))

    def _corpus(self, recipe: Tuning, rows: np.ndarray) -> MaskCorpus:
        tokenizer = Tokenizer(find_model(recipe.backbone).vocabulary, _MAX_LENGTH - 8)
        held = set(rows.tolist())
        kept = (row for number, row in enumerate(self.pool.rows) if number not in held)
        training = [window for row in kept for window in _windows(row, tokenizer)]
        labels = sorted({row.label for row in training})
        scored = (self.pool.rows[n] for n in rows if self.pool.rows[n].label in labels)
        validation = [window for row in scored for window in _windows(row, tokenizer)]
        splits = {"train": training, "validation": validation, "test": validation}
        texts = {TASK_TEXT: [row.text for row in training]}
        if recipe.unlabelled:
            texts["unlabelled"] = [item.joined for item in self.unlabelled[: recipe.unlabelled]]
        return MaskCorpus(splits, _CORPUS, [], labels, texts)

    def _configure(self, recipe: Tuning, folder: Path) -> Configuration:
        model = {"backbone": recipe.backbone, "trained_layers": recipe.layers, "lr": recipe.lr}
        model |= {"max_length": _MAX_LENGTH, "patience": None, "regime": "fine-tuning"}
        if recipe.adapted:
            plt = {"class_path": "plt", "init_args": {"spacing": _SPACING}}
            markers = ["<<", ">>", "[[", "]]"] if self.pool.shape.markers else None
            model |= {"regime": "meta-tartan", "strategy": plt, "protect": markers}
        data = {"corpus": _CORPUS, "batch_size": _BATCH}
        data |= {"mlm_batch_size": _BATCH // 2, "meta_batch_size": _BATCH}
        # The last epoch is kept. Picking the best one would flatter the held-out score.
        trainer = {"max_epochs": recipe.epochs, "check_val_every_n_epoch": recipe.epochs}
        trainer_options = {**trainer, "logger": False, "accelerator": self.runtime.device.type}
        sections = {"model": model, "data": data, "trainer": trainer_options}
        return Configuration(
            self.program, "fit", {**sections, "output": str(folder), "run_test": False}
        )


def _windows(row: Labelled, tokenizer: Tokenizer) -> Iterator[Labelled]:
    """Each window of a long text is an example with the text's label."""
    text = row.item.joined
    starts = [0, *(window.offsets[0][0] for window in tokenizer.windows(text)[1:])]
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        if text[start:end].strip():
            yield Labelled(text[start:end], row.labels, row.origin)
