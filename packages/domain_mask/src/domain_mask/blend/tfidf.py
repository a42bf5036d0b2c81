"""TF-IDF features: words, characters, and what a pair or two marked entities add."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

from domain_mask.blend.items import Item, Shape, marked_spans
from rolemask_common.words import segmenter

MOST_TERMS = 60_000

_PIECE = 5000
"""MeCab slows down on a long text, so it gets this many characters at a time."""


def _words(text: str, shape: Shape) -> list[str]:
    text = unicodedata.normalize("NFKC", text).lower()
    if shape.language != "Japanese":
        return re.findall(r"\w+|[^\w\s]+", text)
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return [piece[word.start : word.end] for piece in pieces for word in segmenter()(piece)]


def _grams(words: list[str], prefix: str) -> list[str]:
    return [prefix + gram for gram in (*words, *map(" ".join, pairwise(words)))]


def _by_words(item: Item, shape: Shape) -> list[str]:
    second = _grams(_words(item.pair, shape), "2 ") if item.pair is not None else []
    return _grams(_words(item.text, shape), "") + second


def _by_characters(item: Item, shape: Shape) -> Iterator[str]:
    sizes = (1, 2, 3) if shape.language == "Japanese" else (3, 4, 5)
    for word in unicodedata.normalize("NFKC", item.joined).lower().split():
        padded = f" {word} "
        yield from (padded[i : i + n] for n in sizes for i in range(len(padded) - n + 1))


def _by_overlap(item: Item, shape: Shape) -> list[str]:
    first, second = (set(_words(text or "", shape)) for text in item)
    share = round(10 * len(first & second) / max(len(first | second), 1))
    levels = [f"{'over' if level <= share else 'under'} {level}" for level in range(1, 11)]
    return [*levels, *(f"new {word}" for word in sorted(second - first))]


def _by_markers(item: Item, shape: Shape) -> list[str]:
    if not (spans := marked_spans(item.text)):
        return []
    first, second, between = (_words(item.text[start:end], shape) for start, end in spans)
    order = "<" if spans[0] < spans[1] else ">"
    before = _words(item.text[: min(spans)[0]], shape)[-2:]
    terms = [*_grams(["^", *between, "$"], f"{order} "), *_grams(between, "between ")]
    terms += [*_grams(first[1:-1], "first "), *_grams(second[1:-1], "second ")]
    return [*terms, *_grams(before, "before "), f"{order} {min(len(between), 10)} apart"]


def _views(shape: Shape) -> dict[str, Callable[[Item], object]]:
    views: dict[str, Callable[..., object]] = {"words": _by_words}
    if shape.markers:
        views["markers"] = _by_markers
    else:
        views["characters"] = _by_characters
    if shape.pairs:
        views["overlap"] = _by_overlap
    return {name: partial(view, shape=shape) for name, view in views.items()}


@dataclass
class Tfidf:
    """Each view has its own terms, and counts as much as any other."""

    shape: Shape
    terms: dict[str, list[str]]
    idf: dict[str, np.ndarray]

    @classmethod
    def fit(cls, items: Sequence[Item], shape: Shape, most: int = MOST_TERMS) -> Self:
        fitted = cls(shape, {}, {})
        for name, view in _views(shape).items():
            counter = CountVectorizer(analyzer=view, max_features=most)
            counts = counter.fit_transform(items)
            fitted.terms[name] = counter.get_feature_names_out().tolist()
            fitted.idf[name] = TfidfTransformer().fit(counts).idf_.astype(np.float32)
        return fitted

    @classmethod
    def stored(
        cls, shape: Shape, terms: dict[str, list[str]], arrays: dict[str, np.ndarray]
    ) -> Self:
        return cls(shape, terms, {view: arrays[f"idf.{view}"] for view in terms})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {f"idf.{view}": idf for view, idf in self.idf.items()}

    def __call__(self, items: Sequence[Item]) -> sparse.csr_matrix:
        blocks = []
        for name, view in _views(self.shape).items():
            counter = CountVectorizer(analyzer=view, vocabulary=self.terms[name], dtype=np.float64)
            counts = counter.transform(items)
            counts.data = (1 + np.log(counts.data)) * self.idf[name][counts.indices]
            blocks.append(normalize(counts))
        return sparse.hstack(blocks, format="csr") / len(blocks) ** 0.5
