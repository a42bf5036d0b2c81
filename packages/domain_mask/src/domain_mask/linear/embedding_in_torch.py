"""A frozen encoder in torch, whose vectors can be cached."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel

from domain_mask.corpus.items import Item, Shape
from domain_mask.linear.embedding import Embedder
from rolemask_common.modeling.batching import Batching, in_chunks
from rolemask_common.modeling.collate import as_array
from rolemask_common.modeling.deadline import check_time
from rolemask_common.modeling.hardware import Runtime, attention_without_plans
from rolemask_common.modeling.network import find_again
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.modeling.sentence_encoders import Reading
from rolemask_common.modeling.store import Store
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


class TorchEmbedder(Embedder):
    """The encoder's first `layers` layers. With `cache`, an interruption loses little."""

    def __init__(
        self,
        model: Pretrained,
        layers: int,
        reading: Reading,
        shape: Shape,
        runtime: Runtime,
        cache: bool = False,
    ) -> None:
        longest, batching = model.config.max_position_embeddings - 2, Batching(runtime.batch_tokens)
        super().__init__(self._run, model.vocabulary, longest, reading, shape, batching)
        self.model, self.layers, self.runtime, self.cache = model, layers, runtime, cache
        self.characters, self.seconds = 0, 0.0
        """The work that it has done, without what came from the cache."""

    @property
    def about(self) -> dict[str, object]:
        """What `described` takes."""
        own = {"kind": "encoder", "layers": self.layers, "reading": asdict(self.reading)}
        return {**own, **self.model.identity}

    @classmethod
    def described(
        cls,
        about: dict[str, Any],
        shape: Shape,
        runtime: Runtime,
        moved_to: str | None = None,
        cache: bool = False,
    ) -> Self:
        model = find_again(about["name"], about["revision"], moved_to)
        return cls(model, about["layers"], Reading(**about["reading"]), shape, runtime, cache)

    @cached_property
    def encoder(self) -> nn.Module:
        options = {"num_hidden_layers": self.layers, "dtype": torch.float32}
        if kinds := getattr(self.model.config, "layer_types", None):
            options["layer_types"] = kinds[: self.layers]
        encoder = self.model.model(AutoModel, "pooler.", **options)
        return encoder.to(self.runtime.device).eval()

    @torch.no_grad()
    def _run(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        check_time()
        tokens, real = (torch.from_numpy(one).to(self.runtime.device) for one in (ids, mask))
        with attention_without_plans(), self.runtime.autocast():
            return as_array(self.states(tokens, real))

    def states(self, ids: Tensor, mask: Tensor) -> Tensor:
        # DeBERTa's convolution subtracts the mask from 1.
        return self.encoder(input_ids=ids, attention_mask=mask.long())[0]

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        if not self.cache:
            return super().vectors(texts)
        store, keyed = self._store(), list(map(_Text, texts))
        chunks = list(in_chunks(keyed, lambda one: len(one.text), _SHARD_CHARACTERS))
        size = 4 * self._parts * self.model.config.hidden_size
        title = f"Encoding with {self.model.name}"
        store.fill(chunks, self._timed, title, size, cost=lambda one: len(one.text))
        return torch.cat([store[one.key] for one in keyed]).numpy()

    def uncached(self, items: Sequence[Item]) -> np.ndarray:
        """For each item, its characters that the cache has no vector for."""
        store = self._store()
        texts = ([text for text in self.shown(item) if text is not None] for item in items)
        return np.array([sum(len(t) for t in own if _Text(t).key not in store) for own in texts])

    @property
    def _parts(self) -> int:
        return 4 if self.shape.markers else 1

    def _store(self) -> Store:
        identity = {"revision": self.model.revision, "layer": self.layers, **asdict(self.reading)}
        # That acts on a text before it is looked up.
        del identity["hides_numbers"]
        return Store("states", identity | {"parts": self._parts, "dtype": str(self.runtime.dtype)})

    def _timed(self, texts: list[_Text]) -> Sequence[Tensor]:
        _, started = self.encoder, time.monotonic()
        vectors = super().vectors([one.text for one in texts])
        self.characters += sum(len(one.text) for one in texts)
        self.seconds += time.monotonic() - started
        return torch.from_numpy(vectors).split(1)
