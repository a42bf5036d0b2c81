"""Objectives: the losses that the shared encoder is trained on."""

import math
from collections.abc import Callable, Iterable

from torch import Tensor, nn

from domain_mask.methods.draws import Step
from domain_mask.model.batch import TextBatch
from domain_mask.model.network import TextNetwork
from rolemask_common.training.data import MicroBatches


class Objective(nn.Module):
    """A batch for each step, a loss, and any parameters of its own. Subclass it to add one."""

    @property
    def name(self) -> str:
        """What its loss and its weight are logged under."""
        return type(self).__name__

    def build(self, network: TextNetwork) -> None:
        """Make any parameters. They train at `model.head_lr`, and are saved with the model."""

    def batch(self, step: Step) -> MicroBatches[TextBatch]:
        """By default, the end task's texts. It is made ahead, on the CPU, with no parameters."""
        return step.batch(step.labelled())

    def loss(self, network: TextNetwork, batch: TextBatch) -> Tensor:
        """The sum over a micro-batch. It is then divided by the whole batch's count."""
        raise NotImplementedError(f"{type(self).__name__} needs a method loss(network, batch)")

    def heads(self, network: TextNetwork) -> Iterable[nn.Parameter]:
        """What its loss may reach besides the encoder. A head that no objective names stays put."""
        parts = network.parts()
        return [*parts.vocabulary_head, *parts.head, *self.parameters()]


class EndTask(Objective):
    name = "end task"

    def loss(self, network: TextNetwork, batch: TextBatch) -> Tensor:
        return network.task_loss(batch)

    def heads(self, network: TextNetwork) -> Iterable[nn.Parameter]:
        return network.parts().head


class MaskedLanguageModelling(Objective):
    """MLM on one corpus, with the masks that `model.strategy` chooses."""

    def __init__(
        self, corpus: str, count_texts: Callable[[], int], texts_per_step: int, steps_per_epoch: int
    ) -> None:
        """Each window of a long text counts as one, so `count_texts` has to tokenise them all."""
        super().__init__()
        self.corpus, self.count_texts = corpus, count_texts
        self.texts_per_step, self.steps_per_epoch = texts_per_step, steps_per_epoch

    @property
    def name(self) -> str:
        return f"MLM {self.corpus}"

    def epochs_for(self, passes: float) -> int:
        """How many epochs of the labelled data it takes to go through the corpus this often."""
        return math.ceil(passes * self.count_texts() / self.texts_per_step / self.steps_per_epoch)

    def batch(self, step: Step) -> MicroBatches[TextBatch]:
        return step.masked_batch(step.masked(self.corpus))

    def loss(self, network: TextNetwork, batch: TextBatch) -> Tensor:
        return network.mlm_loss(batch)

    def heads(self, network: TextNetwork) -> Iterable[nn.Parameter]:
        return network.parts().vocabulary_head
