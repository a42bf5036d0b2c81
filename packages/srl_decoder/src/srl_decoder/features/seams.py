"""A labeller's networks, as functions of arrays. All that is around them needs only NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from srl_decoder.features.examples import Example, Rows


class EncoderNetwork(Protocol):
    def __call__(
        self, ids: np.ndarray, positions: np.ndarray, reach: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """The frozen layers: `ids` and `positions` [B, L], of `lengths` [B] → states [B, L, H].

        A token sees the first `reach` [B, L] tokens, or those of a method's own mask [B, L, L].
        """


class FinderNetwork(Protocol):
    def __call__(
        self, states: np.ndarray, codes: np.ndarray, real: np.ndarray, candidates: np.ndarray, /
    ) -> np.ndarray:
        """Words' `states` [B, W, H] and `codes` [B, W, 3], `real` where [B, W] → logits [N].

        Each of the `candidates` [N, 4] has its sentence, its first and last word, and its traits.
        """


class TaggerNetwork(Protocol):
    def __call__(
        self, states: np.ndarray, rows: Rows, examples: Sequence[Example]
    ) -> tuple[np.ndarray, Sequence[Mapping[str, Any]]]:
        """`states` [B, R, H] → emissions [B, L, tags], and more fields for each record.

        Only a user's own plug-ins read the `examples`.
        """


class ResolverNetwork(Protocol):
    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        """The arrays of `passages.Inputs` → logits [N, cases, the outside answers + C nouns]."""
