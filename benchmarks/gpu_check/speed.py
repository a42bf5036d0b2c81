"""A step of each paper's recipe beside the plain recipe's, on random models of the real shapes.

The texts are packaged samples, joined until they are about as long as the real corpora's.
"""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch
from lightning import Callback, Trainer
from transformers import PreTrainedTokenizerBase

from benchmarks import real_sizes, srl, tartan
from benchmarks.product import Setup
from domain_mask.cli import PROGRAM as MASK
from domain_mask.corpus.readers import SAMPLES, read_labelled
from rolemask_common.config.files import shipped
from rolemask_common.modeling import hardware
from rolemask_common.storage.files import write_json_lines
from srl_decoder import read_records
from srl_decoder.cli import PROGRAM as SRL

_KEYAKI_STEPS = 1040
"""An epoch of about 33,300 records, in batches of 32."""
_PLAIN_7B_BYTES = 24 * 10**9


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class _Timer(Callback):
    """Times the later half of the steps, as a whole, so that the host may run ahead."""

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        half = trainer.max_steps // 2
        if trainer.global_step == half:
            self._started = _now()
        elif trainer.global_step == trainer.max_steps:
            self.seconds = (_now() - self._started) / (trainer.max_steps - half)


def _ours(setup: Setup) -> float:
    timer = _Timer()
    setup.train(setup.assemble(), timer)
    return timer.seconds


def _plain(step: Callable[[int], object], steps: int) -> float:
    """cuDNN's attention is off here too. With it, the plain recipe would be far slower."""
    with hardware.attention_without_plans():
        step(0)
        started = _now()
        for number in range(1, steps + 1):
            step(number)
    return (_now() - started) / steps


def _line(name: str, ours: float, plain: float | None) -> str:
    beside = f"{1000 * plain:,.0f} ms plain, {plain / ours:.1f}×" if plain else "no room for plain"
    return f"  {name:<26}  {1000 * ours:,.0f} ms, beside {beside}"


def measure(scratch: Path, device: torch.device, compiled: bool) -> Iterator[str]:
    on_gpu = device.type == "cuda"
    flags = [f"--trainer.max_steps={60 if on_gpu else 4}", f"--model.compile={compiled}"]
    flags.append("--data.packing=true")
    yield f"A step's time, at {'the real' if on_gpu else 'shrunken'} shapes:"
    yield _tartan(scratch / "tartan", device, flags)
    torch.cuda.empty_cache()
    yield from _decoder(scratch / "decoder", device, flags)


def _shape(
    real: dict[str, int], tokenizer: PreTrainedTokenizerBase, device: torch.device
) -> dict[str, int]:
    shrunken = real_sizes.NARROW | {"num_hidden_layers": 2, "vocab_size": len(tokenizer)}
    return real if device.type == "cuda" else real | shrunken


def _tartan(scratch: Path, device: torch.device, flags: list[str]) -> str:
    sample, draw = read_labelled(SAMPLES / "citations.jsonl"), random.Random(0)
    joined = (draw.sample(sample, draw.choice((1, 2, 2, 3, 3, 5))) for _ in range(2000))
    rows = [{"text": " ".join(e.text for e in part), "label": part[0].label} for part in joined]
    write_json_lines(scratch / "texts.jsonl", rows)
    tokenizer = real_sizes.train_tokenizer("roberta", (row["text"] for row in rows))
    shape = _shape(real_sizes.ROBERTA_BASE, tokenizer, device)
    model = real_sizes.build("roberta", shape, tokenizer, scratch / "model", device.type)
    own = [f"--config={shipped() / 'mask-acl-arc/paper.yaml'}", "--model.strategy=random"]
    own += [f"--model.backbone={model}", f"--data.corpus={scratch / 'texts.jsonl'}"]
    setup = Setup.read(MASK, {"device": device.type}, *own, *flags)
    ours, step = _ours(setup), tartan.plain_steps(setup.assemble())

    def plain(number: int) -> None:
        with setup.configuration.runtime.autocast():
            step(number)

    return _line(
        "META-TARTAN, roberta-base", ours, _plain(plain, 5 if device.type == "cuda" else 1)
    )


def _decoder(scratch: Path, device: torch.device, flags: list[str]) -> Iterator[str]:
    sample, draw = read_records("sample"), random.Random(0)
    records = [
        replace(first, text=first.text + "".join(other.text for other in others))
        for first, *others in (
            draw.sample(sample, draw.choice((1, 2, 3, 4, 6, 10))) for _ in range(1200)
        )
    ]
    write_json_lines(scratch / "records.jsonl", (record.to_json() for record in records))
    tokenizer = real_sizes.train_tokenizer("gpt_neox", (record.text for record in sample))
    shape = _shape(real_sizes.OPEN_CALM_7B, tokenizer, device)
    # A step from the cache runs the last layer alone, however many lie under it.
    top = shape | {"num_hidden_layers": 2}
    model = real_sizes.build("gpt_neox", top, tokenizer, scratch / "model", device.type)
    own = [f"--config={shipped() / 'srl-table1/paper.yaml'}", f"--model.backbone={model}"]
    own.append(f"--data.corpus={scratch / 'records.jsonl'}")
    setup = Setup.read(SRL, {"device": device.type}, *own, *flags)
    ours, plain, runtime = _ours(setup), None, setup.configuration.runtime
    if device.type == "cpu" or hardware.memory(device) >= _PLAIN_7B_BYTES:
        complete = real_sizes.random_model("gpt_neox", shape, device.type).to(runtime.dtype)
        recipe, run = srl.Plain(complete, runtime), srl.Tokenised(setup)
        run.steps = run.steps[:4]
        plain = _plain(lambda _: recipe.train(run), 1) / len(run.steps)
    yield _line("ps, OpenCALM-7B", ours, plain)
    if device.type == "cuda":
        epoch = ours * _KEYAKI_STEPS
        yield f"  At that pace, an epoch on Keyaki takes {epoch:.0f} s from its cache."
