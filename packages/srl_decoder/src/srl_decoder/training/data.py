"""The data module: batches of records with their frozen states."""

from collections.abc import Mapping, Sequence

from rolemask_common.modeling.collate import pad_states
from rolemask_common.training.data import Context, Data, MicroBatches, Position
from srl_decoder.features.examples import Example
from srl_decoder.model.batch import Batch
from srl_decoder.model.frozen import FrozenLayers
from srl_decoder.model.recipe import Recipe
from srl_decoder.training.settings import SrlDataSettings


class SrlData(Data[Example, Batch]):
    def __init__(
        self,
        examples: Mapping[str, list[Example]],
        recipe: Recipe,
        frozen: FrozenLayers,
        settings: SrlDataSettings,
        context: Context,
    ) -> None:
        super().__init__(examples, settings, context)
        self.recipe, self.frozen = recipe, frozen
        if not frozen.cached:
            # Building a batch then runs the frozen layers, which a worker cannot do.
            self.workers = 0

    def collate(self, examples: Sequence[Example]) -> Batch:
        states = pad_states(self.frozen(examples))
        return self.recipe.batch(examples, states, self.context.runtime.packing)

    def to_device(self, batch: Batch) -> Batch:
        batch = super().to_device(batch)
        if self.frozen.cached:
            batch.states = self.frozen.cached.on_device(batch.states)
        return batch

    def training_batches(self, position: Position) -> dict[str, MicroBatches[Batch]]:
        return {"train": self.micro_batches(self.global_batch(position.epoch, position.in_epoch))}
