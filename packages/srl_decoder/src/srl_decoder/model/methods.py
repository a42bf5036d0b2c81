"""The paper's five methods: where a token's features come from, and what it may attend to."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rolemask_common.modeling.collate import take
from srl_decoder.features.examples import Example
from srl_decoder.model.batch import Batch


class Method(nn.Module):
    """`base`: h[t], with the whole sentence visible. Subclass it to add a method."""

    masks_frozen_layers = True
    """Whether `attention` holds in them too. Each record then has states of its own."""

    def build(self, hidden: int) -> int:
        """Make any parameters, and return the features' width."""
        return hidden

    def features(self, hidden: Tensor, batch: Batch) -> Tensor:
        """The last hidden states [B, L, hidden] → features [B, L, width]."""
        return hidden

    def visible(self, example: Example) -> int | None:
        """How many rows, from the start, are keys in every layer. None is all of them."""
        return None

    def attention(self, example: Example, allowed: np.ndarray) -> np.ndarray:
        """What each row attends to, [query, key], where `allowed` is what it otherwise would.

        It is made ahead, on the CPU, with no parameters.
        """
        return allowed


class Joined(Method):
    """h[t] joined with one vector for the whole record."""

    def summary(self, hidden: Tensor, batch: Batch) -> Tensor:
        """[B, 1, hidden]."""
        raise NotImplementedError

    def build(self, hidden: int) -> int:
        return 2 * hidden

    def features(self, hidden: Tensor, batch: Batch) -> Tensor:
        return torch.cat([hidden, self.summary(hidden, batch).expand_as(hidden)], dim=-1)


class EndOfSentence(Joined):
    """`eos`: the last real token."""

    def summary(self, hidden: Tensor, batch: Batch) -> Tensor:
        return take(hidden, batch.mask.sum(1, keepdim=True) - 1)


class Average(Joined):
    """`la`: the mean over real tokens."""

    def summary(self, hidden: Tensor, batch: Batch) -> Tensor:
        return sentence_mean(hidden, batch)


def sentence_mean(hidden: Tensor, batch: Batch) -> Tensor:
    real = batch.mask[..., None]
    return hidden.where(real, 0).sum(1, keepdim=True) / real.sum(1, keepdim=True)


class PredicateStart(Joined):
    """`ps`: the first id of the predicate's first word, or its last, which has seen the word."""

    def __init__(self, token: Literal["first", "last"] = "first") -> None:
        super().__init__()
        self.token = token

    def summary(self, hidden: Tensor, batch: Batch) -> Tensor:
        position = batch.predicate_first if self.token == "first" else batch.predicate_last
        return take(hidden, position[:, None])


class PredicateAttention(Method):
    """`ps-attn`: nothing after the predicate's first word is a key."""

    def visible(self, example: Example) -> int:
        return example.sentence.tagged.start + example.predicate.stop


METHODS: dict[str, type[Method]] = {
    "base": Method,
    "eos": EndOfSentence,
    "la": Average,
    "ps": PredicateStart,
    "ps-attn": PredicateAttention,
}
