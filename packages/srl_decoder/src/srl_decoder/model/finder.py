"""A small network that chooses among the predicates that broad rules propose."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rolemask_common.modeling.collate import normalised
from srl_decoder.features.proposals import TRAITS

_SIZE = 128
_BUCKETS, _CODE_SIZE = 4096, 32


class Finder(nn.Module):
    """Two convolutions over the frozen states of a sentence's words score each candidate."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.codes = nn.Embedding(_BUCKETS, _CODE_SIZE)
        self.entry = nn.Linear(hidden + 3 * _CODE_SIZE, _SIZE)
        self.context = nn.ModuleList(nn.Conv1d(_SIZE, _SIZE, 5, padding=2) for _ in range(2))
        self.ends = nn.Linear(2 * _SIZE, _SIZE)
        self.traits = nn.Embedding(TRAITS, _SIZE)
        self.output = nn.Linear(_SIZE, 1)
        for table in (self.codes, self.traits):
            nn.init.normal_(table.weight, std=0.3)

    def forward(self, states: Tensor, codes: Tensor, real: Tensor, candidates: Tensor) -> Tensor:
        states = F.dropout(normalised(states), 0.2, self.training)
        hidden = self.entry(torch.cat([states, self.codes(codes % _BUCKETS).flatten(2)], -1))
        for layer in self.context:
            inputs = F.dropout(normalised(hidden), 0.1, self.training) * real[..., None]
            hidden = hidden + F.gelu(layer(inputs.transpose(1, 2)).transpose(1, 2))
        row, first, last, traits = candidates.unbind(1)
        hidden = normalised(hidden)
        ends = self.ends(torch.cat([hidden[row, first], hidden[row, last]], -1))
        return self.output(F.gelu(ends + self.traits(traits)))[:, 0]

    @torch.no_grad()
    def run(
        self, states: np.ndarray, codes: np.ndarray, real: np.ndarray, candidates: np.ndarray
    ) -> np.ndarray:
        """As a `FinderNetwork`."""
        return self(*map(torch.from_numpy, (states, codes, real, candidates))).numpy()
