"""TF-IDF features: words, characters, and what a pair or two marked entities add."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from domain_mask.corpus.items import Item, Shape, marked_spans
from rolemask_common.words import segmenter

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


def views(shape: Shape) -> dict[str, Callable[[Item], Iterable[str]]]:
    found: dict[str, Callable[..., Iterable[str]]] = {"words": _by_words}
    if shape.markers:
        found["markers"] = _by_markers
    else:
        found["characters"] = _by_characters
    if shape.pairs:
        found["overlap"] = _by_overlap
    return {name: partial(view, shape=shape) for name, view in found.items()}


@dataclass
class Tfidf:
    """Each view has its own terms, and counts as much as any other."""

    shape: Shape
    terms: dict[str, list[str]]
    idf: dict[str, np.ndarray]

    @classmethod
    def stored(
        cls, shape: Shape, terms: dict[str, list[str]], arrays: dict[str, np.ndarray]
    ) -> Self:
        return cls(shape, terms, {view: arrays[f"idf.{view}"] for view in terms})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {f"idf.{view}": idf for view, idf in self.idf.items()}

    @cached_property
    def _columns(self) -> dict[str, dict[str, int]]:
        return {view: {t: n for n, t in enumerate(terms)} for view, terms in self.terms.items()}

    def row(self, item: Item) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the item's terms, in order, and their values."""
        columns, values, first, own = [], [], 0, views(self.shape)
        for name, view in own.items():
            known = self._columns[name]
            found = [known[term] for term in view(item) if term in known]
            terms, counts = np.unique(np.array(found, dtype=int), return_counts=True)
            weights = (1 + np.log(counts)) * self.idf[name][terms]
            columns.append(first + terms)
            values.append(weights / (np.linalg.norm(weights) or 1) / len(own) ** 0.5)
            first += len(known)
        return np.concatenate(columns), np.concatenate(values)

    def scores(self, items: Sequence[Item], weights: np.ndarray) -> np.ndarray:
        return np.array([values @ weights[columns] for columns, values in map(self.row, items)])
