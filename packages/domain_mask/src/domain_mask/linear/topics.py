"""Groups of like texts: all that some texts hold, and those that other texts lack."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.stats import binom

from domain_mask.corpus.items import Item
from domain_mask.corpus.words import read_words
from domain_mask.linear.centres import GROUP, nearest, unit
from domain_mask.linear.clusters import assign, centred, cluster, neighbours
from domain_mask.reports.classes import shortened
from rolemask_common.basics.errors import UserError, note

_PIECES, _MOST_PIECES = 6, 3000
"""Each group is put together from about so many small clusters."""
_MOST_CLUSTERED, _MOST_TOPICS = 20_000, 50
_WORDS, _EXAMPLES, _LONGEST_EXAMPLE = 5, 3, 200
_NEIGHBOURHOODS = np.arange(GROUP, 400)
_BY_CHANCE = 1 / 2000
"""Times a neighbourhood's share of the texts, it is the level at which that is tested."""
_COVERED = 0.75
"""Of the cosine that a group's own texts have to its centre."""
_LEAST_GROWTH = 6
"""A subject is new if its texts' odds of being new ones are so many times the usual."""


@dataclass(frozen=True)
class Topic:
    """`places` are those of its texts, from 0, and the most typical come first."""

    size: int
    share: float
    words: list[str]
    examples: list[str]
    places: list[int]


def groups_of(vectors: np.ndarray, count: int | None = None) -> list[np.ndarray]:
    """The places in each of at most `count` groups, from the largest group to the smallest.

    Merging small clusters by Ward's rule keeps more small subjects apart than k-means alone does.
    """
    vectors, count = centred(vectors), count or min(round((len(vectors) / 2) ** 0.5), _MOST_TOPICS)
    sample = vectors[:: len(vectors) // _MOST_CLUSTERED + 1]
    small = min(_PIECES * count, max(count, _MOST_PIECES), len(sample))
    clusters, _ = cluster(sample, np.ones(len(sample)), small)
    centres = unit(np.array([sample[clusters == n].sum(0) for n in np.unique(clusters)]))
    numbers, _ = assign(vectors, centres)
    if len(centres) > count:
        numbers = cut_tree(ward(centres), count)[numbers, 0]
    groups = (_by_typicality(vectors, np.flatnonzero(numbers == n)) for n in np.unique(numbers))
    return sorted(groups, key=len, reverse=True)


def new_groups(vectors: np.ndarray, old: np.ndarray) -> list[np.ndarray]:
    """The groups of `vectors` whose neighbours are too seldom among the `old` ones.

    If nothing has changed, each neighbour of a text is an old one with the same probability.
    """
    every, count = centred(np.vstack([vectors, old])), len(vectors)
    most_old, around = _most_old(count, len(old)), dict[int, np.ndarray]()
    if not len(telling := _NEIGHBOURHOODS[(most_old >= 0) & (count > _NEIGHBOURHOODS)]):
        raise UserError(f"{len(old):,} earlier texts and {count:,} others cannot show what is new")
    note(f"Beside {len(old):,} earlier texts, a new topic shows from {telling[0] + 1} texts on")
    for places, near in neighbours(every, np.arange(len(every)) < count, _NEIGHBOURHOODS[-1]):
        sizes = _NEIGHBOURHOODS[near.shape[1] >= _NEIGHBOURHOODS]
        too_few = (near >= count).cumsum(1)[:, sizes - 1] <= most_old[: len(sizes)]
        for row in np.flatnonzero(too_few.any(1)):
            around[places[row]] = np.append(_while_new(near[row], count), places[row])
    votes: list[Counter[int]] = []
    for members in sorted((own.tolist() for own in around.values()), key=len, reverse=True):
        same = (own for own in votes if 3 * len(own.keys() & members) >= len(members))
        if (group := next(same, None)) is None:
            votes.append(group := Counter())
        group.update(members)
    groups: list[set[int]] = []
    for group in votes:
        # A text that does not stand out itself must be near most of those that do.
        half = max(group.values()) / 2
        groups.append({n for n in group if n in around or group[n] > half}.difference(*groups))
    found = (np.array(sorted(group)) for group in groups if len(group) >= GROUP)
    return sorted((_by_typicality(every, group) for group in found), key=len, reverse=True)


def _most_old(count: int, old: int) -> np.ndarray:
    """For each size of neighbourhood, the most old texts that a new subject may have in it."""
    levels = _BY_CHANCE * _NEIGHBOURHOODS / count
    by_chance = binom.ppf(levels, _NEIGHBOURHOODS, old / (count + old)) - 1
    return np.minimum(by_chance, _NEIGHBOURHOODS * old / (_LEAST_GROWTH * count + old))


def _while_new(near: np.ndarray, count: int) -> np.ndarray:
    """The new ones among these neighbours, as far out as new ones prevail."""
    is_new = near < count
    is_new[(is_new - (1 + is_new.mean()) / 2).cumsum().argmax() + 1 :] = False
    return near[is_new]


def uncovered_groups(vectors: np.ndarray, labelled: np.ndarray) -> list[np.ndarray]:
    """The groups that have no labelled text in them or near them."""
    mean, uncovered = vectors.mean(0), []
    for group in (group for group in groups_of(vectors) if len(group) >= 2 * GROUP):
        centre = unit((own := unit(vectors[group] - mean)).sum(0, keepdims=True))
        if nearest(centre, unit(labelled - mean))[0] < _COVERED * np.median(own @ centre.T):
            uncovered.append(group)
    return uncovered


def described(
    groups: Sequence[Sequence[int] | np.ndarray], items: Sequence[Item], others: Sequence[Item] = ()
) -> list[Topic]:
    """A group's words are common in it, and rarer in all `items` and `others`."""
    texts = [item.joined for item in (*items, *others)] if groups else []
    terms = {text: {word.term for word in read_words(text)} - {""} for text in set(texts)}
    overall, topics = Counter(term for own in terms.values() for term in own), []
    for group in groups:
        own = list(dict.fromkeys(texts[place] for place in group))
        counts = Counter(term for text in own for term in terms[text])
        marks = {
            term: count * np.log((count / len(own)) / (overall[term] / (len(terms) + 1)))
            for term, count in sorted(counts.items())
            if count >= min(2, len(own))
        }
        words = sorted((term for term in marks if marks[term] > 0), key=lambda term: -marks[term])
        # The very nearest to the centre would be much alike.
        some = own[:: max(1, len(own) // (2 * _EXAMPLES))][:_EXAMPLES]
        examples = [shortened(" ".join(text.split()), _LONGEST_EXAMPLE) for text in some]
        share, places = round(len(group) / len(items), 4), list(map(int, group))
        topics.append(Topic(len(group), share, words[:_WORDS], examples, places))
    return topics


def _by_typicality(vectors: np.ndarray, group: np.ndarray) -> np.ndarray:
    return group[np.argsort(-vectors[group] @ vectors[group].sum(0), kind="stable")]
