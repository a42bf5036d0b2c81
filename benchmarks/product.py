"""Our side of the training benchmarks: the real modules, under a real Trainer."""

from collections.abc import Callable
from typing import Any

from rolemask_common.program import Program
from rolemask_common.training.callbacks import History
from rolemask_common.training.configuration import Cli

Settings = dict[str, Any]
Run = Callable[[int], list[float]]


def configure(program: Program, settings: Settings, *flags: str) -> Cli:
    cli = Cli(
        program, "fit", [f"--trainer.accelerator={settings['device']}", "--model.warmup=0", *flags]
    )
    cli.datamodule.read()
    return cli


def train(cli: Cli, *callbacks: Any, **limits: int) -> dict[str, list[float]]:
    """Each step's logged values."""
    history = History()
    trainer = cli.make_trainer([history, *callbacks], logger=False, limit_val_batches=0, **limits)
    trainer.fit(cli.model, cli.datamodule)
    return {name: [value for _, value in series] for name, series in history.steps.items()}
