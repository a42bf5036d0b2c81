"""Padding and probabilities, in NumPy."""

from collections.abc import Sequence

import numpy as np


def pad(rows: Sequence[Sequence[int]], value: int = 0) -> np.ndarray:
    """[batch, longest], padded on the right."""
    padded = np.full((len(rows), max(map(len, rows))), value, dtype=np.int64)
    for into, row in zip(padded, rows, strict=True):
        into[: len(row)] = row
    return padded


def pad_states(rows: Sequence[np.ndarray]) -> np.ndarray:
    """[batch, longest, hidden], padded on the right with zeros."""
    padded = np.zeros((len(rows), max(map(len, rows)), rows[0].shape[1]), rows[0].dtype)
    for into, row in zip(padded, rows, strict=True):
        into[: len(row)] = row
    return padded


def pad_masks(masks: Sequence[np.ndarray]) -> np.ndarray:
    """[batch, query, key]. A query that has no key, as padding has none, sees itself."""
    width = max(map(len, masks))
    padded = np.stack([np.pad(mask, (0, width - len(mask))) for mask in masks])
    return np.where(padded.any(-1, keepdims=True), padded, np.eye(width, dtype=bool))


def length_mask(lengths: Sequence[int]) -> np.ndarray:
    """[batch, longest], true at real tokens."""
    return np.arange(max(lengths)) < np.array(lengths)[:, None]


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
