"""A linear-chain CRF that knows which moves are legal."""

from collections.abc import Sequence
from typing import Any

import torch
import torchcrf
from torch import Tensor
from torch.nn import functional as F

from rolemask_common.modeling.collate import as_array
from srl_decoder.features.decoder import FORBIDDEN, Decoder, legal_moves

_LOG_RANGE = 650.0
"""A little less than float64 holds on either side of 1."""

_FLOOR = 100.0
"""The scan by halves lets no tag fall further than this below the best one at its position."""
_HALVES_LIMIT = 2**26
"""The scan holds a tags × tags matrix for each position, and gives way past this many numbers."""


class CRF(torchcrf.CRF):
    """Emissions are [batch, length, tags], and masks are true on a prefix of each row.

    Tags that do not start with `I-` may stand anywhere, so plain names give pytorch-crf's model.
    """

    starts: Tensor
    moves: Tensor

    def __init__(self, tags: Sequence[str]) -> None:
        super().__init__(len(tags), batch_first=True)
        self.tags, (starts, continuations) = tags, legal_moves(tags)
        for name, table in {"starts": starts, "moves": starts | continuations}.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)

    def forward(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: str = "sum",
        by_halves: bool = False,
    ) -> Tensor:
        """The log-likelihood of `tags`, among legal paths alone.

        `by_halves` suits a GPU: it reads nothing back, so it does not check the mask either.
        """
        if by_halves and mask is not None and mask.numel() * self.num_tags**2 <= _HALVES_LIMIT:
            emissions, log_partition = emissions.to(self.transitions.dtype), self._by_halves
        else:
            (emissions, mask), log_partition = self._inputs(emissions, mask), self._log_partition
        start, moves = self._potentials()
        last = tags.gather(1, mask.sum(1, keepdim=True) - 1)[:, 0]
        steps = emissions.gather(2, tags[..., None])[..., 0]
        steps = steps + torch.cat([start[tags[:, :1]], moves[tags[:, :-1], tags[:, 1:]]], dim=1)
        score = steps.where(mask, 0).sum(1) + self.end_transitions[last]
        likelihood = score - log_partition(emissions, mask, start, moves)
        divisors = {"sum": 1, "mean": len(tags), "token_mean": mask.sum()}
        return likelihood if reduction == "none" else likelihood.sum() / divisors[reduction]

    def decoder(self) -> Decoder:
        """Decoding takes small steps along the sentence, and so is done on the CPU, in NumPy."""
        parameters = (self.start_transitions, self.transitions, self.end_transitions)
        return Decoder(self.tags, *map(as_array, parameters))

    def decode(
        self, emissions: Tensor, mask: Tensor | None = None, inside: Tensor | None = None
    ) -> list[list[int]]:
        """The best legal paths. Where `inside` is true, no span may start or have just ended."""
        emissions, mask = self._inputs(emissions, mask)
        inside = torch.zeros_like(mask) if inside is None else inside
        return self.decoder().best(as_array(emissions), mask.cpu().numpy(), inside.cpu().numpy())

    def _inputs(self, emissions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        mask = emissions.new_ones(emissions.shape[:2]) if mask is None else mask
        self._validate(emissions, mask=mask)
        # Half-precision emissions would overflow in the sums.
        return emissions.to(self.transitions.dtype), mask.bool()

    def _potentials(self) -> tuple[Tensor, Tensor]:
        return (
            self.start_transitions.where(self.starts, FORBIDDEN),
            self.transitions.where(self.moves, FORBIDDEN),
        )

    def _log_partition(
        self, emissions: Tensor, mask: Tensor, start: Tensor, moves: Tensor
    ) -> Tensor:
        emissions = emissions.where(mask[..., None], 0)
        with torch.no_grad():
            reach = (emissions.amax(2) - emissions.amin(2)).max()
            reach = reach + 2 * sum(p.abs().max() for p in self.parameters())
        # Any tag is two legal moves from any other, so no weight is further than this from 1.
        if 3 * reach < _LOG_RANGE:
            total = _ScaledForward.apply(emissions, mask, start, moves, self.end_transitions)
            return total.to(emissions.dtype)
        alpha = start + emissions[:, 0]
        for t in range(1, mask.shape[1]):
            step = (alpha[:, :, None] + moves).logsumexp(1) + emissions[:, t]
            alpha = step.where(mask[:, t, None], alpha)
        return (alpha + self.end_transitions).logsumexp(1)

    def _by_halves(self, emissions: Tensor, mask: Tensor, start: Tensor, moves: Tensor) -> Tensor:
        """log Z as a product of one matrix a position, taken in pairs: log₂(length) rounds."""
        (batch, length), tags = mask.shape, self.num_tags
        filler = 2 ** (length - 1).bit_length() - length
        scores = F.pad(emissions.double().where(mask[..., None], 0), (0, 0, 0, filler))
        peak = scores.detach().amax(2, keepdim=True)
        scores = scores - peak
        # The floor keeps every product within float64, and the gradient passes through it.
        weights = (scores + (-_FLOOR - scores.detach()).clamp_min(0)).exp()
        into = torch.cat([start.expand(1, tags, tags), moves.expand(length + filler - 1, -1, -1)])
        identity = torch.eye(tags, dtype=weights.dtype, device=weights.device)
        real = F.pad(mask, (0, filler))[..., None, None]
        matrices = (into.double().exp() * weights[:, :, None]).where(real, identity).flatten(0, 1)
        norms = [matrices.new_ones(batch, 1)]
        while len(matrices) > batch:
            matrices = torch.bmm(*matrices.view(-1, 2, tags, tags).unbind(1))
            norm = matrices.detach().amax((1, 2), keepdim=True)
            matrices = matrices / norm
            norms.append(norm.view(batch, -1))
        closing = matrices[:, 0] @ self.end_transitions.double().exp()
        total = peak.sum((1, 2)) + torch.cat(norms, 1).log().sum(1) + closing.log()
        return total.to(emissions.dtype)


class _ScaledForward(torch.autograd.Function):
    """log Z by one matrix product a step, in float64. Its gradient is the marginals."""

    @staticmethod
    def forward(ctx: Any, emissions: Tensor, mask: Tensor, *potentials: Tensor) -> Tensor:
        start, moves, end = (p.double().exp() for p in potentials)
        scores = emissions.transpose(0, 1).double().contiguous()
        peak = scores.amax(2, keepdim=True)
        weights = (scores - peak).exp_()
        alphas, norms = torch.empty_like(weights), torch.empty_like(peak)
        arriving = start
        for weight, alpha, norm in zip(weights, alphas, norms, strict=True):
            torch.mul(arriving, weight, out=alpha)
            torch.sum(alpha, 1, keepdim=True, out=norm)
            arriving = alpha.div_(norm) @ moves
        last = mask.sum(1) - 1, torch.arange(len(mask), device=mask.device)
        closing = alphas[last] @ end
        ctx.save_for_backward(alphas, weights.div_(norms), moves, end / closing[:, None], *last)
        return (norms.log() + peak)[..., 0].where(mask.T, 0).sum(0) + closing.log()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        alphas, weights, moves, ending, *last = ctx.saved_tensors
        betas = torch.zeros_like(alphas)
        betas[tuple(last)] = ending * outer[:, None]
        steps, back = list(zip(betas, weights, strict=True)), moves.T.contiguous()
        for (earlier, _), (beta, weight) in zip(steps[-2::-1], steps[:0:-1], strict=True):
            earlier.addmm_(beta * weight, back)
        marginals = alphas * betas
        pairs = alphas[:-1].flatten(0, 1).T @ (betas[1:] * weights[1:]).flatten(0, 1)
        ends = marginals[tuple(last)].sum(0)
        return marginals.transpose(0, 1), None, marginals[0].sum(0), pairs * moves, ends
