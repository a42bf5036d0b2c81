"""Groups of like vectors, and each vector's neighbours. All vectors have length 1."""

from collections.abc import Iterator

import numpy as np

from domain_mask.linear.centres import unit
from rolemask_common.config.seeds import generator

_BLOCK = 2000
_ROUNDS = 10
_CELL = 5000
"""Neighbours are sought among so many vectors at most, so that the time grows as the texts do."""


def centred(vectors: np.ndarray) -> np.ndarray:
    """Without what all the texts of one field share."""
    return unit(vectors - vectors.mean(0)).astype(np.float32)


def cluster(vectors: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Weighted k-means by cosine: each vector's cluster, and its cosine to that one's centre."""
    centres = vectors[_far_apart(vectors, weights, count)]
    for _ in range(_ROUNDS):
        clusters, _ = assign(vectors, centres)
        sums = 1e-6 * centres
        for start in range(0, len(vectors), _BLOCK):
            some = slice(start, start + _BLOCK)
            shares = (clusters[some] == np.arange(count)[:, None]) * weights[some].astype("f")
            sums += shares @ vectors[some]
        centres = unit(sums)
    return assign(vectors, centres)


def typical(vectors: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The place of the vector that is nearest to each cluster's centre."""
    clusters, cosines = cluster(vectors, weights, count)
    nearest = np.argsort(-cosines, kind="stable")
    chosen = nearest[np.unique(clusters[nearest], return_index=True)[1]]
    # Equal vectors can leave a cluster empty. The first of the rest then take its place.
    spare = np.setdiff1d(np.arange(len(vectors)), chosen)
    return np.concatenate([chosen, spare[: count - len(chosen)]])


def assign(vectors: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's nearest centre, and its cosine to that."""
    blocks = (vectors[n : n + _BLOCK] @ centres.T for n in range(0, len(vectors), _BLOCK))
    clusters, cosines = zip(*((block.argmax(1), block.max(1)) for block in blocks), strict=True)
    return np.concatenate(clusters), np.concatenate(cosines)


def neighbours(
    vectors: np.ndarray, asked: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In blocks: places where `asked` is true, and up to `count` others for each, nearest first."""
    for cell in _cells(vectors, np.arange(len(vectors))):
        own, wanted, size = vectors[cell], np.flatnonzero(asked[cell]), min(count, len(cell) - 1)
        for start in range(0, len(wanted), _BLOCK // 4):
            rows = wanted[start : start + _BLOCK // 4]
            distances = -own[rows] @ own.T
            distances[np.arange(len(rows)), rows] = np.inf
            near = np.argpartition(distances, size, axis=1)[:, :size]
            order = np.take_along_axis(distances, near, 1).argsort(1)
            yield cell[rows], cell[np.take_along_axis(near, order, 1)]


def _cells(vectors: np.ndarray, places: np.ndarray) -> Iterator[np.ndarray]:
    """Two clusters, and two of each of those, until they are small."""
    if len(places) <= _CELL:
        yield places
        return
    sample = centred(vectors[places[:: len(places) // _BLOCK]])
    sides, _ = cluster(sample, np.ones(len(sample)), 2)
    heights = (vectors @ (sample[sides == 1].sum(0) - sample[sides == 0].sum(0)))[places]
    cut = np.clip((heights < heights.mean()).sum(), len(places) // 4, 3 * len(places) // 4)
    for half in np.split(places[np.argsort(heights, kind="stable")], [cut]):
        yield from _cells(vectors, np.sort(half))


def _far_apart(vectors: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """k-means++: each start is drawn by its distance from those before it."""
    draw, chosen, distances = generator("suggest"), [0], np.full(len(vectors), 2.0)
    while len(chosen) < count:
        distances = np.minimum(distances, 1 - vectors @ vectors[chosen[-1]]).clip(1e-9)
        odds = weights * distances**2
        chosen.append(int(draw.choice(len(vectors), p=odds / odds.sum())))
    return chosen
