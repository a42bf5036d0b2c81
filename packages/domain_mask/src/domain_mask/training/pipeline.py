"""The steps of a classifier's run."""

from collections.abc import Sequence

import torch

from domain_mask.corpus.readers import TASK_TEXT
from domain_mask.masks.likelihood import log_probs_from
from domain_mask.model.network import Design, TextNetwork, count_frozen, count_trained
from domain_mask.model.tokens import find_model
from domain_mask.regimes import REGIMES, Regime
from domain_mask.strategies import (
    STRATEGIES,
    MaskableCorpus,
    PseudoLikelihood,
    Strategy,
    SurprisalFromZero,
)
from domain_mask.training.analysis import analyse
from domain_mask.training.caches import Caches, FrozenStates
from domain_mask.training.corpus import MaskCorpus, class_weights, read_corpus
from domain_mask.training.data import MaskData
from domain_mask.training.examples import Examples, Recipe, encode
from domain_mask.training.module import MaskModule
from domain_mask.training.settings import MaskDataSettings, MaskModelSettings
from domain_mask.training.stages import build_stages, period_of
from rolemask_common import plugins
from rolemask_common.modeling import hardware
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.storage.files import digest
from rolemask_common.training.data import Context
from rolemask_common.training.pipeline import Analysis, Disk, Pipeline
from rolemask_common.training.schedule import Period
from rolemask_common.training.settings import SPLITS
from rolemask_common.training.task import Prediction


class MaskPipeline(Pipeline[MaskCorpus, Recipe, Examples, Caches, TextNetwork]):
    model_class, data_class, network_class = MaskModelSettings, MaskDataSettings, TextNetwork
    scores = ("f1", "accuracy", "unseen_f1", "unseen_accuracy")
    model: MaskModelSettings
    data: MaskDataSettings

    def __init__(self, model: MaskModelSettings, data: MaskDataSettings) -> None:
        super().__init__(model, data)
        self.regime = plugins.build(model.regime, Regime, REGIMES)
        self.strategy = self._new_strategy()

    def _new_strategy(self) -> Strategy:
        strategy = plugins.build(self.model.strategy, Strategy, STRATEGIES)
        if self.model.plt_formula == "code" and type(strategy) is PseudoLikelihood:
            return SurprisalFromZero(strategy.variant, strategy.spacing)
        return strategy

    def read(self, needed: Sequence[str] = SPLITS) -> MaskCorpus:
        return read_corpus(self.data, needed)

    def backbone(self) -> Pretrained:
        return find_model(self.model.backbone, self.model.revision)

    def _corpora(self, corpus: MaskCorpus) -> list[str]:
        available = [name for name in corpus.texts if name != TASK_TEXT or self.data.task_text]
        return self.regime.corpora(available)

    def input_hashes(self, corpus: MaskCorpus) -> dict[str, str]:
        used = [corpus.texts[name] for name in self._corpora(corpus)]
        return {"the MLM text's hash": digest(used), **self.strategy.inputs()}

    def _weight_bytes(self, recipe: Recipe) -> int:
        model = recipe.model
        # Two moments, a gradient for each objective and for validation, and the best weights.
        copies = 4 + max(s.weighting.most_in_a_step(s.objectives) for s in recipe.stages)
        size = model.layer_parameters(model.config.num_hidden_layers) + model.embedding_parameters
        return 4 * (size + copies * count_trained(model, recipe.design))

    def check_memory(self, corpus: MaskCorpus, runtime: Runtime) -> None:
        recipe = self.recipe(corpus)
        size = self._weight_bytes(recipe)
        hardware.check_fits(f"Training {recipe.model.name}", size, runtime.device)

    def memory(self, corpus: MaskCorpus, runtime: Runtime) -> int:
        recipe, data = self.recipe(corpus), self.data
        config = recipe.model.config
        longest = max(data.batch_size, data.mlm_texts_per_step) * self.model.max_length
        tokens = min(longest, data.batch_tokens or runtime.batch_tokens)
        layers = config.num_hidden_layers - count_frozen(recipe.model, self.model.trained_layers)
        # Each trained layer's activations, and the logits of the tokens that are masked.
        per_token = 48 * layers * config.hidden_size + 10 * self.model.mask_rate * config.vocab_size
        return self._weight_bytes(recipe) + int(tokens * per_token)

    def disk(self, corpus: MaskCorpus, runtime: Runtime) -> Disk:
        recipe, missing = self.recipe(corpus), {}
        if frozen := self._frozen_states(recipe, runtime):
            texts = (e.tokens for part in encode(corpus, recipe).splits.values() for e in part)
            missing = {
                f"{frozen.store.folder}/{text.key}": len(text) * frozen.row_bytes
                for text in texts
                if text.key not in frozen.store
            }
        trained = count_trained(recipe.model, recipe.design)
        return Disk(runtime.weight_dtype.itemsize * trained, missing)

    def recipe(self, corpus: MaskCorpus, trained: TextNetwork | None = None) -> Recipe:
        if trained:
            return Recipe(trained.pretrained, trained.design, [], [])
        model, corpora = self.model, self._corpora(corpus)
        method: dict[str, object] = {"regime": model.regime, "strategy": model.strategy}
        method |= {n: v for n in ("objectives", "weighting") if (v := getattr(model, n))}
        design = Design(
            labels=corpus.labels,
            max_length=model.max_length,
            trained_layers=model.trained_layers,
            lora_rank=model.lora_rank,
            dropout=model.dropout,
            method=method,
        )
        if model.dropout_after_tanh:
            design["dropout_after_tanh"] = True
        stages = build_stages(self.regime, corpora, corpus, model, self.data)
        return Recipe(self.backbone(), design, corpora, stages)

    def periods(self, recipe: Recipe) -> list[Period]:
        return [period_of(stage, self.model) for stage in recipe.stages] or [Period()]

    def encode(self, corpus: MaskCorpus, recipe: Recipe) -> Examples:
        return encode(corpus, recipe)

    def network(self, recipe: Recipe, examples: Examples) -> TextNetwork:
        network = TextNetwork(recipe.model, **recipe.design)
        if self.model.class_weights:
            weights = class_weights(self.model.class_weights, examples.training, network.labels)
            network.class_weights = torch.tensor(weights)
        for objective in recipe.objectives:
            objective.build(network)
            network.objectives.append(objective)
        return network

    def _frozen_states(self, recipe: Recipe, runtime: Runtime) -> FrozenStates | None:
        layers = count_frozen(recipe.model, recipe.design["trained_layers"])
        if not (layers and self.data.cache):
            return None
        return FrozenStates(recipe.model, layers, runtime, self.data.batch_tokens)

    def fill_caches(self, recipe: Recipe, examples: Examples, runtime: Runtime) -> Caches:
        log_probs = log_probs_from(recipe.model, runtime.device, self.data.cache, runtime.packing)
        rate, protect = self.model.mask_rate, self.model.protect or []
        corpora = {
            name: MaskableCorpus(self._new_strategy(), texts, log_probs, rate, protect)
            for name, texts in examples.corpora.items()
        }
        frozen = self._frozen_states(recipe, runtime)
        labelled = (example.tokens for part in examples.splits.values() for example in part)
        return Caches(corpora, frozen.fill(labelled) if frozen else None)

    def batches(
        self, recipe: Recipe, examples: Examples, caches: Caches, context: Context
    ) -> MaskData:
        return MaskData(examples.splits, recipe, caches, self.data, context)

    def task(self, recipe: Recipe, network: TextNetwork, context: Context) -> MaskModule:
        return MaskModule(network, recipe.stages, self.model, context)

    def analyse(
        self, recipe: Recipe, examples: Examples, caches: Caches, predictions: list[Prediction]
    ) -> Analysis:
        predicted = [recipe.design["labels"].index(str(one["label"])) for one in predictions]
        return analyse(examples, recipe.design["labels"], predicted, caches.corpora, self.model)
