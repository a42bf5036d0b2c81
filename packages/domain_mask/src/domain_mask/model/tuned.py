"""A fine-tuned network's probabilities. The network is a function of arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from domain_mask.model.tokens import Tokenizer
from rolemask_common.basics.arrays import length_mask, pad, softmax
from rolemask_common.modeling.batching import Batching

TunedNetwork = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Ids and their mask [texts, length] → logits [texts, labels]."""

_BATCH_TOKENS = 4096


@dataclass
class Tuned:
    labels: list[str]
    tokenizer: Tokenizer
    network: TunedNetwork
    batching: Batching

    def probabilities(self, texts: Sequence[str], windows: bool) -> tuple[np.ndarray, list[int]]:
        """[texts, labels], and each text's tokens past the limit.

        With `windows`, a long text's probabilities are the mean over its windows, by their length.
        """
        split = self.tokenizer.windows if windows else lambda text: [self.tokenizer(text)]
        parts = [(number, tokens) for number, text in enumerate(texts) for tokens in split(text)]
        sums, cut = np.zeros((len(texts), len(self.labels))), [0] * len(texts)
        sizes, padding = np.zeros((len(texts), 1)), self.tokenizer.vocabulary.padding
        for batch in self.batching(parts, lambda part: len(part[1]), _BATCH_TOKENS):
            ids = [tokens.ids for _, tokens in batch]
            logits = self.network(pad(ids, padding), length_mask(list(map(len, ids))))
            for (number, tokens), row in zip(batch, softmax(logits.astype(float)), strict=True):
                weight = len(tokens) if windows else 1
                sums[number] += weight * row
                sizes[number] += weight
                cut[number] += tokens.cut
        return sums / sizes, cut
