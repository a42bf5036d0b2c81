"""The predicates that broad rules propose for a sentence, and choosing among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rolemask_common.basics.arrays import length_mask, pad, pad_states
from rolemask_common.modeling.batching import by_token_count
from srl_decoder.features.seams import FinderNetwork
from srl_decoder.features.tokens import morphology_codes
from srl_decoder.japanese.analysis import Tagged
from srl_decoder.japanese.predicates import (
    KINDS,
    MAX_WORDS,
    Candidate,
    certain_predicates,
    find_predicates,
    propose_predicates,
)

TRAITS = len(KINDS) * MAX_WORDS * 2

_BATCH_WORDS = 2048


@dataclass(frozen=True)
class Proposal:
    """A sentence's candidates. `by_rules` are those that the rules alone would take."""

    words: Sequence[Tagged]
    candidates: list[Candidate]
    by_rules: frozenset[Candidate]

    @classmethod
    def of(cls, words: Sequence[Tagged]) -> Self:
        by_rules = find_predicates(words)
        return cls(words, propose_predicates(words, by_rules), frozenset(by_rules))

    def traits(self, candidate: Candidate) -> int:
        """One number for a candidate's kind, its width, and what the rules say."""
        width = min(candidate.last - candidate.first, MAX_WORDS - 1)
        return (KINDS.index(candidate.kind) * MAX_WORDS + width) * 2 + (candidate in self.by_rules)


def finder_inputs(proposals: Sequence[Proposal], states: Sequence[np.ndarray]) -> list[np.ndarray]:
    """What a `FinderNetwork` takes. A sentence's states are [words, hidden]."""
    real = length_mask([len(proposal.words) for proposal in proposals])
    codes = pad([[c for word in one.words for c in morphology_codes(word)] for one in proposals])
    candidates = [
        (number, candidate.first, candidate.last, proposal.traits(candidate))
        for number, proposal in enumerate(proposals)
        for candidate in proposal.candidates
    ]
    centred = pad_states([rows - rows.mean(0) for rows in states])
    return [centred, codes.reshape(*real.shape, -1), real, np.array(candidates)]


def choose(
    finder: FinderNetwork, proposals: Sequence[Proposal], states: Sequence[np.ndarray]
) -> list[list[Candidate]]:
    """Each sentence's predicates. Every proposal must have a candidate."""
    chosen: dict[int, list[Candidate]] = {}
    for part in by_token_count(range(len(states)), lambda i: len(states[i]), _BATCH_WORDS):
        inputs = finder_inputs([proposals[i] for i in part], [states[i] for i in part])
        logits = iter(finder(*inputs).tolist())
        for index in part:
            own = proposals[index]
            chosen[index] = _best(own, [next(logits) for _ in own.candidates])
    return [chosen[index] for index in range(len(proposals))]


def _best(proposal: Proposal, logits: list[float]) -> list[Candidate]:
    """The likeliest first, and then whatever does not overlap it."""
    ranked = sorted(zip(logits, proposal.candidates, strict=True), reverse=True)
    chosen = certain_predicates(proposal.words)
    for candidate in (candidate for logit, candidate in ranked if logit > 0):
        if all(candidate.last < other.first or other.last < candidate.first for other in chosen):
            chosen.append(candidate)
    return sorted(chosen)
