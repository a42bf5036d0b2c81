"""What makes a GPU wait, counted on a CPU over ten steps of the `paper` settings.

The counts depend on the texts' lengths and the number of layers, and not on the layers' width. So
the models are narrow and random, with the real number of trained layers.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from lightning import Callback
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import real_sizes
from benchmarks.product import Settings, Setup
from domain_mask.cli import PROGRAM as MASK
from domain_mask.model.tokens import find_model
from rolemask_common.config.files import shipped
from rolemask_common.training.pipeline import Assembly
from srl_decoder import read_records
from srl_decoder.cli import PROGRAM as SRL

STEPS = 10

_aten = torch.ops.aten
_READS = (_aten._local_scalar_dense, _aten.nonzero, _aten.masked_select, _aten.equal)


@dataclass
class Counts:
    reads: int = 0
    passes: int = 0
    operations: int = 0
    shapes: set[tuple[torch.Size, torch.Size]] = field(default_factory=set)


class _Operations(TorchDispatchMode):
    """Sees every operation, those of the backward pass too. Views launch nothing."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(
        self, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        self.counts.operations += not func.is_view
        indexes = func.overloadpacket in (_aten.index, _aten.index_put, _aten.index_put_)
        by_mask = indexes and any(i is not None and i.dtype == torch.bool for i in args[1])
        self.counts.reads += by_mask or func.overloadpacket in _READS
        return func(*args, **(kwargs or {}))


class _Calls(TorchFunctionMode):
    """Sees the reads that need no operation on a CPU, and attention before it is taken apart."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[Tensor] = (),
        kwargs: Any = None,
    ) -> object:
        self.counts.reads += func in (Tensor.tolist, Tensor.numpy, Tensor.cpu)
        if func is nn.functional.scaled_dot_product_attention:
            self.counts.shapes.add((args[0].shape, args[1].shape))
        return func(*args, **(kwargs or {}))


class _Counting(Callback):
    """Counts from each step's start to its end. It must come after the history, which may read."""

    def __init__(self, first_layer: nn.Module) -> None:
        self.counts, self._modes = Counts(), ExitStack()
        first_layer.register_forward_hook(self._count_pass)

    def _count_pass(self, *_: object) -> None:
        self.counts.passes += 1

    def on_train_batch_start(self, *_: object) -> None:
        self._modes.enter_context(_Calls(self.counts))
        self._modes.enter_context(_Operations(self.counts))

    def on_train_batch_end(self, *_: object) -> None:
        self._modes.close()

    def on_exception(self, *_: object) -> None:
        self._modes.close()


def count(setup: Setup, first_layer: Callable[[Assembly], nn.Module]) -> Counts:
    assembly = setup.assemble()
    counting = _Counting(first_layer(assembly))
    setup.train(assembly, counting)
    return counting.counts


def rows(settings: Settings) -> Iterator[dict[str, object]]:
    """Each value is a pair: packed, and unpacked with a GPU's micro-batches of 8,192 tokens."""
    scratch = Path(tempfile.mkdtemp(dir=settings["scratch"]))
    with patch.dict(os.environ, ROLEMASK_CACHE=str(scratch / "cache")):
        yield _row("counts-mask", [_mask(settings, scratch, flags) for flags in _SIDES])
        yield _row("counts-srl", [_srl(settings, scratch, flags) for flags in _SIDES])


_COMMON = [f"--trainer.max_steps={STEPS}", "--trainer.accelerator=cpu"]
_SIDES = (
    [*_COMMON, "--data.packing=true"],
    [*_COMMON, "--data.packing=false", "--data.batch_tokens=8192"],
)


def _row(name: str, sides: list[Counts]) -> dict[str, object]:
    return {
        "name": name,
        "ratio": round(sides[1].operations / sides[0].operations, 2),
        "reads_a_step": [side.reads / STEPS for side in sides],
        "passes_a_step": [side.passes / STEPS for side in sides],
        "attention_shapes": [len(side.shapes) for side in sides],
        "operations_a_step": [round(side.operations / STEPS) for side in sides],
    }


def _mask(settings: Settings, scratch: Path, flags: list[str]) -> Counts:
    # distilroberta has roberta-base's vocabulary.
    tokenizer = find_model(settings["encoder"]).tokenizer
    shape = real_sizes.ROBERTA_BASE | real_sizes.NARROW | {"vocab_size": len(tokenizer)}
    model = real_sizes.build("roberta", shape, tokenizer, scratch / "encoder")
    own = [f"--config={shipped() / 'mask-acl-arc/paper.yaml'}", "--model.strategy=random"]
    own += [f"--model.backbone={model}", f"--data.corpus={settings['texts']}"]
    setup = Setup.read(MASK, settings, *own, *flags)
    return count(setup, lambda made: made.task.network.encoder.layers[0].output)


def _srl(settings: Settings, scratch: Path, flags: list[str]) -> Counts:
    texts = (record.text for record in read_records(settings["unfiltered"]))
    tokenizer = real_sizes.train_tokenizer("gpt_neox", texts)
    shape = real_sizes.NARROW | {"vocab_size": len(tokenizer), "num_hidden_layers": 2}
    model = real_sizes.build("gpt_neox", shape, tokenizer, scratch / "decoder")
    own = [f"--config={shipped() / 'srl-table1/paper.yaml'}", f"--model.backbone={model}"]
    setup = Setup.read(SRL, settings, *own, f"--data.corpus={settings['unfiltered']}", *flags)
    return count(setup, lambda made: made.task.network.top.layers[0])
