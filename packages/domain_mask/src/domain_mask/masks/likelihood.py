"""P(t): how well the frozen pretrained model predicts each token."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple, get_args

import torch
from torch import Tensor

from domain_mask.masks.masking import Floats
from domain_mask.masks.passes import LogProbs, Pass, Variant, exact_passes, merge_passes
from domain_mask.model.batch import MaskedText, masked_batch
from domain_mask.model.encoder import Encoder
from domain_mask.model.tokens import Tokens
from rolemask_common.basics.errors import UserError
from rolemask_common.modeling.batching import by_rows, in_chunks
from rolemask_common.modeling.onednn import wide_products
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.modeling.store import Store

_SHARD_TOKENS = 2048


def log_probs_from(
    model: Pretrained, device: torch.device, cache: bool = True, packing: bool | None = None
) -> LogProbs:
    """What a strategy calls if it wants P(t). Nothing is loaded until then."""

    def log_probs(texts: Sequence[Tokens], variant: Variant, spacing: int | None) -> list[Floats]:
        found = TokenScorer(model, variant, spacing, device, cache, packing)(texts)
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
        packing: bool | None = None,
    ) -> None:
        if variant not in get_args(Variant):
            raise UserError(f"variant {variant!r} is none of {', '.join(get_args(Variant))}")
        if spacing is not None and spacing < 2:
            raise UserError(f"spacing must be at least 2 words, not {spacing}")
        model.vocabulary.check_ids([model.tokenizer.mask_token_id or 0])
        self.model, self.variant, self.spacing = model, variant, spacing
        self.device = torch.device(device)
        # A CPU is fastest on batches that fit its own cache.
        on_cpu = self.device.type == "cpu"
        self.batch_tokens, self._head_rows = (1536, 512) if on_cpu else (32768, 2048)
        self.packing = not on_cpu if packing is None else packing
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
        for group in in_chunks(texts, len, self._head_rows // 2):
            with wide_products(self.device):
                scores = self._score_group(group)
            yield from scores

    @torch.no_grad()
    def _score_group(self, texts: list[Tokens]) -> Sequence[Tensor]:
        sizes, tokenizer = [len(text.words) for text in texts], self.model.tokenizer
        copies = [
            _Copy(_masked(text, one, tokenizer.mask_token_id), [first + t for t in one.scored])
            for text, first in zip(texts, accumulate(sizes, initial=0), strict=False)
            for one in self.passes(text)
        ]
        features = torch.empty(sum(sizes), self.encoder.width, device=self.device)
        for part in self._micro_batches(copies):
            batch = masked_batch([copy.text for copy in part], tokenizer.pad_token_id, self.packing)
            slots = torch.tensor([slot for copy in part for slot in copy.slots], device=self.device)
            features[slots] = self.encoder(batch.to(self.device))[: len(slots)]
        targets = torch.tensor([t for text in texts for t in text.ids[1:-1]], dtype=torch.long)
        log_probs = [
            self.encoder.vocabulary_head(part).log_softmax(-1).gather(1, wanted[:, None])[:, 0]
            for part, wanted in zip(
                features.split(self._head_rows),
                targets.to(self.device).split(self._head_rows),
                strict=True,
            )
        ]
        return torch.cat(log_probs).cpu().split(sizes)

    def _micro_batches(self, copies: list["_Copy"]) -> list[list["_Copy"]]:
        if self.packing:
            return by_rows(copies, _Copy.length, self.batch_tokens)
        # Copies of texts that are equally long need no padding and no attention mask.
        groups = groupby(copies, key=_Copy.length)
        return [b for _, same in groups for b in in_chunks(same, _Copy.length, self.batch_tokens)]


def mlm_losses(
    texts: Sequence[Tokens], pretrained: TokenScorer, trained: TokenScorer
) -> dict[str, float]:
    """The mean of −log P(t): over all tokens, and over the tenth that was predicted worst."""
    before, after = (-torch.cat(scorer(texts)).double() for scorer in (pretrained, trained))
    worst = before.argsort(descending=True, stable=True)[: max(1, len(before) // 10)]
    return {"mlm_loss": float(after.mean()), "mlm_loss_worst": float(after[worst].mean())}


class _Copy(NamedTuple):
    """A text with one pass's masks, and where its scored tokens are among all that are scored."""

    text: MaskedText
    slots: list[int]

    def length(self) -> int:
        return len(self.text)


def _masked(text: Tokens, one: Pass, mask_id: int) -> MaskedText:
    ids = list(text.ids)
    for token in one.masked:
        ids[token + 1] = mask_id
    chosen = [token + 1 for token in one.scored]
    return MaskedText(ids, chosen, [text.ids[position] for position in chosen])
