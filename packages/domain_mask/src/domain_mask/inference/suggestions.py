"""Which texts are most worth labelling next: unsure ones, spread out, and a few at random."""

from collections.abc import Callable, Sequence

import numpy as np

from domain_mask.auto.blend import Judgement
from domain_mask.corpus.cells import AT_RANDOM, UNSURE
from domain_mask.corpus.items import Item
from domain_mask.inference.near_copies import originals
from domain_mask.linear.centres import unit
from domain_mask.linear.clusters import typical
from domain_mask.linear.familiarity import text_hashes
from rolemask_common.basics.errors import UserError, excerpt

_SHORTLIST = 20
"""So many unsure texts are clustered for each one that is wanted."""
_CHUNK = 20_000
_RANDOM_SHARE, _LEAST_WITH_RANDOM = 0.2, 10


class Suggestions(list[int]):
    """Texts' places, from 0. `picked` says of each whether it is typical, unsure or at random."""

    def __init__(self, chosen: list[int], why: str, at_random: list[int]) -> None:
        super().__init__(chosen + at_random)
        self.picked = [why] * len(chosen) + [AT_RANDOM] * len(at_random)


def suggestions(
    items: Sequence[Item],
    count: int,
    at_random: int | None,
    choose: Callable[..., list[int]],
    why: str,
    learned: Sequence[int] | np.ndarray = (),
) -> Suggestions:
    """`count` different texts whose hashes are not `learned`: `at_random`, and what `choose` picks.

    By default only unsure texts come with random ones, since the first labels are worth the most.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise UserError(f"count: {excerpt(count)} is not a whole number above 0")
    # The order of the hashes is a random one, and the same in every round.
    hashes, places = np.unique(text_hashes(items), return_index=True)
    new = [n for n in places[~np.isin(hashes, learned)].tolist() if items[n].text.strip()]
    size = min(count, len(new))
    if at_random is None:
        at_random = int(_RANDOM_SHARE * size) * (why == UNSURE and size >= _LEAST_WITH_RANDOM)
    if not isinstance(at_random, int | np.integer) or not 0 <= at_random <= count:
        raise UserError(f"of {count:,} texts, {excerpt(at_random)} cannot be random ones")
    sample, rest = new[:at_random], sorted(new[at_random:])
    wanted = size - len(sample)
    chosen = choose([items[place] for place in rest], count=wanted) if wanted else []
    return Suggestions([rest[number] for number in chosen], why, sample)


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
    return places[np.sort(typical(unit(both), 1.001 - margins, count))].tolist()
