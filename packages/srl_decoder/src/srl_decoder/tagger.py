"""The trained network: the top layers, a method's features, a linear map and the CRF."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rolemask_common.modeling.collate import take
from rolemask_common.modeling.network import Network, add_lora
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.storage.specs import Spec
from srl_decoder.corpus import bio
from srl_decoder.corpus.records import Argument, Record
from srl_decoder.crf import CRF
from srl_decoder.features.backbone import Layers, reach_of
from srl_decoder.features.batch import Batch, Example
from srl_decoder.options import Sizes
from srl_decoder.recipe import Recipe
from srl_decoder.spans import SpanOdds

_Span = tuple[float | None, int, int, str]
"""Its probability if that was asked for, its first and last position, and its role."""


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

    @torch.no_grad()
    def predict(
        self, batch: Batch, confidence: bool = False, threshold: float | None = None
    ) -> list[Record]:
        return self.decode(*self(batch), batch=batch, confidence=confidence, threshold=threshold)

    def decode(
        self,
        features: Tensor,
        emissions: Tensor,
        *,
        batch: Batch,
        confidence: bool = False,
        threshold: float | None = None,
    ) -> list[Record]:
        """The best path's arguments or, with a `threshold`, those that are likelier than that."""
        found = self._spans(emissions, batch, confidence, threshold)
        records = [
            replace(example.record, frame=None, arguments=_arguments(example, spans))
            for example, spans in zip(batch.examples, found, strict=True)
        ]
        for option in self.recipe.options:
            more = option.fields(features, batch)
            records = [replace(record, **own) for record, own in zip(records, more, strict=True)]
        return records

    def _spans(
        self, emissions: Tensor, batch: Batch, confidence: bool, threshold: float | None
    ) -> Sequence[Sequence[_Span]]:
        # Decoding takes small steps along the sentence, for each of which a GPU needs launches.
        crf = self.crf if emissions.is_cpu else copy.deepcopy(self.crf).cpu()
        inputs, tags = (emissions.cpu(), batch.mask.cpu(), batch.inside.cpu()), self.recipe.tags

        def odds() -> Iterator[SpanOdds]:
            tables = (table.numpy() for table in crf.posteriors(*inputs))
            return (SpanOdds(tags, *own) for own in zip(*tables, strict=True))

        if threshold is not None:
            return [own.likely(threshold) for own in odds()]
        best = [bio.chunks([tags[tag] for tag in path]) for path in crf.decode(*inputs)]
        if not confidence:
            return [[(None, *span) for span in spans] for spans in best]
        pairs = zip(odds(), best, strict=True)
        return [[(own.of(*span), *span) for span in spans] for own, spans in pairs]


def _arguments(example: Example, spans: Sequence[_Span]) -> tuple[Argument, ...]:
    words = [example.sentence.words[word] for word in example.sentence.tagged_words]
    return tuple(
        Argument(words[first][0], words[last][1], role, None if odds is None else round(odds, 4))
        for odds, first, last, role in spans
    )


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
