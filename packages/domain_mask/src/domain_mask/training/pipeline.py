"""The steps of a classifier's run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from domain_mask.corpus.readers import TASK_TEXT
from domain_mask.masks.likelihood import TokenScorer, log_probs_from, mlm_losses
from domain_mask.methods.caches import Caches, FrozenStates
from domain_mask.methods.objectives import Objective
from domain_mask.methods.regimes import REGIMES, Regime
from domain_mask.methods.strategies import (
    STRATEGIES,
    MaskableCorpus,
    PseudoLikelihood,
    Strategy,
    SurprisalFromZero,
)
from domain_mask.methods.weightings import WEIGHTINGS, Weighting
from domain_mask.model.network import Design, TextNetwork, count_frozen, count_trained
from domain_mask.model.tokens import Tokenizer, Tokens, find_model
from domain_mask.training.analysis import analyse
from domain_mask.training.corpus import MaskCorpus, class_weights, read_corpus
from domain_mask.training.data import MaskData
from domain_mask.training.examples import Examples, Recipe, encode
from domain_mask.training.module import MaskModule
from domain_mask.training.pretraining import Pretrainer
from domain_mask.training.settings import MaskDataSettings, MaskModelSettings
from domain_mask.training.stages import build_stages, period_of
from rolemask_common.basics.errors import UserError
from rolemask_common.basics.specs import Spec
from rolemask_common.config.seeds import derive
from rolemask_common.modeling import hardware
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.provenance import plugins
from rolemask_common.reporting.run_result import TOKENS, Scores, SharedPretraining
from rolemask_common.storage.files import digest
from rolemask_common.training.data import Context
from rolemask_common.training.pipeline import (
    Analysis,
    Begun,
    Disk,
    Memory,
    NewTrainer,
    Pipeline,
    Tell,
    spaced,
)
from rolemask_common.training.schedule import Period
from rolemask_common.training.settings import SPLITS
from rolemask_common.training.task import Prediction


class MaskPipeline(Pipeline[MaskCorpus, Recipe, Examples, Caches, TextNetwork]):
    model_class, data_class, network_class = MaskModelSettings, MaskDataSettings, TextNetwork
    scores = ("f1", "accuracy", "unseen_f1", "unseen_accuracy")
    model: MaskModelSettings
    data: MaskDataSettings

    def __init__(self, model: MaskModelSettings, data: MaskDataSettings, seed: int = 0) -> None:
        super().__init__(model, data, seed)
        self.regime = plugins.build(model.regime, Regime, REGIMES)
        self.strategy = self._new_strategy()
        self._pretrained: dict[str, Any] = {}
        """The record of the shared pretraining, once the run has it."""
        self._windows: dict[str, int] = {}

    def _new_strategy(self) -> Strategy:
        strategy = plugins.build(self.model.strategy, Strategy, STRATEGIES)
        if self.model.plt_formula == "code" and type(strategy) is PseudoLikelihood:
            return SurprisalFromZero(strategy.variant, strategy.spacing)
        return strategy

    def read(self, needed: Sequence[str] = SPLITS) -> MaskCorpus:
        return read_corpus(self.data, needed, self.seed)

    def backbone(self) -> Pretrained:
        return find_model(self.model.backbone, self.model.revision)

    def sample(self, corpus: MaskCorpus, size: int) -> MaskCorpus:
        texts = {name: spaced(texts, size) for name, texts in corpus.texts.items()}
        sample = super().sample(corpus, size)
        return replace(sample, texts=texts | {TASK_TEXT: [e.text for e in sample.splits["train"]]})

    def _corpora(self, corpus: MaskCorpus) -> list[str]:
        available = [name for name in corpus.texts if name != TASK_TEXT or self.data.task_text]
        return self.regime.corpora(available)

    def plug_ins(self) -> dict[str, Spec | list[Spec]]:
        model, resolve = self.model, plugins.resolve
        return {
            "model.regime": resolve(model.regime, Regime, REGIMES),
            "model.strategy": resolve(model.strategy, Strategy, STRATEGIES),
            "model.objectives": [resolve(one, Objective, {}) for one in model.objectives or []],
            "model.weighting": resolve(model.weighting or "equal", Weighting, WEIGHTINGS),
        }

    def input_hashes(self, corpus: MaskCorpus) -> dict[str, str]:
        # Training texts that each seed draws anew are covered by the data's own hash.
        drawn = TASK_TEXT if self.data.labels_per_class else None
        used = [corpus.texts[name] for name in self._corpora(corpus) if name != drawn]
        hashes = {"the MLM text's hash": digest(used), **self.strategy.inputs()}
        if plugins.outside([self.model.regime, *(self.model.objectives or [])]):
            domain = {name: texts for name, texts in corpus.texts.items() if name != TASK_TEXT}
            hashes["the unlabelled text's hash"] = digest(domain)
        return hashes

    @property
    def shared_pretraining(self) -> SharedPretraining | None:
        if not (plan := self.regime.pretraining):
            return None
        tokens = sum(count for step, count in self._pretrained["steps"][TOKENS] if step <= plan.use)
        return {"seed": plan.seed_for(self.seed), "steps": plan.use, "tokens": int(tokens)}

    def _pretrainer(self, corpus: MaskCorpus) -> Pretrainer | None:
        if not (plan := self.regime.pretraining):
            return None
        texts = {name: corpus.texts[name] for name in self._corpora(corpus)}
        seed = plan.seed_for(self.seed)
        return Pretrainer(plan, seed, self.backbone(), texts, self.strategy, self.model, self.data)

    def _recipes(self, corpus: MaskCorpus) -> list[Recipe]:
        """What the run trains, one after the other."""
        pretrainer = self._pretrainer(corpus)
        return [*([pretrainer.recipe] if pretrainer else []), self.recipe(corpus)]

    def _weight_bytes(self, recipe: Recipe) -> int:
        model = recipe.model
        # Two moments, a gradient for each objective and for validation, and the best weights.
        copies = 4 + max(s.weighting.most_in_a_step(s.objectives) for s in recipe.stages)
        return _backbone_bytes(model) + 4 * copies * count_trained(model, recipe.design)

    def check_memory(self, corpus: MaskCorpus, runtime: Runtime) -> None:
        for recipe in self._recipes(corpus):
            size = self._weight_bytes(recipe)
            hardware.check_fits(f"Training {recipe.model.name}", size, runtime.device)

    def memory(self, corpus: MaskCorpus, runtime: Runtime) -> Memory:
        peak = max(self._memory(recipe, runtime) for recipe in self._recipes(corpus))
        return Memory(peak, _backbone_bytes(self.backbone()))

    def _memory(self, recipe: Recipe, runtime: Runtime) -> int:
        config, data = recipe.model.config, self.data
        longest = max(data.batch_size, data.mlm_texts_per_step) * self.model.max_length
        tokens = min(longest, data.batch_tokens or runtime.batch_tokens)
        frozen = count_frozen(recipe.model, recipe.design["trained_layers"])
        layers = config.num_hidden_layers - frozen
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
        size, pretrainer = runtime.weight_dtype.itemsize, self._pretrainer(corpus)
        if pretrainer and not (shared := pretrainer.shared(runtime)).record.exists():
            whole = size * count_trained(recipe.model, pretrainer.recipe.design)
            missing[str(shared.folder)] = whole * len(pretrainer.plan.keep)
        return Disk(size * count_trained(recipe.model, recipe.design), missing)

    def recipe(
        self, corpus: MaskCorpus, trained: TextNetwork | None = None, begun: Begun = None
    ) -> Recipe:
        if trained:
            return Recipe(trained.pretrained, trained.design, [], [])
        model, pretraining = self.model, self.regime.pretraining
        corpora = [] if pretraining else self._corpora(corpus)
        if corpora and model.trained_layers == 0:
            raise UserError(
                "with model.trained_layers 0, MLM has nothing to train. "
                "Use the regime fine-tuning, or dapt with steps"
            )
        method: dict[str, object] = {"regime": model.regime, "strategy": model.strategy}
        method |= {n: v for n in ("objectives", "weighting") if (v := getattr(model, n))}
        design = Design(
            labels=corpus.labels,
            max_length=model.max_length,
            trained_layers=model.trained_layers,
            lora_rank=model.lora_rank,
            dropout=model.dropout,
            dropout_after_tanh=model.dropout_after_tanh,
            pooling=model.pooling,
            head=model.head,
            method=method,
        )
        counts = {name: partial(self._count_texts, corpus, name) for name in corpora}
        stages = build_stages(self.regime, counts, corpus, model, self.data)
        return Recipe(self.backbone(), design, corpora, stages, pretraining)

    def _count_texts(self, corpus: MaskCorpus, name: str) -> int:
        if name == TASK_TEXT:
            return len(corpus.texts[name])
        if name not in self._windows:
            tokenizer = Tokenizer(self.backbone().vocabulary, self.model.max_length)
            self._windows[name] = len(tokenizer.all_of(corpus.texts[name]))
        return self._windows[name]

    def periods(self, recipe: Recipe) -> list[Period]:
        return [period_of(stage, self.model) for stage in recipe.stages] or [Period()]

    def encode(self, corpus: MaskCorpus, recipe: Recipe) -> Examples:
        return encode(corpus, recipe)

    def pretrain(
        self, recipe: Recipe, corpus: MaskCorpus, runtime: Runtime, trainer: NewTrainer, tell: Tell
    ) -> Recipe:
        if not (pretrainer := recipe.pretraining and self._pretrainer(corpus)):
            return recipe
        maskable = partial(self._maskable, recipe.model, runtime)
        adapted, self._pretrained = pretrainer.adapted(maskable, runtime, trainer)
        tell(self._pretrained["notes"])
        return replace(recipe, model=adapted)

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

    def _maskable(
        self, model: Pretrained, runtime: Runtime, texts: Sequence[Tokens]
    ) -> MaskableCorpus:
        log_probs = log_probs_from(model, runtime.device, self.data.cache, runtime.packing)
        rate, protect = self.model.mask_rate, self.model.protect or []
        return MaskableCorpus(self._new_strategy(), texts, log_probs, rate, protect)

    def fill_caches(self, recipe: Recipe, examples: Examples, runtime: Runtime) -> Caches:
        corpora = {
            name: self._maskable(recipe.model, runtime, examples.corpora[name])
            for name in recipe.corpora
        }
        frozen = self._frozen_states(recipe, runtime)
        labelled = (example.tokens for part in examples.splits.values() for example in part)
        return Caches(corpora, frozen.fill(labelled) if frozen else None, examples.corpora)

    def batches(
        self, recipe: Recipe, examples: Examples, caches: Caches, context: Context
    ) -> MaskData:
        return MaskData(examples.splits, recipe, caches, self.data, context)

    def task(self, recipe: Recipe, network: TextNetwork, context: Context) -> MaskModule:
        return MaskModule(network, recipe.stages, self.model, context)

    def analyse(
        self,
        recipe: Recipe,
        examples: Examples,
        caches: Caches,
        network: TextNetwork,
        runtime: Runtime,
        predictions: list[Prediction],
    ) -> Analysis:
        predicted = [network.labels.index(str(one["label"])) for one in predictions]
        found = analyse(examples, network.labels, predicted, caches.corpora, self.model)
        details = found.details | self._pretrained.get("masks", {})
        # A trained network that is only evaluated has no stages.
        losses = self._mlm_losses(examples.held_out, network, runtime) if recipe.stages else {}
        return replace(found, details=details, scores=losses)

    def _mlm_losses(self, held_out: list[Tokens], network: TextNetwork, runtime: Runtime) -> Scores:
        if not (self.data.mlm_test_texts and held_out):
            return {}
        texts = sorted(held_out, key=lambda text: derive(self.data.split_seed, text.text))
        # One word in seven is masked at a time, which is about as many as in training.
        scorer = partial(TokenScorer, spacing=7, device=runtime.device, packing=runtime.packing)
        is_frozen = network.design["trained_layers"] == 0
        trained = scorer(network.pretrained, cache=self.data.cache and is_frozen)
        trained.encoder = network.encoder.to(runtime.device).eval()
        pretrained = scorer(self.backbone(), cache=self.data.cache)
        return mlm_losses(texts[: self.data.mlm_test_texts], pretrained, trained)


def _backbone_bytes(model: Pretrained) -> int:
    return 4 * (model.layer_parameters(model.config.num_hidden_layers) + model.embedding_parameters)
