"""The trained network: the top layers, a method's features, a linear map and the CRF."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.collate import as_array, take
from rolemask_common.modeling.network import Network, add_lora
from rolemask_common.modeling.pretrained import Pretrained
from srl_decoder.corpus.records import Record
from srl_decoder.model.backbone import Layers, reach_of
from srl_decoder.model.batch import Batch
from srl_decoder.model.crf import CRF
from srl_decoder.model.options import Fields, Sizes
from srl_decoder.model.recipe import Recipe


class Tagger(Network):
    program = "srl-decoder"

    def __init__(
        self,
        pretrained: Pretrained,
        dictionary: str,
        method: Spec,
        options: list[Spec],
        roles: list[str],
        frames: list[str],
        prefixed_words: bool,
    ) -> None:
        recipe = Recipe(pretrained, dictionary, method, options, roles, frames, prefixed_words)
        super().__init__(pretrained, recipe.design)
        self.recipe, plan = recipe, recipe.plan
        self.top = Layers(pretrained, range(plan.frozen, plan.layers), torch.float32, lowest=False)
        if plan.lora_rank:
            add_lora(self.top.layers, plan.lora_rank)
        self.method, self.options = recipe.method, nn.ModuleList(recipe.options)
        self.head = _build_head(recipe)
        self.crf = CRF(recipe.tags)
        self.train()

    @classmethod
    def plug_ins(cls, design: Mapping[str, Any]) -> list[Spec]:
        return [design["method"], *design["options"]]

    def compile_layers(self) -> None:
        for layer in self.top.layers:
            layer.compile()

    def features(self, batch: Batch) -> Tensor:
        states = batch.states.to(self.head.weight.dtype)
        for option in self.recipe.options:
            states = option.inputs(states, batch)
        causal = not self.recipe.plan.bidirectional
        reach = reach_of(batch.keys, causal) if batch.attends is None else batch.attends
        hidden = take(self.top.within_reach(states, reach, batch.packing), batch.tagged)
        for option in self.recipe.options:
            hidden = option.outputs(hidden, batch)
        features = self.method.features(hidden, batch)
        for option in self.recipe.options:
            features = option.features(features, batch)
        return features

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Features [B, L, width] and emissions [B, L, tags]."""
        features = self.features(batch)
        emissions = self.head(features)
        for option in self.recipe.options:
            emissions = option.emissions(emissions, batch)
        return features, emissions

    def loss(self, batch: Batch) -> Tensor:
        """The negative log-likelihood, summed over the batch's records."""
        return self.loss_of(*self(batch), batch=batch)

    def loss_of(self, features: Tensor, emissions: Tensor, *, batch: Batch) -> Tensor:
        others = sum(option.loss(features, batch) for option in self.recipe.options)
        return others - self.crf(
            emissions, batch.tags, batch.mask, by_halves=batch.packing is not None
        )

    def fields(self, features: Tensor, batch: Batch) -> list[Fields]:
        """What the options add to each record."""
        found = [Fields() for _ in batch.examples]
        for option in self.recipe.options:
            found = [
                own | more for own, more in zip(found, option.fields(features, batch), strict=True)
            ]
        return found

    def decode(
        self,
        features: Tensor,
        emissions: Tensor,
        *,
        batch: Batch,
        threshold: float | None = None,
        confidence: bool = False,
    ) -> list[Record]:
        arrays = as_array(emissions), batch.mask.cpu().numpy(), batch.inside.cpu().numpy()
        records = self.crf.decoder().records(batch.examples, *arrays, confidence, threshold)
        pairs = zip(records, self.fields(features, batch), strict=True)
        return [replace(record, **own) for record, own in pairs]


def _build_head(recipe: Recipe) -> nn.Linear:
    """Have the method and the options make their parameters, and map their features to tags."""
    hidden = recipe.model.config.hidden_size
    sizes = Sizes(hidden, recipe.method.build(hidden), len(recipe.tags), recipe.frames)
    for option in recipe.options:
        option.build(sizes)
    for option in recipe.options:
        option.build_head(sizes)
    head = nn.Linear(sizes.features, len(recipe.tags))
    # A decoder's last states can be large, so a random head would start far from any answer.
    nn.init.zeros_(head.weight)
    return head


def count_trained(recipe: Recipe) -> int:
    """About how many numbers a model folder will hold. No weights of the backbone are needed."""
    fresh = Recipe(recipe.model, **recipe.design)
    parts = nn.ModuleList([_build_head(fresh), fresh.method, *fresh.options, CRF(fresh.tags)])
    own = sum(tensor.numel() for tensor in parts.state_dict().values())
    return own + recipe.model.layer_parameters(recipe.plan.trained, recipe.plan.lora_rank)
