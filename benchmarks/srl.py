"""Training and labelling with cached frozen layers, against the whole model for every batch."""

import copy
import os
import tempfile
from typing import Any

import torch
import torchcrf
from transformers import AutoModel

from benchmarks.product import Run, Settings, configure, train
from rolemask_common.modeling.batching import by_token_count
from rolemask_common.modeling.collate import length_mask, pad
from rolemask_common.training.configuration import Cli
from srl_decoder.cli import PROGRAM
from srl_decoder.corpus import bio
from srl_decoder.inference.labeller import Labeller
from srl_decoder.methods import METHODS
from srl_decoder.recipe import Recipe

_EPOCH_RECORDS, _TABLE_RECORDS, _LABELLED = 64, 32, 20


def _configure(settings: Settings, method: str, records: int, start: int = 0) -> Cli:
    flags = [f"--model.backbone={settings['decoder']}", f"--model.method={method}"]
    cli = configure(PROGRAM, settings, *flags, f"--data.corpus={settings['records']}")
    # No side evaluates, so none has to run the held-out sentences.
    cli.datamodule.splits = {"train": cli.datamodule.splits["train"][start:][:records]}
    return cli


def _create(cli: Cli) -> None:
    tagger = cli.model.create(cli.datamodule)
    for parameter in (*tagger.head.parameters(), *tagger.crf.parameters()):
        torch.nn.init.zeros_(parameter)


def epoch(settings: Settings) -> Run:
    cli = _configure(settings, "ps", _EPOCH_RECORDS)
    _create(cli)
    start = copy.deepcopy(cli.model.state_dict())
    train(cli, max_epochs=1)

    def run(_: int) -> list[float]:
        cli.model.load_state_dict(start)
        return train(cli, max_epochs=1)["loss"]

    return run


def _table_runs(settings: Settings) -> list[list[Cli]]:
    starts = (number * _TABLE_RECORDS for number in range(settings["rounds"]))
    return [[_configure(settings, m, _TABLE_RECORDS, start) for m in METHODS] for start in starts]


def table(settings: Settings) -> Run:
    rounds = _table_runs(settings)

    def run(number: int) -> list[float]:
        os.environ["ROLEMASK_CACHE"] = tempfile.mkdtemp(dir=settings["scratch"])
        losses = []
        while rounds[number]:
            _create(cli := rounds[number].pop(0))
            losses += train(cli, max_epochs=3)["loss"]
        return losses

    return run


class _Plain:
    """transformers' own forward pass on each padded batch, and pytorch-crf.

    The frozen layers need no gradient, so autograd records nothing below the last one.
    """

    def __init__(self, cli: Cli) -> None:
        self.place = cli.place
        self.model = AutoModel.from_pretrained(cli.model.backbone, dtype=self.place.dtype)
        self.model.to(self.place.device).requires_grad_(False)
        self.last = self.model.layers[-1].float().requires_grad_()
        self.start = copy.deepcopy(self.last.state_dict())

    def autocast(self) -> Any:
        half = self.place.dtype.itemsize == 2
        return torch.autocast(self.place.device.type, self.place.dtype if half else None, half)

    def features(self, examples: list[Any], method: str) -> tuple[torch.Tensor, torch.Tensor]:
        device, skip = self.place.device, examples[0].sentence.tagged.start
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
        return head.to(self.place.device), crf.to(self.place.device)

    def train(self, cli: Cli, epochs: int) -> list[float]:
        data, method = cli.datamodule, cli.model.design["method"]
        tags = bio.tag_names(data.roles)
        self.last.load_state_dict(self.start)
        parts = (self.last, *(made := self.layers(tags, method)))
        head, crf = made
        peaks = [cli.model.rates[name] for name in ("lr", "head_lr", "crf_lr")]
        rates = zip(parts, peaks, (0.01, 0.01, 0), strict=True)
        groups = [
            {"params": list(p.parameters()), "lr": lr, "weight_decay": w} for p, lr, w in rates
        ]
        optimizer, steps = torch.optim.AdamW(groups, fused=True), epochs * data.steps_per_epoch
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
        scaler = torch.amp.GradScaler(enabled=self.place.precision == "16-mixed")
        losses = []
        for step in range(steps):
            examples = data.global_batch(*divmod(step, data.steps_per_epoch))
            words = [bio.tag_words(e.sentence.words, e.record.arguments) for e in examples]
            gold = [
                bio.expand(w, e.sentence.tagged_words) for w, e in zip(words, examples, strict=True)
            ]
            with self.autocast():
                features, mask = self.features(examples, method)
                emissions = head(features)
            wanted = pad([list(map(tags.index, row)) for row in gold]).to(mask.device)
            loss = -crf(emissions.float(), wanted, mask, reduction="mean")
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_([p for g in groups for p in g["params"]], 1.0)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
            losses.append(loss.item())
        return losses


def _tokenised(cli: Cli) -> Cli:
    recipe = Recipe(cli.model.find_backbone(), **cli.model.design)
    cli.datamodule.bind(recipe, cli.datamodule.roles, [])
    return cli


def plain_epoch(settings: Settings) -> Run:
    cli = _tokenised(_configure(settings, "ps", _EPOCH_RECORDS))
    plain = _Plain(cli)
    return lambda _: plain.train(cli, 1)


def plain_table(settings: Settings) -> Run:
    rounds = [list(map(_tokenised, runs)) for runs in _table_runs(settings)]
    plain = _Plain(rounds[0][0])
    return lambda number: [loss for cli in rounds[number] for loss in plain.train(cli, 3)]


def _labeller(settings: Settings) -> tuple[Cli, Labeller, list[str]]:
    # Sentences of any length, as raw text has them.
    cli = _configure(settings | {"records": settings["unfiltered"]}, "ps", 5 * _LABELLED)
    _create(cli)
    torch.manual_seed(0)
    torch.nn.init.normal_(cli.model.network.head.weight, std=0.02)
    texts = list(dict.fromkeys(record.text for record in cli.datamodule.splits["train"]))
    return cli, Labeller(cli.model.network, settings["device"]), texts[:_LABELLED]


def label(settings: Settings) -> Run:
    _, labeller, texts = _labeller(settings)
    labeller(texts[:2])
    return lambda _: [len(record.arguments) for found in labeller(texts) for record in found]


def plain_label(settings: Settings) -> Run:
    """A pass per predicate, in batches sorted by length."""
    cli, labeller, texts = _labeller(settings)
    plain, tagger = _Plain(cli), cli.model.network

    @torch.no_grad()
    def run(_: int) -> list[float]:
        examples = [e for text in texts for _, e in labeller._examples(text, "", None)]
        spans = {}
        for part in by_token_count(examples, len, labeller._frozen.batch_tokens):
            with plain.autocast():
                features, mask = plain.features(part, "ps")
                emissions = tagger.head(features)
            words = pad([e.sentence.tagged_words for e in part], -1).to(mask.device)
            inside = (words.diff(prepend=words[:, :1] - 1) == 0) & mask
            for example, path in zip(part, tagger.crf.decode(emissions, mask, inside), strict=True):
                spans[id(example)] = len(bio.chunks([tagger.tags[tag] for tag in path]))
        return [spans[id(example)] for example in examples]

    return run
