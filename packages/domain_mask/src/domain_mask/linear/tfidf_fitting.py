"""What fitting on TF-IDF takes of scikit-learn and SciPy. Predicting needs neither."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import sparse

from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.tfidf import Tfidf, views, wording

MOST_TERMS = 60_000


def fit_tfidf(items: Sequence[Item], shape: Shape, most: int = MOST_TERMS) -> Tfidf:
    """Each view's `most` commonest terms. None is one that stands in only one text."""
    terms, idf = {}, {}
    for name, view in views(shape).items():
        rows = Counter(term for item in items for term in set(view(item)))
        texts = _texts_with(view, items)
        shared = (term for term, count in rows.items() if count > 1 and texts[term] != 1)
        terms[name] = sorted(sorted(shared, key=lambda term: (-rows[term], term))[:most])
        counts = np.array([rows[term] for term in terms[name]])
        idf[name] = (1 + np.log((1 + len(items)) / (1 + counts))).astype(np.float32)
    return Tfidf(shape, terms, idf)


def _texts_with(view: Callable[[Item], Iterable[str]], items: Sequence[Item]) -> Counter[str]:
    """How many different texts have each term. One text may be in many rows, and in many pairs."""
    copies = defaultdict(set)
    for item in items:
        if item.pair is None:
            copies[wording(item.text)].add(item)
        else:
            copies[wording(item.text)].add(Item(item.text, ""))
            copies[wording(item.pair)].add(Item("", item.pair))
    by_text = ({term for copy in same for term in view(copy)} for same in copies.values())
    return Counter(term for terms in by_text for term in terms)


def as_matrix(tfidf: Tfidf, items: Sequence[Item]) -> sparse.csr_matrix:
    columns, values = zip(*map(tfidf.row, items), strict=True)
    parts = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    return sparse.csr_matrix(parts, (len(items), sum(map(len, tfidf.terms.values()))))
