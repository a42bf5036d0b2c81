"""The LightningModule for role labelling."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from rolemask_common.errors import UserError
from rolemask_common.modeling import hardware
from rolemask_common.modeling.pretrained import Pretrained, resolve
from rolemask_common.plugins import Spec
from rolemask_common.training.data import Place, require_positive
from rolemask_common.training.metrics import SpanScores
from rolemask_common.training.task import Task
from rolemask_common.words import DEFAULT_DICTIONARY, segmenter
from srl_decoder.corpus import evaluation
from srl_decoder.corpus.records import Argument, Record, from_json
from srl_decoder.features.batch import Batch
from srl_decoder.features.frozen import FrozenLayers, View
from srl_decoder.options import BiLSTM, Frames
from srl_decoder.recipe import Recipe, build_parts
from srl_decoder.tagger import Tagger
from srl_decoder.training.data import SrlData, Step
from srl_decoder.training.muon import MuonAdamW


class SrlModule(Task):
    network_class = Tagger
    network: Tagger

    def __init__(
        self,
        backbone: str = "EleutherAI/pythia-70m",
        revision: str | None = None,
        method: Spec = "ps",
        options: list[Spec] | None = None,
        dictionary: str = DEFAULT_DICTIONARY,
        lr: float = 4e-4,
        head_lr: float = 2e-3,
        crf_lr: float = 3e-2,
        weight_decay: float = 0.01,
        warmup: float = 0.1,
        clip: float = 1.0,
        patience: int | None = None,
        muon_lr: float | None = None,
    ) -> None:
        """The role labeller.

        Args:
            backbone: A GPT-NeoX or Llama model, or an encoder, by hub name or folder.
            revision: The backbone's branch, tag or commit on the hub.
            method: base, eos, la, ps, ps-attn, or a class path.
            options: Any of position, bidirectional, bilstm, prior, frames, repeat, depth, words,
                window and morphology.
            dictionary: unidic-lite, unidic, or a dictionary's folder.
            lr: The peak learning rate of the trained layers.
            head_lr: That of the linear map and the options.
            crf_lr: That of the CRF's transitions.
            weight_decay: AdamW's, on all but the CRF.
            warmup: The share of the steps over which the rates rise, before they fall linearly.
            clip: The largest norm that a step's gradient may have.
            patience: Stop after this many epochs without a gain on validation data.
            muon_lr: Train the BiLSTM's matrices with Muon, at this peak rate.
        """
        super().__init__(SpanScores(), warmup, clip, patience)
        self.rates = {"lr": lr, "head_lr": head_lr, "crf_lr": crf_lr, "muon_lr": muon_lr}
        require_positive("model", **self.rates, clip=clip, patience=patience)
        self.backbone, self.revision, self.weight_decay = backbone, revision, weight_decay
        if dictionary not in (DEFAULT_DICTIONARY, "unidic"):
            dictionary = str(Path(dictionary).resolve())
        self.design: dict[str, Any] = {
            "dictionary": dictionary,
            "method": method,
            "options": options or [],
        }
        _, built = build_parts(method, options or [])
        self.learns_frames = any(isinstance(option, Frames) for option in built)
        if muon_lr and not any(isinstance(option, BiLSTM) for option in built):
            raise UserError("model.muon_lr is for the bilstm option, which model.options lacks")

    def find_backbone(self) -> Pretrained:
        return resolve(self.backbone, self.revision)

    def other_inputs(self, data: SrlData) -> dict[str, str]:
        return {"the dictionary's hash": segmenter(self.design["dictionary"]).fingerprint()}

    def _frozen(self, place: Place) -> tuple[Recipe, FrozenLayers]:
        recipe = Recipe(self.find_backbone(), **self.design)
        return recipe, FrozenLayers(recipe.model, recipe.plan, place)

    def check(self, data: SrlData, place: Place) -> None:
        _, frozen = self._frozen(place)
        # A cache that was built on a larger machine may be all that is needed.
        if not (data.cache and len(frozen.store)):
            frozen.check_fits()

    def disk_needed(self, data: SrlData, place: Place) -> tuple[int, dict[str, int]]:
        recipe, frozen = self._frozen(place)
        records = [record for part in data.splits.values() for record in part if data.cache]
        views = [
            view for view in map(View.of, recipe.examples(records)) if view.key not in frozen.store
        ]
        entries = {f"{frozen.store.folder}/{v.key}": len(v) * frozen.row_bytes for v in views}
        size = hardware.count_parameters(recipe.model.config, recipe.plan.trained, embeddings=False)
        return 4 * size, entries

    def create(self, data: SrlData) -> Tagger:
        if self.learns_frames and not data.frames:
            data.remark("The corpus has no frames, so the frames option has nothing to learn.")
        model, frames = self.find_backbone(), data.frames if self.learns_frames else []
        # Before any weights are read, so that a sentence past the limit is refused at once.
        data.bind(Recipe(model, **self.design), data.roles, frames)
        self.network = Tagger(model, **self.design, roles=data.roles, frames=frames)
        self.network.add_targets(data.examples["train"])
        return self.network

    def adopt(self, network: Tagger, data: SrlData) -> None:  # type: ignore[override]
        self.network = network
        data.bind(network.recipe, network.roles, network.frames)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        network = self.network
        rate_of = dict.fromkeys(self.trained_parameters(), "head_lr")
        rate_of |= {p: "lr" for p in network.top.parameters() if p.requires_grad}
        rate_of |= dict.fromkeys(network.crf.parameters(), "crf_lr")
        if self.rates["muon_lr"]:
            rate_of |= {p: "muon_lr" for o in network.recipe.options for p in o.matrices()}
        groups = [
            {
                "params": chosen,
                "lr": rate,
                "weight_decay": 0.0 if name == "crf_lr" else self.weight_decay,
                "muon": name == "muon_lr",
            }
            for name, rate in self.rates.items()
            if (chosen := [p for p in rate_of if rate_of[p] == name])
        ]
        return MuonAdamW(groups) if self.rates["muon_lr"] else torch.optim.AdamW(groups, fused=True)

    def training_step(self, step: Step) -> dict[str, Any]:
        losses = (self.network.loss(b.to(self.device)) / step.records for b in step.passes)
        gradient, loss = self.gradient(losses)
        self.descend(gradient)
        return {"values": {"loss": loss}}

    def evaluate(self, batch: Batch) -> tuple[Sequence[Sequence[int]], list[Any]]:
        predicted = self.network.predict(batch)
        pairs = zip(batch.examples, predicted, strict=True)
        rows = [(e.index, *evaluation.count(e.record, p)) for e, p in pairs]
        return rows, [record.to_json() for record in predicted]

    def analyse(
        self, data: SrlData, predictions: list[Any]
    ) -> tuple[dict[str, Any], list[list[int]]]:
        every = [example for part in data.examples.values() for example in part]
        split = {example.record.text: example.sentence for example in every}

        def distance(record: Record, argument: Argument) -> int:
            assert record.predicate
            word_at = split[record.text].word_at
            return word_at(argument.start) - word_at(record.predicate.start)

        gold = [example.record for example in data.examples["test"]]
        pairs = [(g, from_json(p, g.origin)) for g, p in zip(gold, predictions, strict=True)]
        details = {
            "by_role": evaluation.breakdown(pairs, lambda _, argument: argument.role),
            "by_distance": evaluation.breakdown(pairs, distance),
            "positions": Counter(distance(e.record, a) for e in every for a in e.record.arguments),
            "frame_accuracy": evaluation.score_pairs(pairs).get("frame_accuracy"),
        }
        sentences = {text: index for index, text in enumerate(dict.fromkeys(g.text for g in gold))}
        return details, [[sentences[g.text], 0, *evaluation.count(g, p)] for g, p in pairs]


MODULE = SrlModule
