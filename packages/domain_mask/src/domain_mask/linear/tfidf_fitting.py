"""What fitting on TF-IDF takes of scikit-learn and SciPy. Predicting needs neither."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.tfidf import Tfidf, views

MOST_TERMS = 60_000


def fit_tfidf(items: Sequence[Item], shape: Shape, most: int = MOST_TERMS) -> Tfidf:
    terms, idf = {}, {}
    for name, view in views(shape).items():
        counter = CountVectorizer(analyzer=view, max_features=most)
        idf[name] = TfidfTransformer().fit(counter.fit_transform(items)).idf_.astype(np.float32)
        terms[name] = counter.get_feature_names_out().tolist()
    return Tfidf(shape, terms, idf)


def as_matrix(tfidf: Tfidf, items: Sequence[Item]) -> sparse.csr_matrix:
    columns, values = zip(*map(tfidf.row, items), strict=True)
    parts = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    return sparse.csr_matrix(parts, (len(items), sum(map(len, tfidf.terms.values()))))
