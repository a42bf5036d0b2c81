"""Token scores and mask probabilities for plain texts."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch

from domain_mask.masks.likelihood import TokenScorer
from domain_mask.masks.masking import Floats
from domain_mask.masks.passes import Variant
from domain_mask.methods.strategies import (
    STRATEGIES,
    Knowledge,
    PseudoLikelihood,
    Strategy,
    check_rate,
    mask_probabilities,
)
from domain_mask.model.tokens import Tokenizer, Tokens, find_model
from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.hardware import pick_device
from rolemask_common.provenance import plugins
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
    """Says how well a pretrained model predicts each token, and how often it would be masked."""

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
        strategy: Spec = "plt",
    ) -> None:
        """A text of over `max_length` tokens is scored in windows or, without `windows`, cut."""
        check_rate(mean)
        found = find_model(model)
        self._mean, self._protect, self._windows = mean, protect, windows
        self._tokenizer = Tokenizer(found.vocabulary, max_length)
        self._strategy = plugins.build(strategy, Strategy, STRATEGIES)
        if isinstance(self._strategy, PseudoLikelihood):
            if isinstance(strategy, str) and strategy in STRATEGIES:
                self._strategy.variant, self._strategy.spacing = variant, spacing
            variant, spacing = self._strategy.variant, self._strategy.spacing
        self._new_scorer = partial(TokenScorer, found, device=pick_device(device), cache=cache)
        self._own = variant, spacing
        self._scorer = self._new_scorer(*self._own)

    @property
    def needs_whole_corpus(self) -> bool:
        """Whether a text's mask probabilities may depend on the other texts of the call."""
        return type(self._strategy).fit not in (Strategy.fit, PseudoLikelihood.fit, Knowledge.fit)

    def _log_probs(
        self, texts: Sequence[Tokens], variant: Variant, spacing: int | None
    ) -> list[Floats]:
        windows = list(map(self._tokenizer.split, texts))
        is_own = (variant, spacing) == self._own
        scorer = self._scorer if is_own else self._new_scorer(variant, spacing)
        found = iter(scorer([window for own in windows for window in own]))
        return [torch.cat([next(found) for _ in own]).double().numpy() for own in windows]

    def __call__(self, texts: Sequence[str]) -> list[ScoredText]:
        read = self._tokenizer.whole if self._windows else self._tokenizer
        tokenized = [read(text) for text in given_texts(texts)]
        log_probs, strategy = self._log_probs(tokenized, *self._own), copy.copy(self._strategy)

        def known_or_new(
            some: Sequence[Tokens], variant: Variant, spacing: int | None
        ) -> list[Floats]:
            is_known = some is tokenized and (variant, spacing) == self._own
            return log_probs if is_known else self._log_probs(some, variant, spacing)

        strategy.fit(tokenized, known_or_new)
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
