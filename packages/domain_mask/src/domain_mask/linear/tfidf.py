"""TF-IDF features: words, characters, and what a pair or two marked entities add."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from domain_mask.corpus.items import Item, Shape, marked_spans
from rolemask_common.modeling.segmenter import segmenter

_PIECE = 5000
"""MeCab slows down on a long text, so it gets this many characters at a time."""
_SKETCH = 1024


def wording(text: str) -> str:
    """What copies of a text share, whatever their case, spacing, punctuation and markers."""
    return re.sub(r"\W+", "", unicodedata.normalize("NFKC", text).lower())


def words_of(text: str, shape: Shape) -> list[str]:
    text = unicodedata.normalize("NFKC", text).lower()
    if shape.language != "Japanese":
        return re.findall(r"\w+|[^\w\s]+", text)
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return [piece[word.start : word.end] for piece in pieces for word in segmenter()(piece)]


def _grams(words: list[str], prefix: str) -> list[str]:
    return [prefix + gram for gram in (*words, *map(" ".join, pairwise(words)))]


def _by_words(item: Item, shape: Shape) -> list[str]:
    second = _grams(words_of(item.pair, shape), "2 ") if item.pair is not None else []
    return _grams(words_of(item.text, shape), "") + second


def _by_characters(item: Item, shape: Shape) -> Iterator[str]:
    sizes = (1, 2, 3) if shape.language == "Japanese" else (3, 4, 5)
    for word in unicodedata.normalize("NFKC", item.joined).lower().split():
        padded = f" {word} "
        yield from (padded[i : i + n] for n in sizes for i in range(len(padded) - n + 1))


def _by_overlap(item: Item, shape: Shape) -> list[str]:
    first, second = (set(words_of(text or "", shape)) for text in item)
    share = round(10 * len(first & second) / max(len(first | second), 1))
    levels = [f"{'over' if level <= share else 'under'} {level}" for level in range(1, 11)]
    return [*levels, *(f"new {word}" for word in sorted(second - first))]


def _by_markers(item: Item, shape: Shape) -> list[str]:
    if not (spans := marked_spans(item.text)):
        return []
    first, second, between = (words_of(item.text[start:end], shape) for start, end in spans)
    order = "<" if spans[0] < spans[1] else ">"
    before = words_of(item.text[: min(spans)[0]], shape)[-2:]
    terms = [*_grams(["^", *between, "$"], f"{order} "), *_grams(between, "between ")]
    terms += [*_grams(first[1:-1], "first "), *_grams(second[1:-1], "second ")]
    return [*terms, *_grams(before, "before "), f"{order} {min(len(between), 10)} apart"]


def _by_stems(item: Item, shape: Shape) -> list[str]:
    """An entity's words are often in only one text, but their first and last letters are not."""
    if not (spans := marked_spans(item.text)):
        return []
    first, second, between = (words_of(item.text[start:end], shape) for start, end in spans)
    parts = {"first": first[1:-1], "second": second[1:-1], "<>"[spans[0] > spans[1]]: between}
    placed = ((place, word) for place, words in parts.items() for word in words)
    return [f"{place} {end}" for place, word in placed for end in (f"{word[:4]}-", f"-{word[-3:]}")]


def views(shape: Shape) -> dict[str, Callable[[Item], Iterable[str]]]:
    found: dict[str, Callable[..., Iterable[str]]] = {"words": _by_words}
    if shape.markers:
        found |= {"markers": _by_markers, "stems": _by_stems}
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
    counts_unknown: bool = True
    """Whether unknown terms count towards a text's length, as the rarest known ones do.

    Otherwise one known word would make a text of unknown ones as sure as that word alone.
    """

    @classmethod
    def stored(
        cls,
        shape: Shape,
        terms: dict[str, list[str]],
        arrays: dict[str, np.ndarray],
        counts_unknown: bool = True,
    ) -> Self:
        return cls(shape, terms, {view: arrays[f"idf.{view}"] for view in terms}, counts_unknown)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {f"idf.{view}": idf for view, idf in self.idf.items()}

    @cached_property
    def _columns(self) -> dict[str, dict[str, int]]:
        return {view: {t: n for n, t in enumerate(terms)} for view, terms in self.terms.items()}

    @cached_property
    def _with_unknown(self) -> dict[str, np.ndarray]:
        """Each view's idf, and last that of an unknown term."""
        return {
            view: np.append(idf, idf.max(initial=1) * self.counts_unknown)
            for view, idf in self.idf.items()
        }

    def _weighed(self, item: Item) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
        """For each view, the item's terms, their columns (-1 if unknown) and their values."""
        first = 0
        own = {name: view for name, view in views(self.shape).items() if name in self.terms}
        for name, view in own.items():
            known, counts = self._columns[name], Counter(view(item))
            places = np.array([known.get(term, -1) for term in counts], dtype=int)
            values = (1 + np.log(list(counts.values()))) * self._with_unknown[name][places]
            values /= (np.linalg.norm(values) or 1) * len(own) ** 0.5
            yield list(counts), np.where(places < 0, -1, first + places), values
            first += len(known)

    def row(self, item: Item) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the item's known terms, in order, and their values."""
        _, by_view, values = zip(*self._weighed(item), strict=True)
        columns = np.concatenate(by_view)
        order = np.argsort(columns)[(columns < 0).sum() :]
        return columns[order], np.concatenate(values)[order]

    def scores(self, items: Sequence[Item], weights: np.ndarray) -> np.ndarray:
        return np.array([values @ weights[columns] for columns, values in map(self.row, items)])

    def __call__(self, items: Sequence[Item], with_unknown: bool = True) -> np.ndarray:
        """Short vectors with about the same cosines: each term is hashed to a place and a sign.

        A hashed term can be guessed, so vectors that will be stored go without the unknown ones.
        """
        vectors = np.zeros((len(items), _SKETCH), dtype=np.float32)
        for vector, item in zip(vectors, items, strict=True):
            for view, (terms, columns, values) in enumerate(self._weighed(item)):
                codes = np.array(
                    [zlib.crc32(f"{term} {view}".encode()) for term in terms], np.int64
                )
                signs = np.where(codes // _SKETCH % 2, 1, -1) * (with_unknown | (columns >= 0))
                np.add.at(vector, codes % _SKETCH, signs * values)
        return vectors
