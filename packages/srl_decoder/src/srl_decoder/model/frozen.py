"""The frozen layers' output: computed once per sentence, and cached."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rolemask_common.basics import arrays
from rolemask_common.basics.errors import UserError
from rolemask_common.modeling import hardware
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.modeling.collate import as_array
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.packing import Packing
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.modeling.resident import States
from rolemask_common.modeling.store import Store
from srl_decoder.features.examples import Example
from srl_decoder.features.plan import Plan
from srl_decoder.features.states import View, by_sentence, encode, rows_of
from srl_decoder.model.backbone import Layers

_SHARD_ROWS = 16384


class FrozenLayers:
    """Gives each example its states, from the cache after `fill` and from the model otherwise."""

    def __init__(self, model: Pretrained, plan: Plan, runtime: Runtime) -> None:
        self.model, self.plan, self.runtime = model, plan, runtime
        self.row_bytes: int = model.config.hidden_size * runtime.dtype.itemsize
        self.cached: States | None = None

    @cached_property
    def store(self) -> Store:
        # A view's key is its ids, which covers the text, the dictionary and the tokenizer.
        identity = {"revision": self.model.revision, "layers": self.plan.frozen}
        if getattr(self.model.config, "sliding_window", None):
            identity["sliding_window"] = self.model.family.sliding_window
        return Store("states", identity | {"dtype": str(self.runtime.dtype)})

    @cached_property
    def layers(self) -> Layers:
        self.check_fits()
        layers = Layers(self.model, range(self.plan.frozen), self.runtime.dtype, lowest=True)
        return layers.to(self.runtime.device).eval()

    @property
    def weight_bytes(self) -> int:
        size = self.model.layer_parameters(self.plan.frozen) + self.model.embedding_parameters
        return size * self.runtime.dtype.itemsize

    def check_fits(self) -> None:
        hardware.check_fits(self.model.name, self.weight_bytes, self.runtime.device)

    def fill(self, examples: Sequence[Example]) -> None:
        self.fill_views(map(View.of, examples))

    def fill_views(self, wanted: Iterable[View]) -> None:
        sentences = sorted(by_sentence(wanted), key=lambda views: -len(views[0]))
        chunks = in_chunks(sentences, lambda views: sum(map(len, views)), _SHARD_ROWS)
        views = [[view for views in chunk for view in views] for chunk in chunks]
        self.store.fill(views, self._compute, "Caching the frozen layers", self.row_bytes)
        if vars(self).pop("layers", None) is not None and self.runtime.device.type == "cuda":
            torch.cuda.empty_cache()
        self.cached = States(
            self.store, (view.key for part in views for view in part), self.runtime
        )

    def __call__(self, examples: Sequence[Example]) -> list[Tensor]:
        found = self.of_views([View.of(example) for example in examples])
        return [states[rows_of(example)] for states, example in zip(found, examples, strict=True)]

    def of_views(self, views: list[View]) -> list[Tensor]:
        return [self.cached[view.key] for view in views] if self.cached else self._compute(views)

    def _compute(self, views: list[View]) -> list[Tensor]:
        found = encode(views, self.run, self.runtime.micro_batches)
        return [torch.from_numpy(found[view.key]).to(self.runtime.dtype) for view in views]

    @torch.no_grad()
    def run(
        self, ids: np.ndarray, positions: np.ndarray, reach: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """As an `EncoderNetwork`."""
        device, layers = self.runtime.device, self.layers
        tokens, places, seen = (torch.from_numpy(one).to(device) for one in (ids, positions, reach))
        packing = Packing.of(lengths.tolist()).to(device) if self.runtime.packing else None
        hidden = as_array(layers.within_reach(layers.embed(tokens, places), seen, packing, places))
        if not np.isfinite(hidden[arrays.length_mask(lengths.tolist())]).all():
            raise UserError(
                f"{self.model.name} overflows in {self.runtime.precision}. "
                "Use --trainer.precision bf16-mixed or 32-true"
            )
        return hidden
