"""Training the network that finds omitted arguments."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from rolemask_common.basics.errors import note
from rolemask_common.config import seeds
from rolemask_common.modeling.batching import by_token_count
from srl_decoder.events.passages import FLAGS, Passage, inputs_of
from srl_decoder.model.omitted import RULED_OUT, Resolver
from srl_decoder.training.muon import MuonAdamW
from srl_decoder.training.small_runs import in_batches, minimise
from srl_decoder.training.targets import Lesson

_BATCH_WORDS, _PASS_WORDS = 3000, 1000
_SAMPLE = 1000
_RATE, _DECAY = 4e-3, 0.1
_FURTHER_RATE, _FURTHER_EPOCHS, _FEWEST_FURTHER_STEPS = 1e-3, 10, 60
_FURTHER_BATCH = 16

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


def _tensors(marked: Sequence[Lesson], flags: Sequence[str] = FLAGS) -> _Pass:
    inputs = inputs_of([one.passage for one in marked], flags)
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


def train_further(
    trained: Resolver, lessons: Sequence[Lesson], general: Sequence[Passage], seed: int
) -> Resolver:
    """A copy that has learned a few more lessons, and kept its answers to `general` passages."""
    torch.manual_seed(seed)
    network, flags = copy.deepcopy(trained).train(), trained.flag_names
    steps = max(_FEWEST_FURTHER_STEPS, _FURTHER_EPOCHS * len(lessons) // _FURTHER_BATCH)

    def loss(batch: tuple[list[Lesson], list[Passage]]) -> Tensor:
        inputs = list(map(torch.from_numpy, inputs_of(batch[1], flags)))
        with torch.no_grad():
            before = trained(*inputs).softmax(-1)
        forgetting = -(before * network(*inputs).log_softmax(-1)).sum(-1).mean()
        return _losses(network, [_tensors(batch[0], flags)]).mean() + forgetting

    own = in_batches(lessons, _FURTHER_BATCH, steps, seed)
    batches = zip(own, in_batches(general, _FURTHER_BATCH, steps, seed), strict=True)
    optimizer = torch.optim.Adam(network.parameters(), _FURTHER_RATE, fused=True)
    minimise("Training the resolver", loss, batches, steps, optimizer)
    return network.half().float().eval()
