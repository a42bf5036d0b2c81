"""The candidates from quick to slow, with the best blend so far saved after each."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from domain_mask.auto import finetuning
from domain_mask.auto.blend import Blend, LinearMember, TunedMember
from domain_mask.auto.blend_files import StoredNetwork, save_blend
from domain_mask.auto.candidates import Candidate, load_candidates
from domain_mask.auto.clock import Clock, Costs, OutOfTime
from domain_mask.auto.combining import Combination
from domain_mask.auto.fetching import fetch
from domain_mask.auto.finetuning import MOST_FOLDS, Tuner, Tuning
from domain_mask.auto.models import FrozenEncoder
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.linear.heads import cross_validate
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import Metric, score
from domain_mask.linear.tfidf import Tfidf
from domain_mask.linear.tfidf_fitting import MOST_TERMS, as_matrix, fit_tfidf
from rolemask_common.errors import UserError, note
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import resolve
from rolemask_common.program import Program
from rolemask_common.progress import human_time

TFIDF = "TF-IDF"

_MOST_WEIGHTS = 10_000_000
_LEAST_ROWS_A_CLASS = 20
_SHARE_FOR_TUNING = 0.9
_CLEAR_LOSS = 3


class Attempt(NamedTuple):
    """`later` is what the candidate will add to scoring the test split."""

    name: str
    model: str
    seconds: float
    later: float
    run: Callable[[], Candidate]


@dataclass
class Search:
    """Of the test split it knows only the number of rows, to keep time for them."""

    program: Program
    pool: Pool
    metric: Metric
    folder: Path
    encoders: list[FrozenEncoder]
    backbones: list[str]
    runtime: Runtime
    clock: Clock
    test_rows: int

    def __post_init__(self) -> None:
        self.done = load_candidates(self.folder / "candidates")
        self.costs = Costs.measure(self.pool.items, self.pool.shape, self.runtime)
        self.left_out: dict[str, str] = {}
        """Why each candidate that did not run was left out."""
        self._combined: dict[tuple[str, ...], Combination] = {}
        self._features: dict[str, Tfidf | TorchEmbedder] = {}
        self._titles = self._name_encoders()

    def plan(self) -> Iterator[str]:
        """What is likely to run, if the estimates hold."""
        left, folds = self.clock.left - self._owed(), self._folds_done()
        yield from (f"{name}: finished already" for name in self.done)
        if TFIDF not in self.done:
            yield TFIDF
        for step in map(self._encoder_step, self._untried()):
            fits = step.seconds + step.later < left
            left -= step.seconds + step.later if fits else 0
            yield f"{step.name}: about {human_time(step.seconds)}{'' if fits else ', too long'}"
        while choice := self._next_tuning(folds, left):
            step = self._tuning_step(*choice)
            left -= step.seconds + step.later
            folds[choice[0]] = choice[1] + 1
            yield f"{step.name}: about {human_time(step.seconds)}"
        yield from (f"{name}: left out, since {why}" for name, why in self.left_out.items())

    def run(self) -> None:
        self.left_out.clear()
        self.clock.reserved += self._owed()
        # There must be a model, so this one may overrun.
        if TFIDF not in self.done:
            self._record(self._try_tfidf)
        put_off = []
        for encoder in self._untried():
            if encoder.is_for_sentences and self._wording_beats_meaning():
                note(f"{self._titles[encoder]} goes last, since a model of its kind lost to TF-IDF")
                put_off.append(encoder)
            else:
                self._attempt(self._encoder_step(encoder))
        while choice := self._next_tuning(self._folds_done(), self.clock.left):
            if not self._attempt(self._tuning_step(*choice)):
                break
        for encoder in put_off:
            self._attempt(self._encoder_step(encoder))

    def combination(self, *names: str) -> Combination:
        """Of these finished candidates, or of all. With many classes, each takes seconds."""
        names = names or tuple(self.done)
        if names not in self._combined:
            candidates = [self.done[name] for name in names]
            self._combined[names] = Combination.of(candidates, self.pool, self.metric)
        return self._combined[names]

    def save(self) -> Blend:
        pool, found = self.pool, self.combination()
        blend = Blend(pool.labels, pool.shape, found.decision, found.bias, [], [])
        for name, weight in found.weights.items():
            candidate = self.done[name]
            if candidate.is_tuned:
                recipe, folds = Tuning(**candidate.about["recipe"]), candidate.about["folds"]
                runs = (
                    finetuning.run_folder(self.folder / "runs", recipe, n) for n in range(folds)
                )
                stored = (StoredNetwork(run / "model", name, self.runtime) for run in runs)
                blend.tuned += [TunedMember(network, weight / folds) for network in stored]
            else:
                if name not in self._features:
                    self._features[name] = self._features_of(candidate)
                features = self._features[name]
                blend.linear.append(LinearMember(features, weight * candidate.arrays["weights"]))
                blend.bias = blend.bias + weight * candidate.arrays["bias"]
        members = {name: self._mark(name) for name in found.weights if self.done[name].is_tuned}
        held_out = {"metric": self.metric, "blend": self._mark(), "members": members}
        save_blend(blend, self.folder / "model", held_out)
        return blend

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
        note(f"{step.name} is left out, since {self.left_out[step.name]}")
        self.clock.reserved -= step.later
        return False

    def _within_time(self, step: Attempt) -> Candidate:
        fetch("weights", step.model, self.clock.left)
        with self.clock.limit():
            return step.run()

    def _record(self, run: Callable[[], Candidate]) -> None:
        started, candidate = time.monotonic(), run()
        candidate.seconds += time.monotonic() - started
        candidate.save(self.folder / "candidates")
        self.done[candidate.name] = candidate
        self._combined = {n: c for n, c in self._combined.items() if candidate.name not in n}
        self.save()
        mark, rows = self._mark(candidate.name), len(candidate.rows)
        note(f"{candidate.name}: {self.metric} {mark:.1f} on {rows:,} held-out rows")

    def _mark(self, *names: str) -> float:
        found = self.combination(*names)
        return score(self.pool.gold[found.rows], found.chosen, self.metric)

    def _wording_beats_meaning(self) -> bool:
        """Sentence encoders know a text's topic. If that is little help, so is a larger one."""
        names = [self._titles[one] for one in self.encoders if one.is_for_sentences]
        marks = [self._mark(name) for name in names if name in self.done]
        return bool(marks) and max(marks) < self._mark(TFIDF) - _CLEAR_LOSS

    def _owed(self) -> float:
        """The time that the finished candidates will take on the test split."""
        return self.test_rows * sum(one.about["seconds_a_row"] for one in self.done.values())

    def _try_tfidf(self) -> Candidate:
        most = min(MOST_TERMS, _MOST_WEIGHTS // (2 * len(self.pool.labels)))
        tfidf = fit_tfidf(self.pool.items, self.pool.shape, most)
        head = cross_validate(as_matrix(tfidf, self.pool.items), self.pool, self.metric)
        # Another processor would choose other terms among those that are equally common.
        about = {"kind": "tfidf", "terms": tfidf.terms, "seconds_a_row": 0}
        return Candidate(TFIDF, about, head._asdict() | tfidf.arrays)

    def _features_of(self, candidate: Candidate) -> Tfidf | TorchEmbedder:
        if candidate.name == TFIDF:
            return Tfidf.stored(self.pool.shape, candidate.about["terms"], candidate.arrays)
        return TorchEmbedder.described(candidate.about, self.pool.shape, self.runtime)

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
        seconds, run = (
            5 + a_row * len(set(self.pool.items)),
            partial(self._try_encoder, encoder, a_row),
        )
        return Attempt(
            self._titles[encoder], encoder.model.name, seconds, a_row * self.test_rows, run
        )

    def _try_encoder(self, encoder: FrozenEncoder, a_row: float) -> Candidate:
        embedder = encoder.embedder(self.pool.shape, self.runtime, cache=True)
        head = cross_validate(embedder(self.pool.items), self.pool, self.metric)
        self.costs = self.costs.after(embedder)
        about = embedder.about | {"seconds_a_row": a_row}
        return Candidate(self._titles[encoder], about, head._asdict())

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
            pair = (ladder[reached], finetuning.with_adaptation(ladder[reached]))
            most = min(MOST_FOLDS, len(self.pool.held_out))
            options += [(r, n) for n in range(most) for r in pair if folds.get(r, 0) == n]
        # A run that was cut short goes on first.
        options.sort(key=lambda option: not self._is_started(*option))
        for option in options:
            step = self._tuning_step(*option)
            if step.seconds + step.later < _SHARE_FOR_TUNING * left:
                return option
        if not any(recipe.adapted for recipe in folds):
            wanted = finetuning.with_adaptation(ladder[reached]) if folds else ladder[0]
            needed = human_time(self._tuning_step(wanted, 0).seconds / _SHARE_FOR_TUNING)
            self.left_out[wanted.name] = f"it needs about {needed}"
        return None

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
        tuner = Tuner(self.program, self.pool, root, self.runtime, self.clock, self.costs)
        scores = earlier.scores.copy() if earlier else np.full(self.pool.gold.shape, np.nan)
        scores[finetuning.held_out(self.pool, fold)] = tuner.scores(recipe, fold)
        about = {"kind": "tuned", "recipe": asdict(recipe), "folds": fold + 1}
        about["seconds_a_row"] = a_row * (fold + 1)
        return Candidate(recipe.name, about, {"scores": scores}, earlier.seconds if earlier else 0)
