"""A researcher's own method and strategy, as they would stand outside the repo."""

import os
import signal
from pathlib import Path

import numpy as np
import torch
from lightning import Callback

from domain_mask import Strategy
from srl_decoder import Method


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


class Witness(Callback):
    """Notes each epoch that ends, and kills the whole sweep once, in a run's second epoch."""

    def on_train_epoch_end(self, trainer, module):
        if log := os.environ.get("WITNESS_LOG"):
            with Path(log).open("a") as file:
                print(module.seed, trainer.current_epoch, file=file)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if os.environ.get("WITNESS_KILL") and (trainer.current_epoch, index) == (1, 1):
            os.killpg(os.getpgrp(), signal.SIGKILL)
