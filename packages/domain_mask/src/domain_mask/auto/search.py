"""The candidates from quick to slow, as many as the time allows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domain_mask.auto import finetuning
from domain_mask.auto.candidates import Candidate, self_trained
from domain_mask.auto.clock import Clock, Costs
from domain_mask.auto.fetching import fetch
from domain_mask.auto.finetuning import MOST_FOLDS, Tuner, Tuning
from domain_mask.auto.finished import TFIDF, Finished
from domain_mask.auto.models import FrozenEncoder
from domain_mask.corpus.items import Item
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.linear.heads import cross_validate
from domain_mask.linear.self_training import self_train
from domain_mask.linear.tfidf import Tfidf
from domain_mask.linear.tfidf_fitting import MOST_TERMS, as_matrix, fit_tfidf
from rolemask_common.basics.errors import UserError, is_out_of_memory, note
from rolemask_common.basics.progress import human_time
from rolemask_common.modeling.deadline import OutOfTime, within
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.training.program import Program

SELF_TRAINING = "self-training"

_MOST_WEIGHTS = 10_000_000
_LEAST_ROWS_A_CLASS = 20
_SHARE_FOR_TUNING = 0.9
_CLEAR_LOSS = 3
_MOST_UNLABELLED, _LEAST_UNLABELLED = 20_000, 200


class Attempt(NamedTuple):
    """`later` is what the candidate will add to scoring the test split."""

    name: str
    model: str | None
    seconds: float
    later: float
    run: Callable[[], Candidate]


@dataclass
class Search:
    """Of the test split it knows only the number of rows, to keep time for them."""

    program: Program
    finished: Finished
    unlabelled: list[Item]
    encoders: list[FrozenEncoder]
    backbones: list[str]
    clock: Clock
    test_rows: int
    after_each: Callable[[], object]

    def __post_init__(self) -> None:
        finished = self.finished
        self.pool, self.metric, self.done = finished.pool, finished.metric, finished.done
        self.folder, self.runtime = finished.folder, finished.runtime
        self.costs = Costs.measure(self.pool.items, self.pool.shape, self.runtime)
        self.left_out: dict[str, str] = {}
        """Why each candidate that did not run was left out."""
        self._examples = self.pool.items + self.pool.names
        self._titles = self._name_encoders()

    def plan(self) -> list[str]:
        """What is likely to run, if the estimates hold."""
        lines = [f"{name}: finished already" for name in self.done]
        lines += [] if TFIDF in self.done else [TFIDF]
        left = self.clock.left - self._owed()

        def suppose(step: Attempt) -> bool:
            nonlocal left
            fits = step.seconds + step.later <= left
            left -= step.seconds + step.later if fits else 0
            lines.append(
                f"{step.name}: about {human_time(step.seconds)}{', too long' * (not fits)}"
            )
            return fits

        self._schedule(suppose, lambda: left)
        return lines + [f"{name}: left out, since {why}" for name, why in self.left_out.items()]

    def run(self) -> None:
        self.clock.reserved += self._owed()
        # There must be a model, so this one may overrun.
        if TFIDF not in self.done:
            self._record(self._try_tfidf)
        self._schedule(self._attempt, lambda: self.clock.left)

    def _schedule(self, attempt: Callable[[Attempt], bool], left: Callable[[], float]) -> None:
        """What follows TF-IDF. `attempt` says whether a step was done, and `left` the seconds."""
        self.left_out.clear()
        put_off = []
        for encoder in self._untried():
            if encoder.is_for_sentences and self._wording_beats_meaning():
                put_off.append(encoder)
            else:
                attempt(self._encoder_step(encoder))
        if self.unlabelled and (step := self._self_training_step(left())):
            attempt(step)
        folds = self._folds_done()
        while (choice := self._next_tuning(folds, left())) and attempt(self._tuning_step(*choice)):
            folds[choice[0]] = choice[1] + 1
        for encoder in put_off:
            note(f"{self._titles[encoder]} goes last, since a model of its kind lost to TF-IDF")
            attempt(self._encoder_step(encoder))

    def _attempt(self, step: Attempt) -> bool:
        if step.seconds + step.later > self.clock.left:
            self.left_out[step.name] = f"it needs about {human_time(step.seconds + step.later)}"
            return False
        note(f"Trying {step.name}")
        self.clock.reserved += step.later
        try:
            self._record(partial(self._within_time, step))
            return True
        except (OutOfTime, TimeoutError):
            self.left_out[step.name] = "the time ran out"
        except UserError as error:
            self.left_out[step.name] = f"it failed: {error}"
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            remedy = "fewer unlabelled texts" if step.name == SELF_TRAINING else "a smaller model"
            self.left_out[step.name] = f"the memory ran out. It would need less with {remedy}"
        note(f"{step.name} is left out, since {self.left_out[step.name]}")
        self.clock.reserved -= step.later
        return False

    def _within_time(self, step: Attempt) -> Candidate:
        if step.model:
            fetch("weights", step.model, self.clock.left)
        with within(self.clock.left):
            return step.run()

    def _record(self, run: Callable[[], Candidate]) -> None:
        started, candidate = time.monotonic(), run()
        candidate.seconds += time.monotonic() - started
        self.finished.add(candidate)
        self.after_each()
        alone = self.finished.combination(candidate.name)
        mark, rows = self.finished.mark(alone), len(alone.rows)
        note(f"{candidate.name}: {self.metric} {mark:.1f} on {rows:,} held-out rows")

    def _wording_beats_meaning(self) -> bool:
        """Sentence encoders know a text's topic. If that is little help, so is a larger one."""
        names = [self._titles[one] for one in self.encoders if one.is_for_sentences]
        marks = [self.finished.mark_alone(name) for name in names if name in self.done]
        if not marks or TFIDF not in self.done:
            return False
        return max(marks) < self.finished.mark_alone(TFIDF) - _CLEAR_LOSS

    def _owed(self) -> float:
        """The time that the finished candidates will take on the test split."""
        return self.test_rows * sum(one.about["seconds_a_row"] for one in self.done.values())

    def _try_tfidf(self) -> Candidate:
        most = min(MOST_TERMS, _MOST_WEIGHTS // (2 * len(self.pool.labels)))
        tfidf = fit_tfidf(self.pool.items, self.pool.shape, most)
        head = cross_validate(as_matrix(tfidf, self._examples), self.pool, self.metric)
        # Another processor would choose other terms among those that are equally common.
        about = {"kind": "tfidf", "terms": tfidf.terms, "seconds_a_row": 0}
        return Candidate(TFIDF, about, head._asdict() | tfidf.arrays)

    def _name_encoders(self) -> dict[FrozenEncoder, str]:
        """Each goes by its last name, unless another model has taken that."""
        revisions = {name: one.about.get("revision") for name, one in self.done.items()}
        titles = {}
        for encoder in self.encoders:
            model, layer = encoder.model, f"layer {encoder.layers}"
            title = f"frozen {Path(model.name).name}, {layer}"
            if revisions.setdefault(title, model.revision) != model.revision:
                name = "/".join(Path(model.name).parts[-2:])
                title = f"frozen {name} at {model.revision[:7]}, {layer}"
            titles[encoder] = title
        return titles

    def _untried(self) -> list[FrozenEncoder]:
        return [one for one in self.encoders if self._titles[one] not in self.done]

    def _encoder_step(self, encoder: FrozenEncoder) -> Attempt:
        a_row = self.costs.forward(encoder.model, encoder.layers, 1)
        embedder = encoder.embedder(self.pool.shape, self.runtime, cache=True)
        seconds = 5 + self._encoding(embedder, list(set(self._examples))).sum()
        run = partial(self._try_encoder, encoder, a_row)
        return Attempt(
            self._titles[encoder], encoder.model.name, seconds, a_row * self.test_rows, run
        )

    def _try_encoder(self, encoder: FrozenEncoder, a_row: float) -> Candidate:
        embedder = encoder.embedder(self.pool.shape, self.runtime, cache=True)
        head = cross_validate(embedder(self._examples), self.pool, self.metric)
        self.costs = self.costs.after(embedder)
        about = embedder.about | {"seconds_a_row": a_row}
        return Candidate(self._titles[encoder], about, head._asdict())

    def _encoding(
        self, features: Tfidf | TorchEmbedder | None, items: Sequence[Item]
    ) -> np.ndarray:
        """Each item's seconds, which are 0 if the cache has its states."""
        if not isinstance(features, TorchEmbedder):
            return np.zeros(len(items))
        a_row = self.costs.forward(features.model, features.layers, 1)
        return a_row * features.uncached(items) / self.costs.characters_a_row

    def _self_training_step(self, left: float) -> Attempt | None:
        """For the best linear candidate. Half of the time is left to any fine-tuning."""
        if self.pool.multi_label:
            self.left_out[SELF_TRAINING] = "it takes one label a text"
            return None
        best = self.finished.best_linear() or TFIDF
        # The plan is made before there is any.
        features = self.finished.features(best) if best in self.done else None
        texts = self.unlabelled[:_MOST_UNLABELLED]
        rows = len(self._examples) + np.arange(1, len(texts) + 1)
        seconds = self.costs.self_training(rows, len(self.pool.labels))
        seconds += self._encoding(features, texts).cumsum()
        share = 0.8 if self._why_no_tuning() else 0.5
        count = int((seconds < share * left).sum())
        earlier = self.done.get(self_trained(best))
        if earlier and earlier.unlabelled >= count:
            return None
        if count < (least := min(len(texts), _LEAST_UNLABELLED)):
            self.left_out[SELF_TRAINING] = (
                f"it needs about {human_time(seconds[least - 1] / share)}"
            )
            return None
        model = features.model.name if isinstance(features, TorchEmbedder) else None
        run = partial(self._try_self_training, best, texts[:count])
        return Attempt(SELF_TRAINING, model, seconds[count - 1], 0, run)

    def _try_self_training(self, name: str, texts: list[Item]) -> Candidate:
        features = self.finished.features(name)
        read = partial(as_matrix, features) if isinstance(features, Tfidf) else features
        head = self_train(read(self._examples), read(texts), self.pool, self.metric)
        about = {"kind": "self-trained", "of": name, "unlabelled": len(texts), "seconds_a_row": 0}
        return Candidate(self_trained(name), about, head._asdict())

    def _folds_done(self) -> dict[Tuning, int]:
        tuned = (one.about for one in self.done.values() if one.is_tuned)
        return {Tuning(**about["recipe"]): about["folds"] for about in tuned}

    def _next_tuning(self, folds: dict[Tuning, int], left: float) -> tuple[Tuning, int] | None:
        """The slowest recipe that fits; then the same with adaptation; then their other folds."""
        if why := self._why_no_tuning():
            self.left_out["fine-tuning"] = why
            return None
        ladder = finetuning.ladder(self.backbones)
        reached = max((ladder.index(recipe) for recipe in ladder if recipe in folds), default=-1)
        options = [(recipe, 0) for recipe in reversed(ladder[reached + 1 :])]
        if reached >= 0:
            adapted = self._adaptations(ladder[reached])
            # Once one of them has a fold, the others are not tried, unless they have more texts.
            begun = next((n for n, recipe in enumerate(adapted) if recipe in folds), len(adapted))
            kin = [ladder[reached], *adapted[: begun + 1]]
            most = min(MOST_FOLDS, len(self.pool.held_out))
            options += [(r, n) for n in range(most) for r in kin if folds.get(r, 0) == n]
        # A run that was cut short goes on first.
        options.sort(key=lambda option: not self._is_started(*option))
        for option in options:
            step = self._tuning_step(*option)
            if step.seconds + step.later < _SHARE_FOR_TUNING * left:
                return option
        if not any(recipe.adapted for recipe in folds):
            wanted = self._adaptations(ladder[reached])[-1] if folds else ladder[0]
            needed = human_time(self._tuning_step(wanted, 0).seconds / _SHARE_FOR_TUNING)
            self.left_out[wanted.name] = f"it needs about {needed}"
        return None

    def _adaptations(self, recipe: Tuning) -> list[Tuning]:
        return finetuning.adaptations(recipe, len(self.pool.rows), len(self.unlabelled))

    def _is_started(self, recipe: Tuning, fold: int) -> bool:
        folder = finetuning.run_folder(self.folder / "runs", recipe, fold)
        return (folder / "last.ckpt").exists() or (folder / "result.json").exists()

    def _why_no_tuning(self) -> str | None:
        if not self.backbones:
            return "there is no backbone for it"
        tuned = {Path(recipe.backbone).name: recipe.backbone for recipe in self._folds_done()}
        if other := [b for b in self.backbones if tuned.get(Path(b).name, b) != b]:
            return f"this folder has one of the same last name as {other[0]}. Use --overwrite"
        if self.pool.multi_label:
            return "it takes one label a text"
        if len(self.pool.rows) < _LEAST_ROWS_A_CLASS * len(self.pool.labels):
            return f"it needs {_LEAST_ROWS_A_CLASS} rows a class on average"
        return None

    def _tuning_step(self, recipe: Tuning, fold: int) -> Attempt:
        model = resolve(recipe.backbone)
        a_row = self.costs.forward(model, model.config.num_hidden_layers, 1)
        rows = len(self.pool.rows) - len(finetuning.held_out(self.pool, fold))
        run = partial(self._try_tuning, recipe, fold, a_row)
        name = f"{recipe.name}, fold {fold + 1}"
        seconds = recipe.seconds(self.costs, rows)
        return Attempt(name, recipe.backbone, seconds, a_row * self.test_rows, run)

    def _try_tuning(self, recipe: Tuning, fold: int, a_row: float) -> Candidate:
        root, earlier = self.folder / "runs", self.done.get(recipe.name)
        tuner = Tuner(
            self.program, self.pool, root, self.runtime, self.clock, self.costs, self.unlabelled
        )
        scores = earlier.scores.copy() if earlier else np.full(self.pool.gold.shape, np.nan)
        scores[finetuning.held_out(self.pool, fold)] = tuner.scores(recipe, fold)
        about = {"kind": "tuned", "recipe": asdict(recipe), "folds": fold + 1}
        about["seconds_a_row"] = a_row * (fold + 1)
        return Candidate(recipe.name, about, {"scores": scores}, earlier.seconds if earlier else 0)
