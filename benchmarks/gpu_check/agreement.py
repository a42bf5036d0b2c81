"""Every method, option, regime and strategy in half precision and packed, against plain fp32.

Small random models take a few steps without dropout and are then validated. The reference is the
unpacked path on the CPU.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins import MixedPrecision
from torch import Tensor

from benchmarks import real_sizes
from benchmarks.product import Setup
from domain_mask.cli import PROGRAM as MASK
from domain_mask.corpus.readers import SAMPLES, read_labelled
from domain_mask.methods.regimes import REGIMES
from domain_mask.methods.strategies import STRATEGIES
from rolemask_common.config.files import shipped
from rolemask_common.training.callbacks import task_of
from rolemask_common.training.program import Program
from srl_decoder import read_records
from srl_decoder.cli import PROGRAM as SRL
from srl_decoder.model.methods import METHODS
from srl_decoder.model.options import OPTIONS

_STEPS = 3
_LOSS_TOLERANCE, _GRADIENT_TOLERANCE = 0.02, 0.15


@dataclass(frozen=True)
class Case:
    name: str
    program: Program
    flags: list[str]


def cases(scratch: Path) -> Iterator[Case]:
    texts = [record.text for record in read_records("sample")]
    texts += [example.text for example in read_labelled(SAMPLES / "citations.jsonl")]
    models = {}
    for family in ("gpt_neox", "llama", "roberta"):
        tokenizer = real_sizes.train_tokenizer(family, texts)
        shape = (
            real_sizes.ROBERTA_BASE | real_sizes.NARROW
            if family == "roberta"
            else real_sizes.NARROW
        )
        shape = shape | {"num_hidden_layers": 3, "vocab_size": len(tokenizer)}
        shape |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        models[family] = real_sizes.build(family, shape, tokenizer, scratch / family)

    def srl(name: str, *flags: str, family: str = "gpt_neox") -> Case:
        return Case(f"srl {name}", SRL, [f"--model.backbone={models[family]}", *flags])

    def mask(name: str, *flags: str) -> Case:
        start = [f"--model.backbone={models['roberta']}", "--model.dropout=0"]
        return Case(f"mask {name}", MASK, [*start, "--model.strategy=random", *flags])

    yield from (srl(method, f"--model.method={method}") for method in METHODS)
    yield from (srl(option, f"--model.options=[{option}]") for option in OPTIONS)
    yield srl("lora", f"--model.options=[{_spec('depth', lora_rank=2)}]")
    yield srl("muon", "--model.options=[bilstm]", "--model.muon_lr=1e-3")
    yield srl("llama", "--model.method=ps-attn", family="llama")
    yield srl("encoder", family="roberta")
    yield srl("no cache", "--data.cache=false")
    for name in REGIMES:
        regime = _spec(name, epochs=0.1) if name in ("tapt", "dapt") else name
        yield mask(name, f"--model.regime={regime}", "--data.unlabelled=[sample]")
    for name in list(STRATEGIES)[1:]:
        strategy = _spec(name, terms="sample") if name == "knowledge" else name
        yield mask(name, f"--model.strategy={strategy}")
    yield mask("lora", "--model.lora_rank=2")
    yield mask("frozen layers", "--model.trained_layers=1")
    probe = ["--model.trained_layers=0", "--model.pooling=mean", "--model.head=linear"]
    yield mask("linear head", "--model.regime=fine-tuning", *probe)
    yield mask("authors-code", f"--config={shipped() / 'overlays/authors-code.yaml'}")


def _spec(name: str, **arguments: object) -> str:
    return json.dumps({"class_path": name, "init_args": arguments})


class _LastGradient(Callback):
    """The last, since a new head's weights are zero and let no first gradient past them."""

    def on_before_optimizer_step(self, trainer: Trainer, *_: object) -> None:
        parameters = task_of(trainer).trained_parameters
        self.gradient = torch.cat([p.grad.flatten() for p in parameters if p.grad is not None])


def _train(case: Case, device: torch.device, precision: str) -> tuple[Tensor, Tensor]:
    """Each step's loss, and the direction of the last gradient."""
    flags = ["--data.corpus=sample", "--data.max_train=16", "--data.batch_size=8"]
    flags += [f"--trainer.max_steps={_STEPS}", f"--trainer.precision={precision}"]
    flags += [f"--data.packing={precision != '32-true'}", "--data.workers=0"]
    setup = Setup.read(case.program, {"device": device.type}, *case.flags, *flags)
    options: dict[str, object] = {"limit_val_batches": 1.0}
    if precision == "16-mixed":
        # From the usual scale, the first steps would overflow and be skipped.
        scaler = torch.amp.GradScaler(device.type, init_scale=64.0)
        options |= {"precision": None, "plugins": [MixedPrecision("16-mixed", device.type, scaler)]}
    last = _LastGradient()
    losses = setup.train(setup.assemble(), last, **options)["loss"]
    return torch.tensor(losses), (last.gradient / last.gradient.norm()).cpu()


def check(
    scratch: Path, device: torch.device, only: Sequence[str]
) -> Iterator[tuple[str, bool, str]]:
    """For each case its name, whether it failed, and a line to print."""
    old_card = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8
    precisions = ["16-mixed"] if old_card else ["bf16-mixed", "16-mixed"]
    yield "", False, "Relative differences from the CPU's fp32, in the loss and in the gradient:"
    for case in cases(scratch):
        if only and not any(word in case.name for word in only):
            continue
        losses, gradient = _train(case, torch.device("cpu"), "32-true")
        failed, line = False, f"  {case.name:<26}"
        for precision in precisions:
            line += f"  {'fp16' if precision == '16-mixed' else 'bf16'} "
            try:
                found = _train(case, device, precision)
            except Exception as error:
                failed, line = True, f"{line}{type(error).__name__}: {error}"
                continue
            apart = float((found[0] / losses - 1).abs().max()), float((found[1] - gradient).norm())
            failed |= not (apart[0] <= _LOSS_TOLERANCE and apart[1] <= _GRADIENT_TOLERANCE)
            line += f"{apart[0]:.4f} {apart[1]:.4f}"
        yield case.name, failed, f"{line}  {'FAILED' if failed else 'ok'}"
