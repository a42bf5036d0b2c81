"""The steps of a role labeller's run."""

from collections.abc import Sequence

from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import Pretrained, resolve
from rolemask_common.modeling.segmenter import segmenter
from rolemask_common.reporting.scores import Counts, span_scores
from rolemask_common.training.data import Context
from rolemask_common.training.pipeline import Analysis, Begun, Disk, Memory, Pipeline
from rolemask_common.training.settings import SPLITS
from rolemask_common.training.task import Prediction
from srl_decoder.features.states import View
from srl_decoder.model.frozen import FrozenLayers
from srl_decoder.model.recipe import Recipe, resolve_parts
from srl_decoder.model.tagger import Tagger, count_trained
from srl_decoder.training.analysis import analyse
from srl_decoder.training.corpus import SrlCorpus, read_corpus
from srl_decoder.training.data import SrlData
from srl_decoder.training.examples import Examples, encode
from srl_decoder.training.module import SrlModule
from srl_decoder.training.settings import SrlDataSettings, SrlModelSettings


class SrlPipeline(Pipeline[SrlCorpus, Recipe, Examples, FrozenLayers, Tagger]):
    model_class, data_class, network_class = SrlModelSettings, SrlDataSettings, Tagger
    scores = tuple(span_scores([Counts(0, 0, 0)]))
    model: SrlModelSettings
    data: SrlDataSettings

    def read(self, needed: Sequence[str] = SPLITS) -> SrlCorpus:
        return read_corpus(self.data, needed)

    def backbone(self) -> Pretrained:
        return resolve(self.model.backbone, self.model.revision)

    def plug_ins(self) -> dict[str, Spec | list[Spec]]:
        parts = resolve_parts(self.model.method, self.model.options or [])
        return {"model.method": parts["method"], "model.options": parts["options"]}

    def input_hashes(self, corpus: SrlCorpus) -> dict[str, str]:
        return {"the dictionary's hash": segmenter(self.model.paths["dictionary"]).fingerprint()}

    def check_memory(self, corpus: SrlCorpus, runtime: Runtime) -> None:
        recipe = self.recipe(corpus)
        frozen = FrozenLayers(recipe.model, recipe.plan, runtime)
        # A cache that was built on a larger machine may be all that is needed.
        if not (self.data.cache and len(frozen.store)):
            frozen.check_fits()

    def memory(self, corpus: SrlCorpus, runtime: Runtime) -> Memory:
        recipe = self.recipe(corpus)
        tokens = self.data.batch_tokens or runtime.batch_tokens
        # Each trained layer's activations, and as much again for the options and the head.
        per_token = 64 * recipe.model.config.hidden_size * (recipe.plan.trained + 1)
        # The weights, two moments, and the gradient twice over.
        training = 5 * 4 * count_trained(recipe) + tokens * per_token
        frozen = FrozenLayers(recipe.model, recipe.plan, runtime)
        weights = frozen.weight_bytes
        if not self.data.cache:
            return Memory(training + weights, weights)
        if len(frozen.store) and not self.disk(corpus, runtime).cache:
            return Memory(training, 0)
        return Memory(max(training, weights + tokens * per_token), weights)

    def disk(self, corpus: SrlCorpus, runtime: Runtime) -> Disk:
        recipe = self.recipe(corpus)
        frozen = FrozenLayers(recipe.model, recipe.plan, runtime)
        views = map(View.of, encode(corpus, recipe).every if self.data.cache else [])
        missing = {
            f"{frozen.store.folder}/{view.key}": len(view) * frozen.row_bytes
            for view in views
            if view.key not in frozen.store
        }
        return Disk(runtime.weight_dtype.itemsize * count_trained(recipe), missing)

    def recipe(
        self, corpus: SrlCorpus, trained: Tagger | None = None, begun: Begun = None
    ) -> Recipe:
        if trained:
            return trained.recipe
        method, options = self.model.method, self.model.options or []
        return Recipe(
            self.backbone(),
            self.model.paths["dictionary"],
            method,
            options,
            corpus.roles,
            corpus.frames,
            bool(begun and begun["prefixed_words"]),
        )

    def encode(self, corpus: SrlCorpus, recipe: Recipe) -> Examples:
        return encode(corpus, recipe)

    def network(self, recipe: Recipe, examples: Examples) -> Tagger:
        tagger = Tagger(recipe.model, **recipe.design)
        for option in tagger.recipe.options:
            option.observe(examples.splits["train"])
        return tagger

    def fill_caches(self, recipe: Recipe, examples: Examples, runtime: Runtime) -> FrozenLayers:
        frozen = FrozenLayers(recipe.model, recipe.plan, runtime)
        if self.data.cache:
            frozen.fill(examples.every)
        return frozen

    def batches(
        self, recipe: Recipe, examples: Examples, caches: FrozenLayers, context: Context
    ) -> SrlData:
        return SrlData(examples.splits, recipe, caches, self.data, context)

    def task(self, recipe: Recipe, network: Tagger, context: Context) -> SrlModule:
        return SrlModule(network, self.model, context)

    def analyse(
        self,
        recipe: Recipe,
        examples: Examples,
        caches: FrozenLayers,
        network: Tagger,
        runtime: Runtime,
        predictions: list[Prediction],
    ) -> Analysis:
        return analyse(examples, predictions)
