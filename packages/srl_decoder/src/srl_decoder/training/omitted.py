"""Training the network that finds omitted arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import lightning
import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from rolemask_common import seeds
from rolemask_common.errors import note
from rolemask_common.modeling.batching import by_token_count
from srl_decoder.events.passages import inputs_of
from srl_decoder.model.omitted import RULED_OUT, Resolver
from srl_decoder.training.muon import MuonAdamW
from srl_decoder.training.small_runs import plain_trainer, with_warmup
from srl_decoder.training.targets import Lesson

_BATCH_WORDS, _PASS_WORDS = 3000, 1000
_SAMPLE = 1000
_RATE, _DECAY = 4e-3, 0.1

_Pass = tuple[list[Tensor], Tensor]
"""The network's inputs, and which answers are right."""


@dataclass
class _Batches:
    """Each epoch deals the passages anew. A batch has passes of different lengths."""

    marked: Sequence[Lesson]
    seed: int
    epoch: int = 0

    def __len__(self) -> int:
        return -(-sum(len(one.passage) for one in self.marked) // _BATCH_WORDS)

    def __iter__(self) -> Iterator[list[_Pass]]:
        random, self.epoch = seeds.generator(self.seed, "omitted", self.epoch), self.epoch + 1
        dealt = [self.marked[index] for index in random.permutation(len(self.marked))]
        passes = by_token_count(dealt, lambda one: len(one.passage), _PASS_WORDS)
        for numbers in np.array_split(random.permutation(len(passes)), len(self)):
            yield [_tensors(passes[number]) for number in numbers]


def _tensors(marked: Sequence[Lesson]) -> _Pass:
    inputs = inputs_of([one.passage for one in marked])
    width = max(one.right.shape[2] for one in marked) + 1
    right = [np.pad(m.right, [(0, 0), (0, 0), (0, width - m.right.shape[2])]) for m in marked]
    return list(map(torch.from_numpy, inputs)), torch.from_numpy(np.concatenate(right))


class OmittedModule(lightning.LightningModule):
    def __init__(self, network: Resolver) -> None:
        super().__init__()
        self.network = network

    def configure_optimizers(self) -> OptimizerLRScheduler:
        matrices = self.network.matrices()
        others = [p for p in self.parameters() if all(p is not matrix for matrix in matrices)]
        shared = {"lr": _RATE, "weight_decay": _DECAY}
        optimizer = MuonAdamW(
            [{"params": matrices, "muon": True, **shared}, {"params": others, **shared}]
        )
        return with_warmup(optimizer, self.trainer)

    def training_step(self, batch: list[_Pass]) -> Tensor:
        return self._losses(batch).mean()

    def validation_step(self, batch: list[_Pass]) -> None:
        losses = self._losses(batch)
        self.log("loss", losses.mean(), batch_size=len(losses))

    def on_train_epoch_end(self) -> None:
        if (loss := self.trainer.callback_metrics.get("loss")) is not None:
            epoch = f"{self.current_epoch + 1} of {self.trainer.max_epochs}"
            note(f"Epoch {epoch}: the validation loss is {loss:.4f}")

    def _losses(self, batch: list[_Pass]) -> Tensor:
        """For each case that has an answer. Any mention of the right thing counts."""
        losses = []
        for inputs, right in batch:
            odds = self.network(*inputs).float().log_softmax(-1)
            losses.append(-odds.where(right, RULED_OUT).logsumexp(-1)[right.any(-1)])
        return torch.cat(losses)


def train(
    training: Sequence[Lesson], validation: Sequence[Lesson], epochs: int, seed: int, device: str
) -> Resolver:
    torch.manual_seed(seed)
    some = training[:: len(training) // _SAMPLE + 1]
    states = torch.from_numpy(np.concatenate([one.passage.sentences[0].states for one in some]))
    network = Resolver(states.shape[1])
    network.deviation, network.mean = torch.std_mean(states, 0)
    trainer = plain_trainer(epochs, device)
    trainer.fit(OmittedModule(network), _Batches(training, seed), _Batches(validation, seed))
    # As it will be stored.
    return network.cpu().half().float().eval()
