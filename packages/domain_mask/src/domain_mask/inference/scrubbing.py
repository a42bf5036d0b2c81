"""A blend that keeps its texts' own terms and vectors, without those. No text is at hand."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from domain_mask.auto.blend import Blend, LinearMember
from domain_mask.linear.centres import GROUP, centres_of, nearest, unit
from domain_mask.linear.familiarity import Familiarity, lowest_familiar
from domain_mask.linear.tfidf import Tfidf

_PASSAGE = 3
"""So many terms with the same weights are a passage of one text that stood in several rows."""
_COPY = 0.9
_BLOCK = 1000


def scrubbed(blend: Blend) -> Blend:
    linear = [
        _without_rare_terms(member.features, member.weights)
        if isinstance(member.features, Tfidf)
        else member
        for member in blend.linear
    ]
    if familiarity := blend.familiarity:
        has_parts = blend.shape.pairs or blend.shape.markers
        is_sketch = isinstance(linear[familiarity.member].features, Tfidf)
        familiarity = _with_centres(familiarity, 4 if has_parts and not is_sketch else 1)
    return replace(blend, linear=linear, familiarity=familiarity)


def _without_rare_terms(tfidf: Tfidf, weights: np.ndarray) -> LinearMember:
    """The largest idf is that of the terms that stood in one row."""
    ends = np.cumsum([len(terms) for terms in tfidf.terms.values()])
    by_view = dict(zip(tfidf.terms, np.split(weights, ends[:-1]), strict=True))
    passages = _passages(tfidf.terms["words"], tfidf.idf["words"], by_view["words"])
    rarest = max(idf.max() for idf in tfidf.idf.values())
    terms, idfs, rows = {}, {}, []
    for view, every in tfidf.terms.items():
        common = np.flatnonzero(tfidf.idf[view] < rarest)
        kept = [n for n in common if not _is_of(passages, view, every[n], tfidf.idf[view][n])]
        terms[view], idfs[view] = [every[n] for n in kept], tfidf.idf[view][kept]
        rows.append(by_view[view][kept])
    return LinearMember(replace(tfidf, terms=terms, idf=idfs), np.vstack(rows))


def _passages(terms: list[str], idf: np.ndarray, weights: np.ndarray) -> dict[float, str]:
    """For each idf, the terms that always stood together, between spaces."""
    twins, passages = defaultdict(list), defaultdict[float, str](str)
    for term, rarity, row in zip(terms, idf.tolist(), weights, strict=True):
        twins[rarity, row.tobytes()].append(term)
    for (rarity, _), together in twins.items():
        if len(together) >= _PASSAGE:
            passages[rarity] += "".join(f" {term} \n" for term in together)
    return passages


def _is_of(passages: dict[float, str], view: str, term: str, idf: float) -> bool:
    """Whether it stands in a passage, and in no more rows than that does."""
    if view == "characters":
        parts = [term.strip()]
    else:
        # A term of the other views begins with its kind.
        parts = [f" {word} " for word in term.split()[view != "words" :]]
    if view in ("words", "characters"):
        return all(part in passages.get(float(idf), "") for part in parts)
    return any(
        part in passage for rarity, passage in passages.items() if rarity <= idf for part in parts
    )


def _with_centres(familiarity: Familiarity, parts: int) -> Familiarity:
    """The threshold moves as far as the lowest cosines do."""
    vectors = familiarity.vectors[~_are_copies(familiarity.vectors, parts)]
    numbers = np.arange(len(vectors))
    before, after = nearest(vectors, vectors, (numbers, numbers)), np.zeros(len(vectors))
    for fold in range(min(GROUP, len(vectors))):
        held_out = numbers % GROUP == fold
        after[held_out] = nearest(vectors[held_out], centres_of(vectors[~held_out], GROUP - 1))
    centres = centres_of(vectors)
    # With no centre, every cosine is -1.
    shift = (lowest_familiar(after) if len(centres) else -1) - lowest_familiar(before)
    threshold = familiarity.threshold + shift / familiarity.spread
    return replace(familiarity, threshold=threshold, vectors=centres)


def _are_copies(vectors: np.ndarray, parts: int) -> np.ndarray:
    """Of an earlier one. The first two of a vector's `parts` may be whole texts of their own."""
    copies = np.zeros(len(vectors), dtype=bool)
    for part in np.split(vectors, parts, axis=1)[:2]:
        centred = unit(part - part.mean(0))
        for start in range(0, len(centred), _BLOCK):
            earlier = np.tril(centred[start : start + _BLOCK] @ centred.T, start - 1)
            copies[start : start + _BLOCK] |= earlier.max(1) > _COPY
    return copies
