"""One META-TARTAN step with all layers trained, against the same step written plainly."""

from dataclasses import replace

import torch
from torch.nn import functional as F

from benchmarks.product import Run, Settings, Setup
from domain_mask.cli import PROGRAM
from domain_mask.methods.draws import Step
from domain_mask.model.batch import Example, MaskedText
from domain_mask.model.tartan import Head
from domain_mask.training.data import MaskData
from rolemask_common.config.seeds import derive
from rolemask_common.modeling.collate import pad
from rolemask_common.training.data import Position
from rolemask_common.training.pipeline import Assembly


def _setup(settings: Settings) -> Setup:
    flags = [f"--model.backbone={settings['encoder']}", f"--data.corpus={settings['texts']}"]
    # Without dropout and in fp32, so that the two sides can be compared in every round.
    flags += ["--model.strategy=random", "--model.dropout=0", "--trainer.precision=32"]
    flags += ["--data.batch_size=32", "--data.meta_batch_size=16", "--trainer.max_steps=1"]
    return Setup.read(PROGRAM, settings, *flags)


def _reseed(assembly: Assembly, seed: int) -> None:
    assembly.task.seed, assembly.data.context = seed, replace(assembly.data.context, seed=seed)


def step(settings: Settings) -> Run:
    setup = _setup(settings)
    assembly = setup.assemble()

    def run(number: int) -> list[float]:
        _reseed(assembly, number)
        values = setup.train(assembly)
        return [
            values[f"{kind}/{task}"][0]
            for kind in ("loss", "cosine")
            for task in ("end task", "MLM task text")
        ]

    return run


def plain_step(settings: Settings) -> Run:
    return plain_steps(_setup(settings).assemble())


def plain_steps(assembly: Assembly) -> Run:
    """Each round is the first step of the seed with its number."""
    data, network = assembly.data, assembly.task.network
    assert isinstance(data, MaskData)
    device = data.context.runtime.device
    model, head = network.encoder.mlm.to(device), network.head.to(device)
    shared, padding = list(model.base_model.parameters()), model.config.pad_token_id
    everything, logits = [*model.parameters(), *head.parameters()], torch.zeros(2, device=device)

    def classify(examples: list[Example], head: Head, frozen: bool = False) -> torch.Tensor:
        ids = pad([example.tokens.ids for example in examples], padding).to(device)
        with torch.set_grad_enabled(not frozen):
            first = model.base_model(ids, attention_mask=ids != padding)[0][:, 0]
        return F.cross_entropy(head(first), ids.new_tensor([e.label for e in examples]))

    def mlm(texts: list[MaskedText]) -> torch.Tensor:
        ids = pad([text.ids for text in texts], padding).to(device)
        labels = torch.full_like(ids, -100)
        for row, text in zip(labels, texts, strict=True):
            row[text.chosen] = row.new_tensor(text.targets)
        return model(ids, attention_mask=ids != padding, labels=labels).loss

    def gradient(loss: torch.Tensor) -> tuple[float, list[torch.Tensor]]:
        return loss.item(), list(torch.autograd.grad(loss, everything, materialize_grads=True))

    def dot(a: list[torch.Tensor], b: list[torch.Tensor]) -> torch.Tensor:
        return torch.stack([(x * y).sum() for x, y in zip(a[: len(shared)], b, strict=False)]).sum()

    def run(number: int) -> list[float]:
        _reseed(assembly, number)
        draws = Step(data, Position(0, 0, 0))
        tasks = [
            gradient(classify(draws.labelled(), head)),
            gradient(mlm(draws.masked("task text"))),
        ]
        fitting, other = draws.validation_pair()
        torch.manual_seed(derive(number, "head", 0))
        fresh, previous = (
            Head(model.config.hidden_size, len(network.labels)).to(device),
            float("inf"),
        )
        optimizer = torch.optim.AdamW(fresh.parameters(), lr=1e-3, weight_decay=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            (loss := classify(fitting, fresh, frozen=True)).backward()
            optimizer.step()
            if abs(previous - loss.item()) < 1e-3:
                break
            previous = loss.item()
        _, g_val = gradient(classify(other, fresh))
        norm = dot(g_val, g_val)
        cosines = torch.stack([dot(g, g_val) / (dot(g, g) * norm).sqrt() for _, g in tasks])
        weights = logits.add_(0.01 * cosines).softmax(0)
        for parameter, first, second in zip(everything, tasks[0][1], tasks[1][1], strict=True):
            parameter.grad = weights[0] * first + weights[1] * second
        torch.nn.utils.clip_grad_norm_(everything, 1.0)
        assembly.task.make_optimizer().step()
        return [loss for loss, _ in tasks] + cosines.tolist()

    return run
