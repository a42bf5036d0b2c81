"""Token scores and mask probabilities for plain texts."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from domain_mask.masks.likelihood import TokenScorer
from domain_mask.masks.passes import Variant
from domain_mask.model.tokens import Tokenizer, find_model
from domain_mask.strategies import PseudoLikelihood, check_rate, mask_probabilities
from rolemask_common.modeling.hardware import pick_device
from rolemask_common.storage.tables import given_texts


@dataclass(frozen=True)
class ScoredText:
    """The lists leave out the special tokens around a text. `cut` counts tokens past the limit."""

    text: str
    tokens: list[str]
    log_probs: list[float]
    mask_probs: list[float]
    offsets: list[tuple[int, int]]
    cut: int


class Scorer:
    """Says how well a pretrained model predicts each token, and how often `plt` would mask it."""

    def __init__(
        self,
        model: str,
        *,
        variant: Variant = "word-l2r",
        mean: float = 0.15,
        protect: Sequence[str] = (),
        spacing: int | None = None,
        max_length: int | None = None,
        device: str | None = None,
        cache: bool = True,
        windows: bool = True,
    ) -> None:
        """A text of over `max_length` tokens is scored in windows or, without `windows`, cut."""
        check_rate(mean)
        found = find_model(model)
        self._mean, self._protect, self._windows = mean, protect, windows
        self._tokenizer = Tokenizer(found, max_length)
        self._scorer = TokenScorer(found, variant, spacing, pick_device(device), cache)

    def __call__(self, texts: Sequence[str]) -> list[ScoredText]:
        read = self._tokenizer.whole if self._windows else self._tokenizer
        tokenized = [read(text) for text in given_texts(texts)]
        windows = list(map(self._tokenizer.split, tokenized))
        found = iter(self._scorer([window for own in windows for window in own]))
        log_probs = [torch.cat([next(found) for _ in own]).double().numpy() for own in windows]
        strategy = PseudoLikelihood()
        strategy.fit(tokenized, lambda *_: log_probs)
        return [
            ScoredText(
                text.text,
                self._tokenizer.pieces(text),
                values.tolist(),
                mask_probabilities(strategy, text, self._mean, self._protect).tolist(),
                list(text.offsets),
                text.cut,
            )
            for text, values in zip(tokenized, log_probs, strict=True)
        ]
