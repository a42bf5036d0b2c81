"""The network that finds a predicate's arguments anywhere in a passage, or outside it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rolemask_common.modeling.collate import normalised, take
from srl_decoder.corpus.records import CASES
from srl_decoder.events.passages import DISTANCES, FLAGS, LAYOUTS, OUTSIDE
from srl_decoder.model.options import both_ways

RULED_OUT = -1e4

_SIZE, _LAYERS, _PAIR_SIZE = 192, 2, 96
_BUCKETS, _CODE_SIZE = 8192, 64
_DROPOUT = 0.35


class Resolver(nn.Module):
    """A BiLSTM over the frozen states, and then a score for each predicate, case and answer."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, hidden: int, flags: Sequence[str] = FLAGS) -> None:
        super().__init__()
        self.flag_names = list(flags)
        # Of each channel in training. Centring a sentence by its own mean would hide its style.
        self.register_buffer("mean", torch.zeros(hidden))
        self.register_buffer("deviation", torch.ones(hidden))
        width, pair = 2 * _SIZE, len(CASES) * _PAIR_SIZE
        self.codes = nn.Embedding(_BUCKETS, _CODE_SIZE)
        self.entry = nn.Linear(hidden + 3 * _CODE_SIZE, width)
        self.flags = nn.Linear(len(flags), width, bias=False)
        self.rightward, self.leftward = (
            nn.ModuleList(nn.LSTM(width, _SIZE, batch_first=True) for _ in range(_LAYERS))
            for _ in range(2)
        )
        self.predicate = nn.Linear(2 * width + len(flags), width)
        self.asking = nn.Linear(width, pair)
        self.noun = nn.Linear(2 * width, pair)
        self.distance, self.layout = nn.Embedding(DISTANCES, pair), nn.Embedding(LAYOUTS, pair)
        self.pair = nn.Parameter(0.1 * torch.randn(len(CASES), _PAIR_SIZE))
        self.outside = nn.Linear(width, len(CASES) * len(OUTSIDE))
        for table in (self.codes, self.flags, self.distance, self.layout):
            nn.init.normal_(table.weight, std=0.3)

    def matrices(self) -> list[nn.Parameter]:
        """The hidden layers' weights, for Muon."""
        layers = self.entry, self.rightward, self.leftward, self.predicate, self.asking, self.noun
        return [weight for layer in layers for weight in layer.parameters() if weight.ndim == 2]

    def forward(
        self,
        states: Tensor,
        codes: Tensor,
        flags: Tensor,
        real: Tensor,
        nouns: Tensor,
        predicates: Tensor,
        distance: Tensor,
        layout: Tensor,
    ) -> Tensor:
        states = normalised((states - self.mean) / self.deviation)
        words = torch.cat([states, self.codes(codes % _BUCKETS).flatten(2)], -1)
        hidden = self._in_context(self.entry(self._drop(words)) + self.flags(flags), real)
        row, main, last = predicates.unbind(1)
        own = torch.cat([hidden[row, main], hidden[row, last], flags[row, main]], -1)
        own = F.gelu(self.predicate(own))
        # The word after a noun is its particle.
        after = (nouns + 1).minimum(real.sum(1, keepdim=True) - 1)
        offered = self.noun(torch.cat([take(hidden, nouns), take(hidden, after)], -1))[row]
        pairs = self.asking(own)[:, None] + offered + self.distance(distance)
        pairs = F.gelu(pairs + self.layout(layout.clamp_min(0)))
        inside = (pairs.unflatten(-1, self.pair.shape) * self.pair).sum(-1).transpose(1, 2)
        outside = self.outside(own).unflatten(-1, (len(CASES), len(OUTSIDE)))
        return torch.cat([outside, inside.where(layout[:, None] >= 0, RULED_OUT)], -1)

    def _in_context(self, hidden: Tensor, real: Tensor) -> Tensor:
        for right, left in zip(self.rightward, self.leftward, strict=True):
            hidden = hidden + both_ways(right, left, self._drop(normalised(hidden)), real)
        return self._drop(normalised(hidden))

    def _drop(self, values: Tensor) -> Tensor:
        return F.dropout(values, _DROPOUT, self.training)

    @torch.no_grad()
    def run(self, *inputs: np.ndarray) -> np.ndarray:
        """As a `ResolverNetwork`."""
        return self(*map(torch.from_numpy, inputs)).numpy()
