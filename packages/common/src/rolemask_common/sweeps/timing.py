"""`--time-steps`: a few steps of each condition, on a sample that needs little caching."""

import math
import time

from lightning import Callback, Trainer

from rolemask_common.basics.errors import printable
from rolemask_common.basics.progress import human_time
from rolemask_common.sweeps.forecast import Estimate, in_words, whole_sweep
from rolemask_common.sweeps.plan import Planned
from rolemask_common.training.callbacks import task_of
from rolemask_common.training.pipeline import assemble
from rolemask_common.training.schedule import Timetable
from rolemask_common.training.starting import running


def print_times(todo: list[Planned], steps: int) -> None:
    estimates = {}
    for label, run in {run.condition.label: run for run in todo}.items():
        with running(run.condition.configuration):
            estimate = estimates[label] = _time(run, steps)
        pace = f"an epoch takes {human_time(estimate.epoch)}, and a run has {estimate.epochs}"
        print(printable(f"Time: {label}: {pace}"), flush=True)
    if estimates:
        sweep = whole_sweep([run.condition.label for run in todo], estimates, at_once=1)
        print(
            f"One run at a time on one device, {in_words(sweep)} "
            "That leaves out validation, building the caches and any shared pretraining."
        )


def _time(run: Planned, steps: int) -> Estimate:
    """Each of the sample's epochs is one step, and the first only warms up."""
    configuration, corpus = run.condition.configuration, run.corpus
    pipeline, runtime, limits = configuration.pipeline, configuration.runtime, configuration.config
    size, stopwatch = pipeline.data.batch_size, _Stopwatch()
    sample = assemble(
        pipeline,
        pipeline.sample(corpus, size),
        0,
        runtime,
        steps + 1,
        lambda _: None,
        pretrains=False,
    )
    trainer = configuration.plain_trainer(
        callbacks=[stopwatch],
        alone=True,
        max_epochs=steps + 1,
        limit_val_batches=0,
        logger=False,
    )
    trainer.fit(sample.task, datamodule=sample.data)
    per_epoch = math.ceil(len(corpus.splits["train"]) / size)
    timetable = Timetable(pipeline.periods(pipeline.recipe(corpus)), limits.trainer.max_epochs)
    possible = timetable.possible_steps(
        per_epoch, limits.trainer.max_steps, sample.task.protected_share
    )
    return Estimate.at_pace((stopwatch.ends[-1] - stopwatch.ends[0]) / steps, per_epoch, possible)


class _Stopwatch(Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        # Reading the step's values waits for a GPU to finish it.
        task_of(trainer).read_values()
        self.ends.append(time.monotonic())
