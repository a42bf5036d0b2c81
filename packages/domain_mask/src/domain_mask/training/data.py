"""The data module: each step's batches, as its stage's objectives and weighting ask for them."""

from collections.abc import Mapping, Sequence

from domain_mask.methods.caches import Caches
from domain_mask.methods.draws import Step, Texts
from domain_mask.methods.regimes import Stage
from domain_mask.model.batch import Example, TextBatch
from domain_mask.training.examples import Recipe
from domain_mask.training.settings import MaskDataSettings
from rolemask_common.training.data import Context, MicroBatches, Position


class MaskData(Texts):
    def __init__(
        self,
        examples: Mapping[str, list[Example]],
        recipe: Recipe,
        caches: Caches,
        settings: MaskDataSettings,
        context: Context,
    ) -> None:
        sizes = settings.mlm_texts_per_step, settings.meta_batch_size
        super().__init__(examples, recipe.model, caches, settings, context, *sizes)
        self.stages: Sequence[Stage] = recipe.stages
        if any(stage.weighting.steers_batches for stage in self.stages):
            self.workers = 0

    def training_batches(self, position: Position) -> dict[str, MicroBatches[TextBatch]]:
        stage, step = self.stages[position.stage], Step(self, position)
        drawn = stage.weighting.draw(step, stage.objectives)
        batches = {f"loss/{name}": own for name, own in drawn.items()}
        return batches | stage.weighting.batches(step)
