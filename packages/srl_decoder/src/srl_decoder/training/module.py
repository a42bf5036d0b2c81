"""The LightningModule for role labelling."""

import torch

from rolemask_common.storage.files import short_origin
from rolemask_common.training.data import Context, StepBatches
from rolemask_common.training.metrics import SpanScores
from rolemask_common.training.task import Evaluated, Prediction, Task
from srl_decoder.corpus import evaluation
from srl_decoder.corpus.records import Record
from srl_decoder.model.batch import Batch
from srl_decoder.model.tagger import Tagger
from srl_decoder.training.muon import MuonAdamW
from srl_decoder.training.settings import SrlModelSettings


class SrlModule(Task[Tagger, Batch]):
    def __init__(self, network: Tagger, settings: SrlModelSettings, context: Context) -> None:
        super().__init__(network, SpanScores(), settings, context)
        self.settings = settings

    def make_optimizer(self) -> torch.optim.Optimizer:
        network, settings = self.network, self.settings
        rate_of = dict.fromkeys(self.trained_parameters, "head_lr")
        rate_of |= {p: "lr" for p in network.top.parameters() if p.requires_grad}
        rate_of |= dict.fromkeys(network.crf.parameters(), "crf_lr")
        if settings.muon_lr:
            rate_of |= {p: "muon_lr" for o in network.recipe.options for p in o.matrices()}
        groups: list[dict[str, object]] = [
            {
                "name": name,
                "params": chosen,
                "lr": rate,
                "weight_decay": 0.0 if name == "crf_lr" else settings.weight_decay,
                "muon": name == "muon_lr",
            }
            for name, rate in settings.rates.items()
            if (chosen := [p for p in rate_of if rate_of[p] == name])
        ]
        return MuonAdamW(groups) if settings.muon_lr else torch.optim.AdamW(groups, fused=True)

    def training_step(self, step: StepBatches[Batch]) -> None:
        batches = step.named["train"]
        gradient, loss = self.gradient(self.network.loss(one) / batches.count for one in batches)
        self.update(gradient, {"loss": loss})

    def evaluate(self, batch: Batch) -> Evaluated:
        outputs = self.network(batch)
        predicted = self.network.decode(*outputs, batch=batch)
        pairs = zip(batch.examples, predicted, strict=True)
        return Evaluated(
            [(e.index, *evaluation.count(e.record, p)) for e, p in pairs],
            [record.to_json() for record in predicted],
            [_reference(example.record) for example in batch.examples],
            self.network.loss_of(*outputs, batch=batch),
        )


def _reference(gold: Record) -> Prediction:
    answer = {key: v for key, v in gold.to_json().items() if key in ("frame", "arguments")}
    return {"id": gold.id or short_origin(gold.origin), "gold": answer}
