"""A researcher's own methods, strategies and objectives, as they would stand outside the repo."""

import os
import signal
from pathlib import Path

import numpy as np
import torch
from lightning import Callback

from domain_mask import Objective, Regime, Stage, Strategy, Weighting
from srl_decoder import Method, Option


class Product(Method):
    """Each token's state, and its product with the predicate's."""

    def __init__(self, gain: float = 1.0):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(gain))

    def build(self, hidden):
        return 2 * hidden

    def features(self, hidden, batch):
        predicate = hidden[torch.arange(len(hidden)), batch.predicate_first][:, None]
        return torch.cat([hidden, self.gain * hidden * predicate], dim=-1)


class HidesWhatFollows(Method):
    def attention(self, example, allowed):
        return allowed & (example.words <= example.predicate_word)


class Broken(Method):
    def features(self, hidden, batch):
        raise RuntimeError("a bug in <my> method")


class NotANumber(Method):
    def features(self, hidden, batch):
        return hidden * torch.nan


class Late(Strategy):
    """Prefers the end of a text."""

    def __init__(self, power: float = 1.0):
        self.power = power

    def scores(self, text):
        return np.arange(len(text.words)) ** self.power


class Curriculum(Strategy):
    """Masks the end of one class's texts and the start of the others'; later, the reverse."""

    def scores_in_epoch(self, text, epoch):
        late = np.arange(len(text.words)) >= len(text.words) // 2
        return late if (text.label == "Uses") == (epoch == 0) else ~late


class Length(Objective):
    """Predicts how long a text is, with a head of its own."""

    def __init__(self, unit: float = 100.0):
        super().__init__()
        self.unit = unit

    def build(self, network):
        self.head = torch.nn.Linear(network.width, 1)

    def loss(self, network, batch):
        predicted = self.head(network.features(batch))[:, 0]
        return (predicted - batch.mask.sum(1) / self.unit).square().sum()


class Helps(Objective):
    def loss(self, network, batch):
        return network.task_loss(batch)


class Harms(Objective):
    def loss(self, network, batch):
        return -network.task_loss(batch)


class ByLoss(Weighting):
    def weights(self, gradients):
        return gradients.losses / gradients.losses.sum()


class Projecting(Weighting):
    """PCGrad: each gradient loses its part against the other."""

    def combine(self, gradients, weights):
        pairs = zip(gradients.flat, gradients.flat[::-1], strict=True)
        return sum(
            own - (own @ other).clamp_max(0) / (other @ other) * other for own, other in pairs
        )


class AddedFirst(Regime):
    def stages(self, end_task, mlm, added):
        return [Stage(added, epochs=1), Stage([end_task])]


class Temperature(Option):
    def build(self, sizes):
        self.factor = torch.nn.Parameter(torch.ones(()))

    def emissions(self, emissions, batch):
        return emissions * self.factor


class Witness(Callback):
    """Notes each epoch that ends, and kills the whole sweep once, in a run's second epoch."""

    def on_train_epoch_end(self, trainer, module):
        if log := os.environ.get("WITNESS_LOG"):
            with Path(log).open("a") as file:
                print(module.seed, trainer.current_epoch, file=file)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if os.environ.get("WITNESS_KILL") and (trainer.current_epoch, index) == (1, 1):
            os.killpg(os.getpgrp(), signal.SIGKILL)
