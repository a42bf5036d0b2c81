"""What is computed once for a run: the mask probabilities, and the frozen layers' output."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from domain_mask.methods.strategies import MaskableCorpus
from domain_mask.model.batch import Example, text_batch
from domain_mask.model.encoder import Encoder
from domain_mask.model.tokens import Tokens
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.modeling.resident import States
from rolemask_common.modeling.store import Store

_SHARD_TOKENS = 16384


@dataclass(frozen=True)
class Caches:
    corpora: dict[str, MaskableCorpus]
    states: States | None
    texts: dict[str, list[Tokens]] = field(default_factory=dict)
    """Each corpus unmasked, those that the regime does not mask among them."""


class FrozenStates:
    """Labelled texts are never masked, so the frozen layers need to see each only once."""

    def __init__(
        self, model: Pretrained, layers: int, runtime: Runtime, batch_tokens: int | None
    ) -> None:
        self.model, self.layers, self.runtime = model, layers, runtime
        self.batch_tokens = batch_tokens or runtime.batch_tokens
        self.row_bytes: int = model.config.hidden_size * runtime.weight_dtype.itemsize
        identity = {"revision": model.revision, "encoder_layers": layers}
        self.store = Store("states", identity | {"precision": runtime.precision})

    def fill(self, texts: Iterable[Tokens]) -> States:
        distinct = sorted({text.key: text for text in texts}.values(), key=len, reverse=True)
        chunks = list(in_chunks(distinct, len, _SHARD_TOKENS))
        self.store.fill(chunks, self._compute, "Caching the frozen layers", self.row_bytes)
        return States(self.store, (text.key for text in distinct), self.runtime)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.model, self.layers).to(self.runtime.device, self.runtime.weight_dtype)

    @torch.no_grad()
    def _compute(self, texts: list[Tokens]) -> Iterator[Tensor]:
        padding = self.model.tokenizer.pad_token_id
        for part in self.runtime.micro_batches(texts, len, self.batch_tokens):
            batch = text_batch([Example(0, text) for text in part], padding, self.runtime.packing)
            batch = batch.to(self.runtime.device)
            with self.runtime.autocast():
                states = self._encoder.frozen_states(batch).to("cpu", self.runtime.weight_dtype)
            yield from (rows[: len(text)] for rows, text in zip(states, part, strict=True))
