"""A frozen encoder's pooled states as features. A long text is read in windows, and never cut."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel

from domain_mask.blend.items import Item, Shape, marked_spans
from rolemask_common.modeling.batching import by_token_count, in_chunks
from rolemask_common.modeling.collate import length_mask, pad
from rolemask_common.modeling.hardware import Runtime, attention_without_plans
from rolemask_common.modeling.network import find_again
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.modeling.sentence_encoders import Reading
from rolemask_common.modeling.store import Store
from rolemask_common.offsets import encode, special_ends
from rolemask_common.storage.files import digest

_SHARD_CHARACTERS = 40_000


@dataclass(frozen=True)
class _Text:
    text: str

    @cached_property
    def key(self) -> str:
        return digest(self.text)

    def __len__(self) -> int:
        return 1


@dataclass(frozen=True)
class _Window:
    """`members` [parts, tokens] says which tokens count for each mean."""

    number: int
    ids: list[int]
    members: Tensor


class Embedder:
    """The encoder's first `layers` layers."""

    def __init__(
        self, model: Pretrained, layers: int, reading: Reading, shape: Shape, runtime: Runtime
    ) -> None:
        self.model, self.layers, self.reading = model, layers, reading
        self.shape, self.runtime = shape, runtime
        self.parts = 4 if shape.markers else 1
        self.characters, self.seconds = 0, 0.0
        """The work that it has done, without what came from the cache."""

    @property
    def about(self) -> dict[str, object]:
        """What `described` takes."""
        own = {"kind": "encoder", "layers": self.layers, "reading": asdict(self.reading)}
        return {**own, **self.model.identity}

    @classmethod
    def described(
        cls, about: dict[str, Any], shape: Shape, runtime: Runtime, moved_to: str | None = None
    ) -> Self:
        model = find_again(about["name"], about["revision"], moved_to)
        return cls(model, about["layers"], Reading(**about["reading"]), shape, runtime)

    @cached_property
    def _encoder(self) -> nn.Module:
        options = {"num_hidden_layers": self.layers, "dtype": torch.float32}
        if kinds := getattr(self.model.config, "layer_types", None):
            options["layer_types"] = kinds[: self.layers]
        encoder = self.model.model(AutoModel, "pooler.", **options)
        return encoder.to(self.runtime.device).eval()

    def __call__(self, items: Sequence[Item], cache: bool = False) -> np.ndarray:
        """With `cache`, an interruption loses little of the work."""
        texts = {text: _Text(text) for item in items for text in item if text is not None}
        distinct = sorted(texts.values(), key=lambda one: -len(one.text))
        vectors = self._cached(distinct) if cache else self._means(distinct)
        found = dict(zip((one.text for one in distinct), vectors, strict=True))
        first = torch.cat([found[item.text] for item in items])
        if not self.shape.pairs:
            return first.numpy()
        second = torch.cat([found[item.pair or ""] for item in items])
        return torch.cat([first, second, (first - second).abs(), first * second], 1).numpy()

    def _cached(self, texts: list[_Text]) -> list[Tensor]:
        identity = {"revision": self.model.revision, "layer": self.layers, **asdict(self.reading)}
        store = Store("states", identity | {"parts": self.parts, "dtype": str(self.runtime.dtype)})
        chunks = list(in_chunks(texts, lambda one: len(one.text), _SHARD_CHARACTERS))
        size = 4 * self.parts * self.model.config.hidden_size
        title = f"Encoding with {self.model.name}"
        store.fill(chunks, self._means, title, size, cost=lambda one: len(one.text))
        return [store[one.key] for one in texts]

    @torch.no_grad()
    def _means(self, texts: list[_Text]) -> list[Tensor]:
        """[1, parts × hidden] for each text. Each part has length 1, or 0 if it has no token."""
        device, padding = self.runtime.device, self.model.tokenizer.pad_token_id or 0
        encoder, started = self._encoder, time.monotonic()
        sums = torch.zeros(len(texts), self.parts, self.model.config.hidden_size)
        windows = [w for number, one in enumerate(texts) for w in self._windows(number, one.text)]
        for batch in by_token_count(windows, lambda w: len(w.ids), self.runtime.batch_tokens):
            self.model.check_ids(token for window in batch for token in window.ids)
            ids = pad([window.ids for window in batch], padding).to(device)
            mask = length_mask([len(window.ids) for window in batch]).to(device)
            with attention_without_plans(), self.runtime.autocast():
                states = encoder(input_ids=ids, attention_mask=mask)[0]
            for window, own in zip(batch, states.float().cpu(), strict=True):
                sums[window.number] += self._pooled(own[: len(window.ids)], window.members)
        self.characters += sum(len(one.text) for one in texts)
        self.seconds += time.monotonic() - started
        return list(F.normalize(sums, dim=-1).flatten(1).split(1))

    def _pooled(self, states: Tensor, members: Tensor) -> Tensor:
        """[parts, hidden], each times its number of tokens, so that windows can be summed."""
        sums = members @ states
        if self.reading.pooling != "mean":
            own = states[members[0] > 0]
            sums[0] = len(own) * (own[0] if self.reading.pooling == "cls" else own.amax(0))
        return sums

    def _windows(self, number: int, text: str) -> list[_Window]:
        backend, reading = self.model.tokenizer, self.reading
        text = reading.prefix + (text.lower() if reading.lower_case else text)
        tokens, (first, last) = encode(backend, text), special_ends(backend)
        # The space that ends a prefix may belong to the text's first token.
        prefix_end = len(reading.prefix.rstrip())
        opening = [first, *(token.id for token in tokens if token.span[0] < prefix_end)]
        tokens = tokens[len(opening) - 1 :]
        ids, ends = [t.id for t in tokens], torch.tensor([t.span[1] for t in tokens])
        spans = (marked_spans(text) or [(0, 0)] * 3) if self.shape.markers else []
        members = torch.stack([ends >= 0, *((a < ends) & (ends <= b) for a, b in spans)]).float()
        longest = min(reading.window, self.model.config.max_position_embeddings - 2)
        size, windows = max(1, longest - len(opening) - 1), []
        for start in range(0, max(len(ids), 1), size):
            own = F.pad(members[:, start : start + size], (len(opening), 1))
            # Sentence encoders were trained with the special tokens in their mean.
            own[0, len(opening) if prefix_end and not reading.pools_prefix else 0 :] = 1
            windows.append(_Window(number, [*opening, *ids[start : start + size], last], own))
        return windows
