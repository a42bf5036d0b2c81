"""P(t): how well the frozen pretrained model predicts each token."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import get_args

import torch
from torch import Tensor

from domain_mask.masks.masking import Floats
from domain_mask.masks.passes import LogProbs, Pass, Variant, exact_passes, merge_passes
from domain_mask.model.encoder import Encoder
from domain_mask.model.tokens import Tokens
from rolemask_common.errors import UserError
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.modeling.collate import length_mask, pad
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.modeling.store import Store

_SHARD_TOKENS = 2048
_HEAD_ROWS = 256


def log_probs_from(model: Pretrained, device: torch.device, cache: bool = True) -> LogProbs:
    """What a strategy calls if it wants P(t). Nothing is loaded until then."""

    def log_probs(texts: Sequence[Tokens], variant: Variant, spacing: int | None) -> list[Floats]:
        found = TokenScorer(model, variant, spacing, device, cache)(texts)
        return [values.double().numpy() for values in found]

    return log_probs


class TokenScorer:
    """Log-probabilities of the tokens between a text's special tokens, always in fp32."""

    def __init__(
        self,
        model: Pretrained,
        variant: Variant = "word-l2r",
        spacing: int | None = None,
        device: torch.device | str = "cpu",
        cache: bool = True,
    ) -> None:
        if variant not in get_args(Variant):
            raise UserError(f"variant {variant!r} is none of {', '.join(get_args(Variant))}")
        if spacing is not None and spacing < 2:
            raise UserError(f"spacing must be at least 2 words, not {spacing}")
        self.model, self.variant, self.spacing = model, variant, spacing
        self.device = torch.device(device)
        # A CPU is fastest on batches that fit its own cache.
        self.batch_tokens = 1536 if self.device.type == "cpu" else 32768
        identity = {"revision": model.revision, "variant": variant, "spacing": spacing}
        self.store = Store("scores", identity) if cache else None

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.model).to(self.device).eval()

    def __call__(self, texts: Sequence[Tokens]) -> list[Tensor]:
        distinct = sorted({text.key: text for text in texts}.values(), key=len, reverse=True)
        if self.store is None:
            found = dict(zip((text.key for text in distinct), self._score(distinct), strict=True))
            return [found[text.key] for text in texts]
        self.store.fill(
            list(in_chunks(distinct, len, _SHARD_TOKENS)),
            self._score,
            "Scoring tokens",
            row_bytes=4,
            cost=lambda text: len(text) ** (1 if self.spacing else 2),
        )
        return [self.store[text.key] for text in texts]

    def passes(self, text: Tokens) -> list[Pass]:
        passes = exact_passes(text.words, self.variant)
        return merge_passes(passes, text.words, self.spacing) if self.spacing else passes

    def _score(self, texts: list[Tokens]) -> Iterator[Tensor]:
        """Score texts that are sorted by length, a few at a time so that the head runs full."""
        for group in in_chunks(texts, len, _HEAD_ROWS):
            yield from self._score_group(group)

    @torch.no_grad()
    def _score_group(self, texts: list[Tokens]) -> Sequence[Tensor]:
        sizes = [len(text.words) for text in texts]
        features = torch.empty(sum(sizes), self.encoder.width, device=self.device)
        rows = [
            (text, sum(sizes[:i]), one) for i, text in enumerate(texts) for one in self.passes(text)
        ]
        # Copies of texts that are equally long need no padding and no attention mask.
        for _, same in groupby(rows, key=lambda row: len(row[0])):
            for batch in in_chunks(same, lambda row: len(row[0]), self.batch_tokens):
                ids = torch.tensor([text.ids for text, _, _ in batch])
                for row, (_, _, one) in zip(ids, batch, strict=True):
                    row[1:][one.masked] = self.model.tokenizer.mask_token_id
                scored = [one.scored for _, _, one in batch]
                hidden = self.encoder.lower(ids.to(self.device), None)
                hidden = self.encoder.upper(hidden, None, pad(scored).to(self.device) + 1)
                slots = [first + token for _, first, one in batch for token in one.scored]
                features[slots] = hidden[length_mask([len(s) for s in scored])]
        targets = torch.tensor([t for text in texts for t in text.ids[1:-1]], dtype=torch.long)
        log_probs = [
            self.encoder.vocabulary_head(part).log_softmax(-1).gather(1, wanted[:, None])[:, 0]
            for part, wanted in zip(
                features.split(2 * _HEAD_ROWS),
                targets.to(self.device).split(2 * _HEAD_ROWS),
                strict=True,
            )
        ]
        return torch.cat(log_probs).cpu().split(sizes)
