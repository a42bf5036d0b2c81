"""A small network that chooses among the predicates that broad rules propose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rolemask_common.modeling.batching import by_token_count
from rolemask_common.modeling.collate import length_mask, pad, pad_states
from rolemask_common.words import Word
from srl_decoder.features.tokens import morphology_codes
from srl_decoder.text.predicates import (
    KINDS,
    MAX_WORDS,
    Candidate,
    certain_predicates,
    find_predicates,
    propose_predicates,
)

_SIZE = 128
_BUCKETS, _CODE_SIZE = 4096, 32
_BATCH_WORDS = 2048


@dataclass(frozen=True)
class Proposal:
    """A sentence's candidates. `by_rules` are those that the rules alone would take."""

    words: Sequence[Word]
    candidates: list[Candidate]
    by_rules: frozenset[Candidate]

    @classmethod
    def of(cls, words: Sequence[Word]) -> Self:
        by_rules = find_predicates(words)
        return cls(words, propose_predicates(words, by_rules), frozenset(by_rules))

    def traits(self, candidate: Candidate) -> int:
        """One number for a candidate's kind, its width, and what the rules say."""
        width = min(candidate.last - candidate.first, MAX_WORDS - 1)
        return (KINDS.index(candidate.kind) * MAX_WORDS + width) * 2 + (candidate in self.by_rules)


class Finder(nn.Module):
    """Two convolutions over the frozen states of a sentence's words score each candidate."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.codes = nn.Embedding(_BUCKETS, _CODE_SIZE)
        self.entry = nn.Linear(hidden + 3 * _CODE_SIZE, _SIZE)
        self.context = nn.ModuleList(nn.Conv1d(_SIZE, _SIZE, 5, padding=2) for _ in range(2))
        self.ends = nn.Linear(2 * _SIZE, _SIZE)
        self.traits = nn.Embedding(len(KINDS) * MAX_WORDS * 2, _SIZE)
        self.output = nn.Linear(_SIZE, 1)
        for table in (self.codes, self.traits):
            nn.init.normal_(table.weight, std=0.3)

    def forward(self, proposals: Sequence[Proposal], states: Sequence[Tensor]) -> Tensor:
        """A logit for each candidate, in order. A sentence's states are [words, hidden]."""
        real = length_mask([len(proposal.words) for proposal in proposals])[..., None]
        codes = pad([[c for w in p.words for c in morphology_codes(w)] for p in proposals])
        centred = pad_states([rows.float() - rows.float().mean(0) for rows in states])
        centred = F.dropout(F.layer_norm(centred, centred.shape[-1:]), 0.2, self.training)
        known = self.codes(codes % _BUCKETS).view(*real.shape[:2], -1)
        hidden = self.entry(torch.cat([centred, known], -1))
        for layer in self.context:
            inputs = F.dropout(F.layer_norm(hidden, [_SIZE]), 0.1, self.training) * real
            hidden = hidden + F.gelu(layer(inputs.mT).mT)
        row, first, last, traits = torch.tensor(
            [
                (n, c.first, c.last, p.traits(c))
                for n, p in enumerate(proposals)
                for c in p.candidates
            ]
        ).T
        hidden = F.layer_norm(hidden, [_SIZE])
        ends = self.ends(torch.cat([hidden[row, first], hidden[row, last]], -1))
        return self.output(F.gelu(ends + self.traits(traits)))[:, 0]

    @torch.no_grad()
    def choose(
        self, proposals: Sequence[Proposal], states: Sequence[Tensor]
    ) -> list[list[Candidate]]:
        """Each sentence's predicates. Every proposal must have a candidate."""
        chosen: dict[int, list[Candidate]] = {}
        for part in by_token_count(range(len(states)), lambda i: len(states[i]), _BATCH_WORDS):
            logits = self([proposals[i] for i in part], [states[i] for i in part])
            sizes = [len(proposals[i].candidates) for i in part]
            for index, own in zip(part, logits.split(sizes), strict=True):
                chosen[index] = _best(proposals[index], own.tolist())
        return [chosen[index] for index in range(len(proposals))]


def _best(proposal: Proposal, logits: list[float]) -> list[Candidate]:
    """The likeliest first, and then whatever does not overlap it."""
    ranked = sorted(zip(logits, proposal.candidates, strict=True), reverse=True)
    chosen = certain_predicates(proposal.words)
    for candidate in (candidate for logit, candidate in ranked if logit > 0):
        if all(candidate.last < other.first or other.last < candidate.first for other in chosen):
            chosen.append(candidate)
    return sorted(chosen)
