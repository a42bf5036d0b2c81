"""Training the network that chooses a sentence's predicates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from rolemask_common.modeling.batching import by_token_count
from rolemask_common.reporting.scores import Counts
from srl_decoder.corpus.records import Span
from srl_decoder.features.proposals import Proposal, choose, finder_inputs
from srl_decoder.model.finder import Finder
from srl_decoder.training.small_runs import minimise

_EPOCHS = 5
_BATCH_WORDS = 768
_RATE, _DECAY = 3e-3, 0.1
_SHIFTS = (0.0, 0.5, -0.5, 1.0, -1.0, 1.5, -1.5)


@dataclass(frozen=True)
class Marked:
    """A sentence with its states [words, hidden] and its true predicates."""

    proposal: Proposal
    states: np.ndarray
    predicates: frozenset[Span]

    def targets(self) -> list[float]:
        """1 for a candidate that starts where a predicate does, and ends nearest to its end."""
        spans = [candidate.span(self.proposal.words) for candidate in self.proposal.candidates]
        right = set()
        for true in self.predicates:
            misses = [
                (abs(span.end - true.end), span) for span in spans if span.start == true.start
            ]
            right |= {span for _, span in sorted(misses)[:1]}
        return [float(span in right) for span in spans]


def train(sentences: Sequence[Marked]) -> Finder:
    torch.manual_seed(0)
    usable = [sentence for sentence in sentences if sentence.proposal.candidates]
    batches = by_token_count(usable, lambda sentence: len(sentence.states), _BATCH_WORDS)
    targets = [torch.tensor([t for one in batch for t in one.targets()]) for batch in batches]
    finder, steps = Finder(usable[0].states.shape[1]), _EPOCHS * len(batches)
    optimizer = torch.optim.AdamW(finder.parameters(), _RATE, weight_decay=_DECAY, fused=True)

    def loss(index: int) -> torch.Tensor:
        batch = batches[index]
        inputs = finder_inputs([one.proposal for one in batch], [one.states for one in batch])
        logits = finder(*map(torch.from_numpy, inputs))
        return F.binary_cross_entropy_with_logits(logits, targets[index])

    order = (index for _ in range(_EPOCHS) for index in torch.randperm(len(batches)).tolist())
    minimise("Training the predicate finder", loss, order, steps, optimizer)
    # As it will be stored.
    return finder.half().float().eval()


@torch.no_grad()
def balance(finder: Finder, validation: Sequence[Marked]) -> None:
    """Move the threshold to where the lower of precision and recall is highest."""
    bias, lower = finder.output.bias, {}
    for value in (bias + torch.tensor(_SHIFTS)).half().tolist():
        bias.fill_(value)
        lower[value] = min(score(finder, validation).values())
    bias.fill_(max(lower, key=lower.__getitem__))


def score(finder: Finder, sentences: Sequence[Marked]) -> dict[str, float]:
    """Predicates are matched by their start."""
    usable = [sentence for sentence in sentences if sentence.proposal.candidates]
    choices = choose(finder.run, [one.proposal for one in usable], [one.states for one in usable])
    correct = sum(
        candidate.span(one.proposal.words).start in {true.start for true in one.predicates}
        for one, chosen in zip(usable, choices, strict=True)
        for candidate in chosen
    )
    counts = Counts(correct, sum(map(len, choices)), sum(len(s.predicates) for s in sentences))
    return {"precision": round(counts.precision, 2), "recall": round(counts.recall, 2)}
