"""Training the network that finds omitted arguments."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from rolemask_common.basics.errors import note
from rolemask_common.config import seeds
from rolemask_common.modeling.batching import by_token_count
from srl_decoder.events.passages import inputs_of
from srl_decoder.model.omitted import RULED_OUT, Resolver
from srl_decoder.training.muon import MuonAdamW
from srl_decoder.training.small_runs import minimise
from srl_decoder.training.targets import Lesson

_BATCH_WORDS, _PASS_WORDS = 3000, 1000
_SAMPLE = 1000
_RATE, _DECAY = 4e-3, 0.1

_Pass = tuple[list[Tensor], Tensor]
"""The network's inputs, and which answers are right."""


def _steps(lessons: Sequence[Lesson]) -> int:
    return -(-sum(len(lesson.passage) for lesson in lessons) // _BATCH_WORDS)


def _batches(lessons: Sequence[Lesson], seed: int, epoch: int) -> Iterator[list[_Pass]]:
    """Each epoch deals the passages anew. A batch has passes of different lengths."""
    random = seeds.generator(seed, "omitted", epoch)
    dealt = [lessons[index] for index in random.permutation(len(lessons))]
    passes = by_token_count(dealt, lambda lesson: len(lesson.passage), _PASS_WORDS)
    for numbers in np.array_split(random.permutation(len(passes)), _steps(lessons)):
        yield [_tensors(passes[number]) for number in numbers]


def _tensors(marked: Sequence[Lesson]) -> _Pass:
    inputs = inputs_of([one.passage for one in marked])
    width = max(one.right.shape[2] for one in marked) + 1
    right = [np.pad(m.right, [(0, 0), (0, 0), (0, width - m.right.shape[2])]) for m in marked]
    return list(map(torch.from_numpy, inputs)), torch.from_numpy(np.concatenate(right))


def _losses(network: Resolver, batch: list[_Pass]) -> Tensor:
    """For each case that has an answer. Any mention of the right thing counts."""
    losses, device = [], network.mean.device
    for inputs, answers in batch:
        odds = network(*(one.to(device) for one in inputs)).float().log_softmax(-1)
        right = answers.to(device)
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
    matrices = network.to(device).matrices()
    others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    shared = {"lr": _RATE, "weight_decay": _DECAY}
    groups = [{"params": matrices, "muon": True, **shared}, {"params": others, **shared}]

    def batches() -> Iterator[list[_Pass]]:
        for epoch in range(epochs):
            yield from _batches(training, seed, epoch)
            if validation:
                with torch.no_grad():
                    losses = [_losses(network.eval(), b) for b in _batches(validation, seed, 0)]
                loss = torch.cat(losses).mean()
                note(f"Epoch {epoch + 1} of {epochs}: the validation loss is {loss:.4f}")
                network.train()

    def mean_loss(batch: list[_Pass]) -> Tensor:
        return _losses(network, batch).mean()

    steps = epochs * _steps(training)
    minimise("Training the resolver", mean_loss, batches(), steps, MuonAdamW(groups))
    # As it will be stored.
    return network.cpu().half().float().eval()
