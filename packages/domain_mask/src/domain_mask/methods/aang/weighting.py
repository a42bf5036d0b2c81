"""AANG's factored weights: how they share out a step's texts and loss, and how they learn."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from domain_mask.methods.aang.objective import Auxiliary, Drawn
from domain_mask.methods.aang.space import AXES, Choice
from domain_mask.methods.draws import Step
from domain_mask.methods.objectives import Objective
from domain_mask.methods.weightings import Gradients, Weighting, fitted_head
from domain_mask.model import tartan
from domain_mask.model.batch import TextBatch
from rolemask_common.training.data import MicroBatches
from rolemask_common.training.gradients import clip

_UPDATE_STEPS = 3
_LARGEST_NORM = 10.0
_HEAD_TEXTS = 32
_HEAD_LR = 0.01


class FactoredWeighting(Weighting):
    """Each step trains `drawn` of the auxiliaries. With both rates at 0, the weights stay equal.

    An objective from outside the search space is trained at every step, with the end task's weight.
    """

    steers_batches = True
    sides: Tensor
    """The scores of the end task, and of the auxiliaries together."""
    own: Tensor
    """Each auxiliary's."""
    ingredients: Tensor
    """Those of each value on each axis."""
    side_cosines: Tensor
    own_cosines: Tensor
    """The sums since the last update."""
    uses: Tensor
    """[auxiliaries, ingredients]"""

    def __init__(
        self, auxiliaries: Sequence[Auxiliary], drawn: int, primary_lr: float, lr: float
    ) -> None:
        super().__init__()
        self.auxiliaries, self.drawn = tuple(auxiliaries), min(drawn, len(auxiliaries))
        self.primary_lr, self.lr, self.learns = primary_lr, lr, bool(primary_lr or lr)
        self._numbers = {one.name: number for number, one in enumerate(auxiliaries)}
        choices = [one.choice for one in auxiliaries]
        self.values = list(dict.fromkeys((a, getattr(c, a)) for a in AXES for c in choices))
        uses = [[getattr(c, axis) == value for axis, value in self.values] for c in choices]
        self.register_buffer("uses", torch.tensor(uses).float(), persistent=False)
        sizes = {"sides": 2, "own": len(choices), "ingredients": len(self.values)}
        for name, size in (sizes | {"side_cosines": 2, "own_cosines": len(choices)}).items():
            self.register_buffer(name, torch.zeros(size))

    def draw(
        self, step: Step, objectives: Sequence[Objective]
    ) -> dict[str, MicroBatches[TextBatch]]:
        numbers = step.random("aang").choice(len(self.auxiliaries), self.drawn, replace=False)
        drawn = [self.auxiliaries[number] for number in sorted(numbers)]
        scores = dict(zip(self.values, self.ingredients.tolist(), strict=True))
        sizes = share_out(drawn[0].budget, [one.choice for one in drawn], scores)
        others = super().draw(step, [one for one in objectives if one.name not in self._numbers])
        return others | {
            one.name: one.drawn(step, sizes[one.choice], scores["transform", one.choice.transform])
            for one in drawn
        }

    def most_in_a_step(self, objectives: Sequence[Objective]) -> int:
        return len(objectives) - len(self.auxiliaries) + self.drawn + 1

    def batches(self, step: Step) -> dict[str, MicroBatches[TextBatch]]:
        if not self.learns:
            return {}
        return {
            "fitting": step.batch(step.sample("train", _HEAD_TEXTS)),
            "validation": step.batch(step.sample("validation", len(step.labelled()))),
        }

    def weights(self, gradients: Gradients) -> Tensor:
        """p_prim for the end task, and p_aux · (b_k / B) · q_k for each auxiliary."""
        drawn = self._drawn(gradients)
        numbers = [self._numbers[name] for name in drawn]
        primary, auxiliary = self.sides.softmax(0)
        outputs = [self.values.index(("output", self._choice(name).output)) for name in drawn]
        scores = [self.own[n] + self.ingredients[o] for n, o in zip(numbers, outputs, strict=True)]
        budget = self.auxiliaries[0].budget
        found = {
            name: auxiliary * (batches.texts / budget) * share
            for (name, batches), share in zip(
                drawn.items(), torch.stack(scores).softmax(0), strict=True
            )
        }
        self._log(gradients)
        return torch.stack([found.get(name, primary) for name in gradients.names])

    def combine(self, gradients: Gradients, weights: Tensor) -> Tensor:
        for gradient in gradients.shared:
            clip(gradient, _LARGEST_NORM, gradients.scale)
        if self.learns:
            self._add_cosines(gradients)
            if (gradients.step + 1) % _UPDATE_STEPS == 0:
                self._update()
        return super().combine(gradients, weights)

    def _choice(self, name: str) -> Choice:
        return self.auxiliaries[self._numbers[name]].choice

    def _drawn(self, gradients: Gradients) -> dict[str, Drawn]:
        found = {name: gradients.batches[f"loss/{name}"] for name in gradients.names}
        return {name: batches for name, batches in found.items() if isinstance(batches, Drawn)}

    def _add_cosines(self, gradients: Gradients) -> None:
        network = gradients.network.eval()
        head = fitted_head(gradients, _HEAD_LR)
        validation = gradients.batches["validation"]
        reference, _ = gradients.of(validation, lambda batch: network.task_loss(batch, head))
        network.train()
        drawn = self._drawn(gradients)
        shared = dict(zip(gradients.names, gradients.shared, strict=True))
        together = torch.zeros_like(gradients.shared[0])
        for name, batches in drawn.items():
            together.add_(shared[name], alpha=batches.count)
        compared = [gradients.shared[0], together, *(shared[name] for name in drawn)]
        cosines = tartan.cosines(compared, reference[: gradients.shared_size])
        cosines = gradients.unless_overflowed(cosines).to(self.own)
        self.side_cosines += cosines[:2]
        for name, cosine in zip(drawn, cosines[2:], strict=True):
            self.own_cosines[self._numbers[name]] += cosine

    def _update(self) -> None:
        """Plain ascent. Each auxiliary's reward also goes to its four ingredients."""
        rewards = self.own_cosines / _UPDATE_STEPS
        self.sides += self.primary_lr * self.side_cosines / _UPDATE_STEPS
        self.own += self.lr * rewards
        self.ingredients += self.lr * (rewards[:, None] * self.uses).sum(0)
        self.side_cosines.zero_()
        self.own_cosines.zero_()

    def _log(self, gradients: Gradients) -> None:
        for axis in AXES:
            values = [value for own, value in self.values if own == axis]
            first = self.values.index((axis, values[0]))
            shares = self.ingredients[first : first + len(values)].softmax(0)
            for value, share in zip(values, shares, strict=True):
                gradients.logged[f"axis/{axis}/{value}"] = share


def share_out(
    budget: int,
    choices: Sequence[Choice],
    scores: dict[tuple[str, str], float],
    axes: Sequence[str] = ("attention", "data", "transform"),
) -> dict[Choice, int]:
    """Divide the texts among the values that were drawn, axis by axis, rounding up each time."""
    if not axes:
        return dict.fromkeys(choices, budget)
    values = list(dict.fromkeys(getattr(choice, axes[0]) for choice in choices))
    shares = torch.tensor([scores[axes[0], v] for v in values], dtype=torch.float64).softmax(0)
    sizes: dict[Choice, int] = {}
    for value, share in zip(values, shares.tolist(), strict=True):
        # A third of 9 must not become 4 by a rounding error.
        part = max(1, math.ceil(budget * share - 1e-9))
        having = [choice for choice in choices if getattr(choice, axes[0]) == value]
        sizes |= share_out(part, having, scores, axes[1:])
    return sizes
