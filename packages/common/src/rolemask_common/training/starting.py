"""What training and evaluating both do first: start the ranks, and build what they run."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from lightning import Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from rolemask_common.basics.errors import Terminated, UserError, note
from rolemask_common.modeling.bf16 import quick_bf16_products
from rolemask_common.modeling.network import Network
from rolemask_common.training import refusals
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.lightning_internals import set_max_epochs
from rolemask_common.training.pipeline import Assembly, Begun, SomeCorpus, assemble


def start(
    configuration: Configuration,
    trainer: Trainer,
    corpus: SomeCorpus,
    notes: "Notes",
    trained: Network | None = None,
    begun: Begun = None,
) -> Assembly:
    """Build what the trainer's ranks run."""
    runtime = replace(
        configuration.runtime,
        device=trainer.strategy.root_device,
        rank=trainer.global_rank,
        ranks=trainer.world_size,
    )
    pipeline, seed, epochs = configuration.pipeline, configuration.seed, trainer.max_epochs
    assembly = assemble(
        pipeline,
        corpus,
        seed,
        runtime,
        epochs,
        notes.tell,
        trained,
        configuration.plain_trainer,
        begun=begun,
    )
    stages = len(assembly.task.timetable.periods)
    refusals.refuse_stopping_between_stages(trainer.early_stopping_callbacks, stages)
    by_steps = any(period.validation_steps for period in assembly.task.timetable.periods)
    if by_steps and trainer.check_val_every_n_epoch != 1:
        raise UserError("model.validation_steps cannot be combined with check_val_every_n_epoch")
    if not trained:
        timetable, steps = assembly.task.timetable, assembly.data.steps_per_epoch
        refusals.refuse_ending_in_pretraining(timetable, steps, trainer)
    if epochs and epochs > 0:
        set_max_epochs(trainer, assembly.task.timetable.epochs)
    return assembly


@contextmanager
def running(configuration: Configuration) -> Iterator[None]:
    """Goes around all of a trainer's work, from building what it runs.

    Lightning exits with 1 on Ctrl-C, and with 0 on SIGTERM, as if the run had finished.
    So signals are passed on.
    """
    try:
        with quick_bf16_products(configuration.runtime):
            yield
    except SIGTERMException:
        raise Terminated from None
    except SystemExit as ending:
        raise ending.__context__ or ending from None


class Notes:
    """What a run says about its data and its training, now and again in the report."""

    def __init__(self, already_said: Collection[str] = ()) -> None:
        self.messages = list(already_said)

    def tell(self, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self.messages:
                self.messages.append(message)
                note(message)
