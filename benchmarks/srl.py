"""Training and labelling with cached frozen layers, against the whole model for every batch."""

import copy
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import torch
import torchcrf
from transformers import AutoModel, PreTrainedModel

from benchmarks.product import Run, Settings, Setup
from rolemask_common.config.seeds import generator
from rolemask_common.modeling.batching import by_token_count
from rolemask_common.modeling.collate import length_mask, pad
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.segmenter import segmenter
from rolemask_common.training.pipeline import Assembly
from srl_decoder.cli import PROGRAM
from srl_decoder.corpus import bio
from srl_decoder.corpus.records import Record
from srl_decoder.features.examples import Example
from srl_decoder.inference.labeller import Labeller
from srl_decoder.inference.with_torch import Finishing, TorchParts
from srl_decoder.japanese.predicates import find_predicates
from srl_decoder.japanese.reading import read_text
from srl_decoder.model.methods import METHODS
from srl_decoder.model.tagger import Tagger
from srl_decoder.training.corpus import SrlCorpus
from srl_decoder.training.pipeline import SrlPipeline

_EPOCH_RECORDS, _TABLE_RECORDS, _LABELLED = 64, 32, 20


def _setup(settings: Settings, method: str, records: int, start: int = 0, epochs: int = 1) -> Setup:
    flags = [f"--model.backbone={settings['decoder']}", f"--model.method={method}"]
    flags += [f"--data.corpus={settings['records']}", f"--trainer.max_epochs={epochs}"]
    return Setup.read(PROGRAM, settings, *flags).training_only(records, start)


def _assemble(setup: Setup) -> Assembly:
    assembly = setup.assemble()
    tagger = assembly.task.network
    for parameter in (*tagger.head.parameters(), *tagger.crf.parameters()):
        torch.nn.init.zeros_(parameter)
    return assembly


def epoch(settings: Settings) -> Run:
    setup = _setup(settings, "ps", _EPOCH_RECORDS)
    assembly = _assemble(setup)
    start = copy.deepcopy(assembly.task.state_dict())
    setup.train(assembly)

    def run(_: int) -> list[float]:
        assembly.task.load_state_dict(start)
        return setup.train(assembly)["loss"]

    return run


def _table_runs(settings: Settings) -> list[list[Setup]]:
    starts = (number * _TABLE_RECORDS for number in range(settings["rounds"]))
    return [[_setup(settings, m, _TABLE_RECORDS, start, 3) for m in METHODS] for start in starts]


def table(settings: Settings) -> Run:
    rounds = _table_runs(settings)

    def run(number: int) -> list[float]:
        os.environ["ROLEMASK_CACHE"] = tempfile.mkdtemp(dir=settings["scratch"])
        return [loss for setup in rounds[number] for loss in setup.train(_assemble(setup))["loss"]]

    return run


class Tokenised:
    """A run's training examples, in the order that our side draws them. No model is loaded."""

    def __init__(self, setup: Setup) -> None:
        pipeline = setup.configuration.pipeline
        assert isinstance(pipeline, SrlPipeline) and isinstance(setup.corpus, SrlCorpus)
        self.settings, self.recipe = pipeline.model, pipeline.recipe(setup.corpus)
        examples, size = (
            pipeline.encode(setup.corpus, self.recipe).splits["train"],
            pipeline.data.batch_size,
        )
        self.steps: list[list[Example]] = []
        for number in range(setup.configuration.config.trainer.max_epochs):
            order = generator(0, "order", number).permutation(len(examples))
            self.steps += [
                [examples[i] for i in order[s:][:size]] for s in range(0, len(order), size)
            ]


class Plain:
    """transformers' own forward pass on each padded batch, and pytorch-crf.

    The frozen layers need no gradient, so autograd records nothing below the last one.
    """

    def __init__(self, model: PreTrainedModel, runtime: Runtime) -> None:
        self.runtime, self.model = runtime, model.to(runtime.device).requires_grad_(False)
        self.last = self.model.layers[-1].float().requires_grad_()
        self.start = copy.deepcopy(self.last.state_dict())

    @classmethod
    def load(cls, setup: Setup) -> "Plain":
        runtime, name = setup.configuration.runtime, setup.configuration.pipeline.model.backbone
        return cls(AutoModel.from_pretrained(name, dtype=runtime.dtype, use_kernels=False), runtime)

    def features(self, examples: list[Example], method: str) -> tuple[torch.Tensor, torch.Tensor]:
        device, skip = self.runtime.device, examples[0].sentence.tagged.start
        ids = pad([e.sentence.ids for e in examples]).to(device)
        visible = torch.tensor([[e.visible or len(e)] for e in examples])
        keys = (torch.arange(ids.shape[1]) < visible).to(device)
        h = self.model(ids, attention_mask=keys, use_cache=False)[0][:, skip:]
        mask, rows = length_mask([len(e) - skip for e in examples]).to(device), range(len(h))
        joined = {
            "eos": lambda: h[rows, mask.sum(1) - 1],
            "la": lambda: (h * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
            "ps": lambda: h[rows, [e.predicate[0] for e in examples]],
        }.get(method)
        return (torch.cat([h, joined()[:, None].expand_as(h)], 2) if joined else h), mask

    def layers(self, tags: list[str], method: str) -> tuple[torch.nn.Linear, torchcrf.CRF]:
        width = self.model.config.hidden_size * (1 if method in ("base", "ps-attn") else 2)
        head, crf = torch.nn.Linear(width, len(tags)), torchcrf.CRF(len(tags), batch_first=True)
        for parameter in (*head.parameters(), *crf.parameters()):
            torch.nn.init.zeros_(parameter)
        for row, before in zip(
            [crf.start_transitions.data, *crf.transitions.data], [None, *tags], strict=True
        ):
            row[[not bio.may_follow(before, tag) for tag in tags]] = -1e4
        return head.to(self.runtime.device), crf.to(self.runtime.device)

    def train(self, run: Tokenised) -> list[float]:
        method, tags = str(run.settings.method), run.recipe.tags
        self.last.load_state_dict(self.start)
        parts = (self.last, *(made := self.layers(tags, method)))
        head, crf = made
        peaks = (run.settings.lr, run.settings.head_lr, run.settings.crf_lr)
        rates = zip(parts, peaks, (0.01, 0.01, 0), strict=True)
        groups = [
            {"params": list(p.parameters()), "lr": lr, "weight_decay": w} for p, lr, w in rates
        ]
        optimizer = torch.optim.AdamW(groups, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(run.steps))
        scaler = torch.amp.GradScaler(enabled=self.runtime.precision == "16-mixed")
        losses = []
        for examples in run.steps:
            words = [bio.tag_words(e.sentence.words, e.record.arguments) for e in examples]
            gold = [
                bio.expand(w, e.sentence.tagged_words) for w, e in zip(words, examples, strict=True)
            ]
            with self.runtime.autocast():
                features, mask = self.features(examples, method)
                emissions = head(features)
            wanted = pad([list(map(tags.index, row)) for row in gold]).to(mask.device)
            loss = -crf(emissions.float(), wanted, mask, reduction="mean")
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_([p for part in parts for p in part.parameters()], 1.0)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
            losses.append(loss.item())
        return losses


def plain_epoch(settings: Settings) -> Run:
    setup = _setup(settings, "ps", _EPOCH_RECORDS)
    plain, run = Plain.load(setup), Tokenised(setup)
    return lambda _: plain.train(run)


def plain_table(settings: Settings) -> Run:
    setups = _table_runs(settings)
    plain, rounds = Plain.load(setups[0][0]), [list(map(Tokenised, runs)) for runs in setups]
    return lambda number: [loss for run in rounds[number] for loss in plain.train(run)]


def _labeller(settings: Settings) -> tuple[Setup, Tagger, list[str]]:
    # Sentences of any length, as raw text has them.
    setup = _setup(settings | {"records": settings["unfiltered"]}, "ps", 5 * _LABELLED)
    pipeline = setup.configuration.pipeline
    recipe = pipeline.recipe(setup.corpus)
    tagger = Tagger(recipe.model, **recipe.design)
    for parameter in (tagger.head.bias, *tagger.crf.parameters()):
        torch.nn.init.zeros_(parameter)
    torch.manual_seed(0)
    torch.nn.init.normal_(tagger.head.weight, std=0.02)
    texts = list(dict.fromkeys(record.text for record in setup.corpus.splits["train"]))
    return setup, tagger, texts[:_LABELLED]


def label(settings: Settings) -> Run:
    _, tagger, texts = _labeller(settings)
    labeller = Labeller(TorchParts(tagger, Finishing(), settings["device"]))
    labeller(texts[:2])

    def run(_: int) -> list[float]:
        """With the predicates that the plain way has, since that joins no auxiliaries."""
        records = (record for text in texts for record in _with_predicates(text))
        own = [
            (text, [r.predicate for r in same if r.predicate])
            for text, same in groupby(records, lambda r: r.text)
        ]
        found = labeller([text for text, _ in own], [predicates for _, predicates in own])
        return [len(record.arguments) for records in found for record in records]

    return run


def _with_predicates(text: str) -> Iterator[Record]:
    for _, (sentence, words), _ in read_text(text, segmenter(), completes=True):
        for found in find_predicates(words):
            yield Record(sentence, found.span(words))


def plain_label(settings: Settings) -> Run:
    """A pass per predicate, in batches sorted by length."""
    setup, tagger, texts = _labeller(settings)
    plain = Plain.load(setup)

    @torch.no_grad()
    def run(_: int) -> list[float]:
        examples = tagger.recipe.examples([r for text in texts for r in _with_predicates(text)])
        spans = {}
        for part in by_token_count(
            examples, len, replace(plain.runtime, packing=False).batch_tokens
        ):
            with plain.runtime.autocast():
                features, mask = plain.features(part, "ps")
                emissions = tagger.head(features)
            words = pad([e.sentence.tagged_words for e in part], -1).to(mask.device)
            inside = (words.diff(prepend=words[:, :1] - 1) == 0) & mask
            for example, path in zip(part, tagger.crf.decode(emissions, mask, inside), strict=True):
                spans[id(example)] = len(bio.chunks([tagger.recipe.tags[tag] for tag in path]))
        return [spans[id(example)] for example in examples]

    return run
