"""Which texts are most worth labelling next: unsure ones, spread out by clustering."""

from collections.abc import Callable, Sequence

import numpy as np

from domain_mask.auto.blend import Judgement
from domain_mask.corpus.items import Item
from domain_mask.inference.near_copies import originals
from domain_mask.linear.centres import unit
from rolemask_common.config.seeds import generator

_SHORTLIST = 20
"""So many unsure texts are clustered for each one that is wanted."""
_CHUNK = 20_000
_BLOCK = 2000
_ROUNDS = 10


def most_useful(
    items: Sequence[Item], judge: Callable[[Sequence[Item]], Judgement], count: int
) -> list[int]:
    """The places of `count` items, or of all if there are fewer. The least sure comes first.

    A near copy of another is given only if there are too few other items.
    """
    kept: list[np.ndarray] = []
    for start in range(0, len(items), _CHUNK):
        found = judge(items[start : start + _CHUNK])
        size = len(found.margin)
        vectors = np.zeros((size, 0)) if found.vectors is None else found.vectors
        new = [start + np.arange(size), found.margin, vectors, found.probabilities]
        joined = [np.concatenate(pair) for pair in zip(kept, new, strict=True)] if kept else new
        unsure = np.argsort(joined[1], kind="stable")
        different = originals([items[place] for place in joined[0][unsure]], _SHORTLIST * count)
        copies = np.delete(np.arange(len(unsure)), different)[: max(0, count - len(different))]
        kept = [array[unsure[np.sort(np.append(copies, different))]] for array in joined]
    if not kept or len(kept[0]) <= count:
        return kept[0].tolist() if kept else []
    places, margins, vectors, probabilities = kept
    # Texts are alike if their vectors are, and if the model wavers between the same classes.
    both = np.hstack([unit(vectors - vectors.mean(0)), unit(np.sqrt(probabilities))], dtype="f")
    # A surer text still counts a little, so that no cluster is without weight.
    typical = _typical(unit(both), 1.001 - margins, count)
    return places[np.sort(typical)].tolist()


def _typical(vectors: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Weighted k-means by cosine. It gives the vector that is nearest to each cluster's centre."""
    centres = vectors[_far_apart(vectors, weights, count)]
    for _ in range(_ROUNDS):
        clusters, _ = _assign(vectors, centres)
        sums = 1e-6 * centres
        np.add.at(sums, clusters, weights[:, None] * vectors)
        centres = unit(sums)
    clusters, cosines = _assign(vectors, centres)
    nearest = np.argsort(-cosines, kind="stable")
    chosen = nearest[np.unique(clusters[nearest], return_index=True)[1]]
    # Equal vectors can leave a cluster empty. The least sure of the rest then take its place.
    spare = np.setdiff1d(np.arange(len(vectors)), chosen)
    return np.concatenate([chosen, spare[: count - len(chosen)]])


def _assign(vectors: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    blocks = (vectors[start : start + _BLOCK] for start in range(0, len(vectors), _BLOCK))
    clusters = np.concatenate([(block @ centres.T).argmax(1) for block in blocks])
    return clusters, (vectors * centres[clusters]).sum(1)


def _far_apart(vectors: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """k-means++: each start is drawn by its distance from those before it."""
    draw, chosen, distances = generator("suggest"), [0], np.full(len(vectors), 2.0)
    while len(chosen) < count:
        distances = np.minimum(distances, 1 - vectors @ vectors[chosen[-1]]).clip(1e-9)
        odds = weights * distances**2
        chosen.append(int(draw.choice(len(vectors), p=odds / odds.sum())))
    return chosen
