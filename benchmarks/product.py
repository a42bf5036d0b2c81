"""Our side of the training benchmarks: the real modules, under a real Trainer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lightning import Callback

from rolemask_common.training.callbacks import History
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.pipeline import Assembly, SomeCorpus, assemble
from rolemask_common.training.program import Program

Settings = dict[str, Any]
Run = Callable[[int], list[float]]


@dataclass(frozen=True)
class Setup:
    configuration: Configuration
    corpus: SomeCorpus

    @classmethod
    def read(cls, program: Program, settings: Settings, *flags: str) -> "Setup":
        start = [f"--trainer.accelerator={settings['device']}", "--model.warmup=0"]
        configuration = Configuration(program, "fit", [*start, *flags])
        return cls(configuration, configuration.pipeline.read())

    def training_only(self, count: int, start: int = 0) -> "Setup":
        """Nothing is evaluated, so nothing has to run the held-out texts."""
        splits = {"train": self.corpus.splits["train"][start:][:count]}
        return replace(self, corpus=replace(self.corpus, splits=splits))

    def assemble(self) -> Assembly:
        configuration = self.configuration
        runtime, epochs = configuration.runtime, configuration.config.trainer.max_epochs
        return assemble(configuration.pipeline, self.corpus, 0, runtime, epochs, lambda _: None)

    def train(
        self, assembly: Assembly, *callbacks: Callback, **options: object
    ) -> dict[str, list[float]]:
        """Each step's logged values. `options` are the Trainer's."""
        history = History()
        trainer = self.configuration.make_trainer(
            [history, *callbacks], **{"logger": False, "limit_val_batches": 0} | options
        )
        trainer.fit_loop.max_epochs = assembly.task.timetable.epochs
        trainer.fit(assembly.task, assembly.data)
        # The next round has an optimiser of its own, and its peak must not count this one.
        trainer.optimizers[0].state.clear()
        return {name: [value for _, value in series] for name, series in history.steps.items()}
