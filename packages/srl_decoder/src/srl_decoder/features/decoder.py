"""From emissions to tags and spans, under a BIO CRF's transitions.

A tag that may start a sequence can follow any tag, and an I tag has two predecessors. So only half
of the tags need a sum or a maximum over all the others.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srl_decoder.corpus import bio
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.features.examples import Example
from srl_decoder.features.spans import SpanOdds

FORBIDDEN = -1e20
"""Finite, so that no gradient is NaN, and beyond the reach of any sum of emissions."""

_DECODING_LIMIT = 2**22
"""Decoding holds a tags × tags matrix for each row, and takes rows up to this many numbers."""


def legal_moves(tags: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The tags that may start a span or a sequence, and [tag, next] where next carries tag on."""
    numbers = {tag: number for number, tag in enumerate(tags)}
    following = np.array([numbers.get(bio.continuation(tag), -1) for tag in tags])
    starts = np.array([bio.may_follow(None, tag) for tag in tags])
    return starts, following[:, None] == np.arange(len(tags))


class Decoder:
    """Emissions are [batch, length, tags]. A `mask` is true on a prefix of each row.

    Where `inside` [batch, length] is true, a tag can only be continued.
    """

    def __init__(
        self, tags: Sequence[str], start: np.ndarray, moves: np.ndarray, end: np.ndarray
    ) -> None:
        self.tags, self.end = tags, end
        self.starts, continuations = legal_moves(tags)
        self.start = np.where(self.starts, start, FORBIDDEN)
        self.moves = np.where(self.starts | continuations, moves, FORBIDDEN)
        self.continuing = np.where(continuations, moves, FORBIDDEN)
        self.next = continuations.argmax(1)
        # [2, tags]: those that a tag continues, and the scores of these moves.
        self.previous = np.argsort(~continuations, axis=0, kind="stable")[:2]
        self.previous_moves = np.take_along_axis(self.continuing, self.previous, 0)

    def records(
        self,
        examples: Sequence[Example],
        emissions: np.ndarray,
        mask: np.ndarray,
        inside: np.ndarray,
        confidence: bool = False,
        threshold: float | None = None,
    ) -> list[Record]:
        """The best path's arguments or, with a `threshold`, those that are likelier than that."""
        wants_odds = confidence or threshold is not None
        tables = self.posteriors(emissions, mask, inside) if wants_odds else ()
        odds = [SpanOdds(self.tags, *own) for own in zip(*tables, strict=True)]
        found: Sequence[Sequence[tuple[float | None, int, int, str]]]
        if threshold is not None:
            found = [own.likely(threshold) for own in odds]
        else:
            paths = (
                [self.tags[tag] for tag in path] for path in self.best(emissions, mask, inside)
            )
            found = [
                [(odds[row].of(*span) if odds else None, *span) for span in bio.chunks(path)]
                for row, path in enumerate(paths)
            ]
        return list(map(_with_arguments, examples, found))

    def best(self, emissions: np.ndarray, mask: np.ndarray, inside: np.ndarray) -> list[list[int]]:
        size = max(1, _DECODING_LIMIT // len(self.tags) ** 2)
        parts = (slice(first, first + size) for first in range(0, len(mask), size))
        return [path for p in parts for path in self._viterbi(emissions[p], mask[p], inside[p])]

    def _viterbi(
        self, emissions: np.ndarray, mask: np.ndarray, inside: np.ndarray
    ) -> list[list[int]]:
        # [length, tags, batch], so that a maximum over tags runs along whole rows.
        scores = emissions.transpose(1, 2, 0).copy()
        scores[0] += self.start[:, None]
        fresh_moves = self.moves[:, None, self.starts]
        joint = np.empty((len(self.tags), len(mask), fresh_moves.shape[2]), scores.dtype)
        fresh_moves = np.ascontiguousarray(np.broadcast_to(fresh_moves, joint.shape))
        for t, before in enumerate(scores[:-1], 1):
            best = (before[self.previous] + self.previous_moves[..., None]).max(0)
            fresh = np.add(before[:, :, None], fresh_moves, out=joint).max(0).T
            best[self.starts] = (
                np.where(inside[:, t], best[self.starts], fresh) if inside[:, t].any() else fresh
            )
            scores[t] += best
        # Only the chosen tag's predecessor is looked up, which is cheaper than keeping them all.
        lengths, arriving = mask.sum(1), np.stack([self.moves.T, self.continuing.T])
        path = [(scores[lengths - 1, :, np.arange(len(mask))] + self.end).argmax(1)]
        for t in range(len(scores) - 1, 0, -1):
            into = arriving[inside[:, t].astype(int), path[-1]]
            path.append(np.where(mask[:, t], (into + scores[t - 1].T).argmax(1), path[-1]))
        paths = np.stack(path[::-1], 1).tolist()
        return [tags[:length] for tags, length in zip(paths, lengths.tolist(), strict=True)]

    def posteriors(
        self, emissions: np.ndarray, mask: np.ndarray, inside: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """P(y[t]), and P(the next tag carries y[t] on | y[t]), each in the emissions' shape."""
        emissions, weights = emissions.astype(float), np.exp(self.moves.astype(float))
        alphas = [self.start + emissions[:, 0]]
        for t in range(1, mask.shape[1]):
            continued = np.logaddexp.reduce(alphas[-1][:, self.previous] + self.previous_moves, 1)
            is_fresh = self.starts & ~inside[:, t, None]
            alphas.append(
                np.where(is_fresh, _product(alphas[-1], weights), continued) + emissions[:, t]
            )
        end, next_move = np.tile(self.end.astype(float), (len(mask), 1)), self.continuing.max(1)
        betas, carried = [end], [np.full_like(end, FORBIDDEN)]
        for t in range(mask.shape[1] - 1, 0, -1):
            onward, real = emissions[:, t] + betas[-1], mask[:, t, None]
            continued = next_move + onward[:, self.next]
            fresh = _product(np.where(self.starts, onward, FORBIDDEN), weights.T)
            # O continues with O, which is among the fresh tags already.
            either = np.where(self.starts[self.next], fresh, np.logaddexp(fresh, continued))
            betas.append(np.where(real, np.where(inside[:, t, None], continued, either), end))
            carried.append(np.where(real, continued, FORBIDDEN))
        total = np.logaddexp.reduce(alphas[0] + betas[-1], 1)[:, None, None]
        alpha, beta, carry = (np.stack(own, 1) for own in (alphas, betas[::-1], carried[::-1]))
        return np.exp(np.where(mask[..., None], alpha + beta - total, FORBIDDEN)), np.exp(
            carry - beta
        )


def _product(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A step in log space, by one matrix product."""
    peak = scores.max(1, keepdims=True)
    sums = np.exp(scores - peak) @ weights
    return np.log(sums, out=np.full_like(sums, FORBIDDEN), where=sums > 0) + peak


def _with_arguments(
    example: Example, spans: Sequence[tuple[float | None, int, int, str]]
) -> Record:
    words = [example.sentence.words[word] for word in example.sentence.tagged_words]
    arguments = tuple(
        Argument(words[first][0], words[last][1], role, None if odds is None else round(odds, 4))
        for odds, first, last, role in spans
    )
    return replace(example.record, frame=None, arguments=arguments)
