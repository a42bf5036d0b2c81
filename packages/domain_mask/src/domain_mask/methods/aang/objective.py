"""One objective of AANG's search space: its texts, its attention and its loss."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from domain_mask.methods.aang.space import Choice
from domain_mask.methods.draws import Step
from domain_mask.methods.objectives import Objective
from domain_mask.model.batch import MaskedText, TextBatch
from domain_mask.model.network import TextNetwork
from domain_mask.model.tartan import Head
from rolemask_common.training.data import MicroBatches

_BERT_ODDS = {"mask": 8.0, "replace": 1.0, "keep": 1.0}
_TEMPERATURE = 0.5
_SEEN = 0.6
"""Under random attention, the chance that one position sees another."""


@dataclass
class Drawn(MicroBatches[TextBatch]):
    """`count` is the number of targets, and `texts` the objective's part of the budget."""

    texts: int = 0


class Heads:
    """Gives objectives their heads: one for each output if they are `shared`, else one each."""

    def __init__(self, shared: bool) -> None:
        self.shared = shared
        self._label: Head | None = None

    def make(self, output: str, network: TextNetwork) -> nn.Module | None:
        """None stands for the pretrained vocabulary head itself."""
        if output == "token":
            return None if self.shared else copy.deepcopy(network.encoder.vocabulary_head)
        if self._label is None or not self.shared:
            sizes = network.width, len(network.labels)
            self._label = Head(*sizes, network.design["dropout"], activation=nn.ReLU())
        return self._label


class Auxiliary(Objective):
    """With `mixed`, a transform is one of three treatments that the chosen tokens get."""

    def __init__(self, choice: Choice, budget: int, mixed: bool, heads: Heads) -> None:
        super().__init__()
        self.choice, self.budget, self.mixed, self._heads = choice, budget, mixed, heads

    @property
    def name(self) -> str:
        return ", ".join(self.choice)

    def build(self, network: TextNetwork) -> None:
        self.head = self._heads.make(self.choice.output, network)

    def heads(self, network: TextNetwork) -> Iterable[nn.Parameter]:
        return network.parts().vocabulary_head if self.head is None else self.parameters()

    def batch(self, step: Step) -> MicroBatches[TextBatch]:
        return self.drawn(step, self.budget, 0.0)

    def drawn(self, step: Step, count: int, transform_weight: float) -> Drawn:
        """`count` texts, drawn with replacement and corrupted alike for the whole group."""
        choice, corpus = self.choice, step.corpus(self.choice.data)
        random, shares = step.random("aang", *choice.group), self._shares(transform_weight)
        texts = []
        for index in random.integers(len(corpus), size=count).tolist():
            text = corpus.text(index, step.epoch)
            original = text.tokens.ids
            ids, chosen, treatments = step.corrupt.in_shares(
                original, text.probabilities, text.units, random, shares["mask"], shares["replace"]
            )
            if choice.output == "label":
                texts.append(MaskedText(ids, [0], [step.examples()[index].label]))
                continue
            pairs = zip(chosen, treatments, strict=True)
            targets = [i for i, treatment in pairs if choice.transform in ("bert", treatment)]
            texts.append(MaskedText(ids, targets, [original[i] for i in targets]))
        batches = step.masked_batch(texts)
        sees = _sees(choice.attention, max(map(len, texts)), random)
        for part in batches.parts:
            length = part.ids.shape[1]
            part.sees = None if sees is None else sees[:length, :length].contiguous()
        return Drawn(batches.parts, batches.count, batches.tokens, texts=count)

    def _shares(self, transform_weight: float) -> dict[str, float]:
        own, odds = self.choice.transform, dict(_BERT_ODDS)
        if own != "bert" and self.mixed:
            odds[own] *= math.exp(min(transform_weight / _TEMPERATURE, 50))
        elif own != "bert":
            odds = {treatment: float(treatment == own) for treatment in odds}
        return {treatment: value / sum(odds.values()) for treatment, value in odds.items()}

    def loss(self, network: TextNetwork, batch: TextBatch) -> Tensor:
        if self.head is None:
            return network.mlm_loss(batch)
        weights = network.class_weights if self.choice.output == "label" else None
        logits = self.head(network.features(batch))
        return F.cross_entropy(logits, batch.labels, weights, reduction="sum")


def _sees(attention: str, length: int, random: np.random.Generator) -> Tensor | None:
    """[query, key]"""
    if attention == "bidirectional":
        return None
    if attention == "random":
        return torch.from_numpy(random.random((length, length)) < _SEEN).fill_diagonal_(False)
    every = torch.ones(length, length, dtype=torch.bool)
    return every.tril() if attention == "left-to-right" else every.triu()
