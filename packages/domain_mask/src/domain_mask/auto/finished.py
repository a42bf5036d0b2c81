"""The finished candidates, and the smallest blend of them that is as good as all together."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from domain_mask.auto import finetuning
from domain_mask.auto.blend import Blend, Judgement, LinearMember, TunedMember
from domain_mask.auto.blend_files import StoredNetwork, save_blend
from domain_mask.auto.candidates import Candidate, load_candidates
from domain_mask.auto.combining import Combination, Gain
from domain_mask.auto.row_record import RowRecord
from domain_mask.linear.answering import least_confidence
from domain_mask.linear.embedding_in_torch import TorchEmbedder
from domain_mask.linear.familiarity import Familiarity
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import FEW_ROWS, Metric, score
from domain_mask.linear.tfidf import Tfidf
from rolemask_common.modeling.hardware import Runtime

TFIDF = "TF-IDF"

_LEAST_SHARE_SAVED, _LEAST_SAVED = 0.03, 0.01
_LINEAR = ("tfidf", "encoder")


def earns_its_cost(gain: Gain) -> bool:
    """A network stays if it surely lowers the log loss: by a good part, or with a clear score.

    On a few hundred rows two real points can be within the noise, and a clear one can be luck.
    The loss tells them apart.
    """
    is_real = gain.loss_saved > max(gain.loss_error, _LEAST_SAVED)
    return is_real and (gain.helps or gain.loss_saved > _LEAST_SHARE_SAVED * gain.loss)


@dataclass
class Selection:
    """`dropped` has what each network would have added, and `harmful` what self-training did."""

    blend: Combination
    dropped: dict[str, Gain] = field(default_factory=dict)
    harmful: dict[str, Gain] = field(default_factory=dict)


@dataclass
class Saved:
    """`held_out` is what it makes of the held-out rows of the choice's blend."""

    choice: Selection
    blend: Blend
    held_out: Judgement


@dataclass
class Finished:
    pool: Pool
    metric: Metric
    folder: Path
    runtime: Runtime
    answer_at: float | None = None

    def __post_init__(self) -> None:
        self.done = load_candidates(self.folder / "candidates")
        self._combined: dict[tuple[str, ...], Combination] = {}
        self._features: dict[str, Tfidf | TorchEmbedder] = {}

    def add(self, candidate: Candidate) -> None:
        last = max((one.position for one in self.done.values()), default=0)
        earlier = self.done.get(candidate.name)
        candidate.position = earlier.position if earlier else last + 1
        candidate.save(self.folder / "candidates")
        self.done[candidate.name] = candidate
        self._combined = {n: c for n, c in self._combined.items() if candidate.name not in n}

    def combination(self, *names: str) -> Combination:
        """With many classes, each takes seconds."""
        if names not in self._combined:
            candidates = [self.done[name] for name in names]
            self._combined[names] = Combination.of(candidates, self.pool, self.metric)
        return self._combined[names]

    def mark(self, combination: Combination) -> float:
        return score(self.pool.gold[combination.rows], combination.chosen, self.metric)

    def mark_alone(self, name: str) -> float:
        return self.mark(self.combination(name))

    def loss_alone(self, name: str) -> float:
        return float(self.combination(name).losses(self.pool.gold).mean())

    def best_linear(self) -> str | None:
        """Of those that learned from the labels alone."""
        names = (name for name, one in self.done.items() if one.about["kind"] in _LINEAR)
        return min(names, key=self.loss_alone, default=None)

    def gain(self, one: Combination, other: Combination) -> Gain:
        return Gain.of(one, other, self.pool, self.metric)

    def choose(self) -> Selection:
        """From the slowest network to the quickest, leave out each that the rest can do without."""
        harmful = {}
        for one in (one for one in self.done.values() if one.is_self_trained):
            if (gain := self.gain(*map(self.combination, (one.name, one.source)))).hurts:
                harmful[one.name] = gain
        left = [one for one in self.done.values() if one.name not in harmful]
        whole = self.combination(*(one.name for one in left))
        choice = Selection(whole, harmful=harmful)
        networks = [one for one in left if one.about["kind"] in ("encoder", "tuned")]
        trusted = self._trusted_encoder()
        networks = [one for one in networks if one.name != trusted]
        for network in sorted(networks, key=lambda one: -one.about["seconds_a_row"]):
            rest = [one for one in left if one.source != network.name]
            if network.name in self.sources(choice.blend):
                smaller = self.combination(*(one.name for one in rest))
                if earns_its_cost(gain := self.gain(whole, smaller)):
                    continue
                choice.blend, choice.dropped[network.name] = smaller, gain
            left = rest
        return choice

    def _trusted_encoder(self) -> str | None:
        """A few rows cannot show what an encoder adds, which is most where labels are few.

        So the best one, or the quickest of the best, stays unless it clearly loses to TF-IDF.
        """
        encoders = [one for one in self.done.values() if one.about["kind"] == "encoder"]
        if len(self.pool.scored) >= FEW_ROWS or not encoders or TFIDF not in self.done:
            return None
        quickest_first = sorted(encoders, key=lambda one: one.about["seconds_a_row"])
        best = max((one.name for one in quickest_first), key=self.mark_alone)
        return None if self.gain(self.combination(best), self.combination(TFIDF)).hurts else best

    def sources(self, blend: Combination) -> list[str]:
        """The candidates that have to run for it."""
        return list(dict.fromkeys(self.done[name].source for name in blend.weights))

    def features(self, name: str) -> Tfidf | TorchEmbedder:
        if name not in self._features:
            candidate, shape = self.done[name], self.pool.shape
            self._features[name] = (
                Tfidf.stored(shape, candidate.about["terms"], candidate.arrays)
                if name == TFIDF
                else TorchEmbedder.described(candidate.about, shape, self.runtime, cache=True)
            )
        return self._features[name]

    def save(self) -> Saved:
        pool, choice = self.pool, self.choose()
        found = choice.blend
        linear, bias = self._linear_members(found)
        # The best encoder knows best what a text is about. TF-IDF knows only its wording.
        judge = max(linear, key=lambda name: (name != TFIDF, -self.loss_alone(name)))
        judged = Judgement.of(found.probabilities, found.decision)
        held = pool, found.rows, judged.confidence, judged.chosen
        familiarity, unfamiliar = Familiarity.fit(
            list(linear).index(judge), self.features(judge), *held
        )
        tuned = [name for name in found.weights if self.done[name].is_tuned]
        folds = [fold for name in tuned for fold in self._folds(name, found.weights[name])]
        members = list(linear.values())
        blend = Blend(pool.labels, pool.shape, found.decision, bias, members, folds, familiarity)
        judged = judged._replace(unfamiliar=unfamiliar)
        if self.answer_at:
            blend.decision = replace(found.decision, least_confidence=0)
            asked = ~np.asarray(blend.reviewed(judged).review)
            right = (judged.chosen == pool.gold[found.rows]).all(1)
            least = least_confidence(judged.confidence[asked], right[asked], self.answer_at)
            blend.decision.least_confidence = least
        marks = {name: self.mark_alone(name) for name in tuned}
        held_out = {"metric": self.metric, "blend": self.mark(found), "members": marks}
        save_blend(blend, self.folder / "model", held_out)
        RowRecord.of(bias, pool, found.rows, found.logits).save(self.folder)
        return Saved(choice, blend, blend.reviewed(judged))

    def _linear_members(self, found: Combination) -> tuple[dict[str, LinearMember], np.ndarray]:
        """Heads on the same features become one. Familiarity needs a member, even of weight 0."""
        shares = {name: own for name, own in found.weights.items() if not self.done[name].is_tuned}
        members: dict[str, LinearMember] = {}
        bias = found.bias
        for name, share in (shares or {TFIDF: 0.0}).items():
            source, arrays = self.done[name].source, self.done[name].arrays
            earlier = members[source].weights if source in members else 0
            weights = earlier + share * arrays["weights"]
            members[source] = LinearMember(self.features(source), weights)
            bias = bias + share * arrays["bias"]
        return members, bias

    def _folds(self, name: str, weight: float) -> list[TunedMember]:
        about = self.done[name].about
        recipe, folds = finetuning.Tuning(**about["recipe"]), about["folds"]
        runs = (finetuning.run_folder(self.folder / "runs", recipe, n) for n in range(folds))
        stored = (StoredNetwork(run / "model", name, self.runtime) for run in runs)
        return [TunedMember(network, weight / folds) for network in stored]
