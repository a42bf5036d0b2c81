"""The LightningModule for META-TARTAN, and for the regimes that are parts of it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from domain_mask.corpus.splits import same_text
from domain_mask.masks.likelihood import log_probs_from
from domain_mask.model import tartan
from domain_mask.model.batch import TextBatch
from domain_mask.model.network import TextNetwork, count_frozen
from domain_mask.model.tokens import Tokenizer, Tokens, find_model
from domain_mask.regimes import REGIMES, TASK_TEXT, MetaTartan, Regime
from domain_mask.strategies import STRATEGIES, MaskableText, Strategy, check_rate, maskable_texts
from domain_mask.training.data import MaskData, Needs, Share, Step, states_store
from rolemask_common import plugins
from rolemask_common.errors import UserError
from rolemask_common.modeling import hardware
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.plugins import Spec
from rolemask_common.seeds import derive
from rolemask_common.storage.files import digest
from rolemask_common.training.data import Place, require_positive
from rolemask_common.training.metrics import ClassScores
from rolemask_common.training.task import Task

_SHOWN_TEXTS = 4


class MaskModule(Task):
    network_class = TextNetwork
    network: TextNetwork
    scores: ClassScores
    logits: Tensor

    def __init__(
        self,
        backbone: str = "distilbert/distilroberta-base",
        revision: str | None = None,
        regime: Spec = "meta-tartan",
        strategy: Spec = "plt",
        mask_rate: float = 0.15,
        protect: list[str] | None = None,
        metric: Literal["f1", "accuracy"] = "f1",
        max_length: int = 128,
        trained_layers: int | None = None,
        lora_rank: int | None = None,
        dropout: float = 0.1,
        lr: float = 1e-4,
        head_lr: float = 1e-3,
        weight_decay: float = 0.01,
        warmup: float = 0.06,
        clip: float = 1.0,
        patience: int | None = 3,
        stop_in_warmup: bool = True,
    ) -> None:
        """The classifier.

        Args:
            backbone: A BERT, RoBERTa or XLM-R model, by hub name or folder.
            revision: The backbone's branch, tag or commit on the hub.
            regime: fine-tuning, tapt, dapt, mt-tartan or meta-tartan.
            strategy: random, plt, surprisal, whole-word, knowledge, pmi, or a class path.
            mask_rate: The mean mask probability of a text's tokens.
            protect: Strings that are never masked.
            metric: What early stopping and the best epoch follow. f1 is macro-F1.
            max_length: Texts are cut at this many tokens, and counted.
            trained_layers: Train only this many top layers. By default all, with the embeddings.
            lora_rank: Train those layers through LoRA of this rank.
            dropout: In the trained layers and the classification head.
            lr: The encoder's peak learning rate.
            head_lr: The classification head's.
            weight_decay: The encoder's. The classification head's is 0.1.
            warmup: The share of the steps over which the rates rise, before they fall linearly.
            clip: The largest norm that a step's gradient may have.
            patience: Stop after this many epochs without a gain on validation data.
            stop_in_warmup: Whether early stopping may end a run before its warm-up has.
        """
        super().__init__(ClassScores(), warmup, clip, patience)
        require_positive(
            "model",
            lr=lr,
            head_lr=head_lr,
            clip=clip,
            patience=patience,
            trained_layers=trained_layers,
            lora_rank=lora_rank,
        )
        check_rate(mask_rate)
        if not 0 <= dropout < 1:
            raise UserError(f"model.dropout must be from 0 to below 1, not {dropout}")
        self.backbone, self.revision, self.metric = backbone, revision, metric
        self.regime = plugins.build(regime, Regime, REGIMES)
        self.strategy = plugins.build(strategy, Strategy, STRATEGIES)
        self.mask_rate, self.protect, self.stop_in_warmup = mask_rate, protect or [], stop_in_warmup
        self.lr, self.head_lr, self.weight_decay = lr, head_lr, weight_decay
        self.design: dict[str, Any] = {"max_length": max_length, "trained_layers": trained_layers}
        self.design |= {"lora_rank": lora_rank, "dropout": dropout}
        self.design["method"] = {"regime": regime, "strategy": strategy}

    def find_backbone(self) -> Pretrained:
        return find_model(self.backbone, self.revision)

    def other_inputs(self, data: MaskData) -> dict[str, str]:
        used = [data.texts[name] for name in self._corpora(data)]
        return {"the MLM text's hash": digest(used), **self.strategy.inputs()}

    def _corpora(self, data: MaskData) -> list[str]:
        return self.regime.corpora(data.available_corpora)

    def _trained_size(self, model: Pretrained) -> int:
        frozen = count_frozen(model, self.design["trained_layers"])
        whole = hardware.count_parameters(
            model.config, model.config.num_hidden_layers - frozen, not frozen
        )
        return 4 * (2 * model.config.hidden_size**2 + (0 if self.design["lora_rank"] else whole))

    def check(self, data: MaskData, place: Place) -> None:
        model = self.find_backbone()
        # Two moments, a gradient for each task and for validation, and the best weights.
        copies = 5 + len(self._corpora(data))
        size = 4 * hardware.count_parameters(model.config, model.config.num_hidden_layers)
        hardware.check_fits(
            f"Training {model.name}", size + copies * self._trained_size(model), place.device
        )

    def disk_needed(self, data: MaskData, place: Place) -> tuple[int, dict[str, int]]:
        model, entries = self.find_backbone(), {}
        if data.cache and (frozen := count_frozen(model, self.design["trained_layers"])):
            store = states_store(model.revision, frozen, torch.float32)
            tokenize = Tokenizer(model, self.design["max_length"])
            texts = (tokenize(example.text) for part in data.splits.values() for example in part)
            entries = {
                f"{store.folder}/{t.key}": 4 * len(t) * model.config.hidden_size
                for t in texts
                if t.key not in store
            }
        return self._trained_size(model), entries

    def lead_epochs(self, data: MaskData) -> int:
        largest = max((len(data.texts[name]) for name in self._corpora(data)), default=0)
        steps = self.regime.pretraining_epochs * largest / data.mlm_batch_size
        return math.ceil(steps / data.steps_per_epoch)

    def create(self, data: MaskData) -> TextNetwork:
        self.network = TextNetwork(self.find_backbone(), data.labels, **self.design)
        corpora = self._corpora(data)
        self.register_buffer("logits", torch.zeros(1 + len(corpora)))

        def maskable(texts: list[Tokens], device: torch.device) -> list[MaskableText]:
            log_probs = log_probs_from(self.network.pretrained, device, data.cache)
            return maskable_texts(self.strategy, texts, log_probs, self.mask_rate, self.protect)

        meta = isinstance(self.regime, MetaTartan)
        data.bind(
            self.network, Needs(corpora, self.lead_epochs(data), self.regime.joint, meta, maskable)
        )
        return self.network

    def adopt(self, network: TextNetwork, data: MaskData) -> None:  # type: ignore[override]
        self.network = network
        self.scores.knows_training = False
        data.check_labels(network.labels)
        data.bind(network, Needs())

    def trained_parameters(self) -> list[nn.Parameter]:
        """The shared encoder's come first, so that its gradient is the start of a flat one."""
        return [parameter for part in self.network.parts() for parameter in part]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        shared, mlm_head, head = self.network.parts()
        encoder = {"lr": self.lr, "betas": (0.9, 0.98), "weight_decay": self.weight_decay}
        groups = [
            {"params": shared + mlm_head, **encoder},
            {"params": head, "lr": self.head_lr, "weight_decay": 0.1},
        ]
        return torch.optim.AdamW(groups, fused=True)

    def training_step(self, step: Step) -> dict[str, Any]:
        shared, mlm_head, head = self.network.parts()
        found = {"end task": self._gradient(step.task, self.network.task_loss)} if step.task else {}
        found |= {
            f"MLM {name}": self._gradient(s, self.network.mlm_loss) for name, s in step.mlm.items()
        }
        gradients = [gradient for gradient, _ in found.values()]
        values = {f"loss/{name}": loss for name, (_, loss) in found.items()}
        weights = [1 / len(found)] * len(found)
        if isinstance(self.regime, MetaTartan):
            size = sum(parameter.numel() for parameter in shared)
            similarity = tartan.cosines(
                [g[:size] for g in gradients], self._validation_gradient(step)[:size]
            )
            if similarity.isfinite().all():
                self.logits = tartan.update_logits(self.logits, similarity, self.regime.lr)
                values |= {
                    f"cosine/{n}": c for n, c in zip(found, similarity.tolist(), strict=True)
                }
            else:
                # Whichever gradient overflowed, the scaler has to see it and skip the step.
                gradients[0][0] = torch.inf
            weights = self.logits.softmax(0).tolist()
        if self.regime.joint:
            values |= {
                f"weight/{name}": weight for name, weight in zip(found, weights, strict=True)
            }
        total = gradients[0].mul_(weights[0])
        for weight, gradient in zip(weights[1:], gradients[1:], strict=True):
            total.add_(gradient, alpha=weight)
        self.descend(total, idle=([] if step.task else head) + ([] if step.mlm else mlm_head))
        values["loss"] = sum(w * loss for w, (_, loss) in zip(weights, found.values(), strict=True))
        return {"values": values}

    def _gradient(self, share: Share, loss: Callable[[Any], Tensor]) -> tuple[Tensor, float]:
        return self.gradient(loss(batch.to(self.device)) / share.count for batch in share.passes)

    def _validation_gradient(self, step: Step) -> Tensor:
        """g_val. Without dropout, the fresh head's features need computing only once."""
        assert step.head_fitting and step.validation
        self.network.eval()
        table = self.logits.new_zeros(step.head_fitting.count, self.network.encoder.width + 1)
        with torch.no_grad():
            for batch in (batch.to(self.device) for batch in step.head_fitting.passes):
                rows = torch.cat([self.network.features(batch).to(table), batch.labels[:, None]], 1)
                table[[example.index for example in batch.examples]] = rows
        self.sum_over_ranks(table)
        seed = derive(self.seed, "head", self.global_step)
        head = tartan.fresh_head(table[:, :-1], table[:, -1].long(), len(self.network.labels), seed)
        gradient, _ = self._gradient(step.validation, lambda b: self.network.task_loss(b, head))
        self.network.train()
        return gradient

    def evaluate(self, batch: TextBatch) -> tuple[Sequence[Sequence[int]], list[Any]]:
        predictions, labels = self.network.predict(batch), self.network.labels
        pairs = zip(batch.examples, predictions, strict=True)
        rows = [(e.index, e.label, labels.index(str(p["label"])), e.unseen) for e, p in pairs]
        return rows, predictions

    def analyse(
        self, data: MaskData, predictions: list[Any]
    ) -> tuple[dict[str, Any], list[list[int]]]:
        sentences: dict[str, int] = {}
        counts = []
        for example, prediction in zip(data.examples["test"], predictions, strict=True):
            sentence = sentences.setdefault(same_text(example.tokens.text), len(sentences))
            gold, predicted = example.label, self.network.labels.index(prediction["label"])
            # Accuracy is F1 with all classes taken as one.
            columns = (gold, predicted) if self.metric == "f1" else (0, 0)
            counts += [
                [sentence, columns[0], int(gold == predicted), 0, 1],
                [sentence, columns[1], 0, 1, 0],
            ]
        given = {prediction["label"] for prediction in predictions}
        if len(given) == 1 < len({example.label for example in data.examples["test"]}):
            data.remark("The model gives all test texts one label: it may need more steps or data.")
        corpus = data.corpora.get(TASK_TEXT) or next(iter(data.corpora.values()), [])
        shown = [
            {
                "text": t.tokens.text,
                "offsets": t.tokens.offsets,
                "mask_probs": t.probabilities[1:-1].round(4).tolist(),
            }
            for t in list({text.tokens.key: text for text in corpus}.values())[:_SHOWN_TEXTS]
        ]
        return {"mask_rate": self.mask_rate, "sentences": shown}, counts


MODULE = MaskModule
