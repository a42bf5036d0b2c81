"""The `model` and `data` sections of domain-mask's configuration."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar, Literal

from domain_mask.corpus.readers import NAMED
from domain_mask.methods.strategies import check_rate
from domain_mask.model.network import HeadKind, Pooling
from rolemask_common.basics.errors import UserError, require_not_negative, require_positive
from rolemask_common.basics.specs import Spec
from rolemask_common.storage.columns import Dialect, Quoting
from rolemask_common.training.settings import DataSettings, ModelSettings


@dataclass(frozen=True)
class MaskModelSettings(ModelSettings):
    """The classifier.

    Args:
        backbone: A masked language model, by hub name or folder.
        revision: The backbone's branch, tag or commit on the hub.
        regime: fine-tuning, tapt, dapt, mt-tartan, meta-tartan, aang, aang-static, or a class path.
        strategy: random, plt, surprisal, whole-word, knowledge, pmi, or a class path.
        objectives: Class paths of your own objectives, which train beside the end task.
        weighting: equal, meta-tartan, or a class path. By default, the regime's own.
        mask_rate: The mean mask probability of a text's tokens.
        protect: Strings that are never masked.
        metric: What early stopping and the best epoch follow. f1 is macro-F1.
        max_length: Labelled texts are cut at this many tokens. Unlabelled ones become windows.
        trained_layers: Train only this many top layers. By default all, with the embeddings.
            With 0, only the classification head is trained.
        lora_rank: Train those layers through LoRA of this rank.
        dropout: In the trained layers and the classification head.
        lr: The encoder's peak learning rate.
        head_lr: The classification head's.
        weight_decay: The encoder's. The classification head's is 0.1.
        warmup: The share of the steps over which the rates rise, before they fall linearly.
        clip: The largest norm that a step's gradient may have.
        patience: Stop after this many epochs without a gain on validation data.
        stop_in_warmup: Whether early stopping may end a run before its warm-up has.
        validation_steps: Validate after this many steps, not epochs. Patience counts validations.
        later_wins_ties: Of two equal validation scores, keep the later one's weights.
        second_stage_epochs: Afterwards, train the end task alone from the best weights.
        second_stage_lr: That stage's constant learning rate, for all parameters.
        second_stage_patience: It stops after this many epochs without a gain.
        dropout_after_tanh: Give the classification head a second dropout.
        head_betas: AdamW's betas for the classification head. By default, 0.9 and 0.999.
        epsilon: AdamW's.
        decay_biases_and_norms: Whether weight decay also shrinks biases and layer norms.
        clip_head_apart: Clip the language model's gradient and the classification head's apart.
        plt_formula: With code, the plt strategy scores tokens as the authors' code does.
        class_weights: balanced, or a weight for some classes, such as {rare: 5}.
        pooling: What the classification head reads: the first token's state, or the mean of all.
        head: two-layer is the papers' classification head, and linear is logistic regression.
        compile: Run the trained transformer layers through torch.compile.
    """

    backbone: str = "distilbert/distilroberta-base"
    revision: str | None = None
    regime: Spec = "meta-tartan"
    strategy: Spec = "plt"
    objectives: list[Spec] | None = None
    weighting: Spec | None = None
    mask_rate: float = 0.15
    protect: list[str] | None = None
    metric: Literal["f1", "accuracy"] = "f1"
    max_length: int = 128
    trained_layers: int | None = None
    lora_rank: int | None = None
    dropout: float = 0.1
    lr: float = 1e-4
    head_lr: float = 1e-3
    weight_decay: float = 0.01
    warmup: float = 0.06
    clip: float = 1.0
    patience: int | None = 3
    stop_in_warmup: bool = True
    validation_steps: int | None = None
    later_wins_ties: bool = False
    second_stage_epochs: int | None = None
    second_stage_lr: float = 5e-6
    second_stage_patience: int | None = 3
    dropout_after_tanh: bool = False
    head_betas: list[float] | None = None
    epsilon: float = 1e-8
    decay_biases_and_norms: bool = True
    clip_head_apart: bool = False
    plt_formula: Literal["paper", "code"] = "paper"
    compile: bool = False
    class_weights: Literal["balanced"] | dict[str, float] | None = None
    pooling: Pooling = "first"
    head: HeadKind = "two-layer"

    def __post_init__(self) -> None:
        super().__post_init__()
        names = ["lr", "head_lr", "lora_rank", "validation_steps", "epsilon"]
        names += ["second_stage_epochs", "second_stage_lr", "second_stage_patience"]
        require_positive("model", **{name: getattr(self, name) for name in names})
        require_not_negative("model", trained_layers=self.trained_layers or 0)
        if self.lora_rank and self.trained_layers == 0:
            raise UserError("model.lora_rank has nothing to train, since model.trained_layers is 0")
        if isinstance(self.class_weights, dict):
            require_positive("model", class_weights=min(self.class_weights.values(), default=1))
            require_positive("model", class_weights=sum(self.class_weights.values()) + 1)
        check_rate(self.mask_rate)
        betas = self.head_betas
        if betas is not None and not (len(betas) == 2 and all(0 <= beta < 1 for beta in betas)):
            raise UserError(f"model.head_betas must be two numbers from 0 to below 1, not {betas}")
        if not 0 <= self.dropout < 1:
            raise UserError(f"model.dropout must be from 0 to below 1, not {self.dropout}")


@dataclass(frozen=True)
class MaskDataSettings(DataSettings):
    """The texts.

    Args:
        corpus: acl-arc, scierc, chemprot, banking77, sample, or a file with a table.
        text_column: The column or key that holds the text.
        label_column: The one that holds the label.
        header: Whether tables have one. Without it, columns are numbered from 1.
        quoting: With none, quotes in a table are ordinary characters.
        new_classes: Accept a rare class whose name looks like a slip for another class's.
        task_text: Whether the training texts are an MLM corpus in the TARTAN regimes.
        unlabelled: More MLM corpora, each with its own task weight.
        mlm_batch_size: Texts from each MLM corpus in a step. By default, batch_size.
        meta_batch_size: Texts in each of META-TARTAN's two validation batches.
        labels_per_class: Each seed draws this many training texts of each class, and as many
            again for validation unless the data has a validation split.
        mlm_test_texts: Report the trained model's MLM loss on this many test texts.
    """

    incidental: ClassVar[tuple[str, ...]] = (
        *DataSettings.incidental,
        "unlabelled",
        "quoting",
        "new_classes",
    )

    names: ClassVar[Collection[str]] = NAMED

    corpus: str = "acl-arc"
    text_column: str = "text"
    label_column: str = "label"
    task_text: bool = True
    unlabelled: list[str] | None = None
    batch_size: int = 64
    mlm_batch_size: int | None = None
    meta_batch_size: int = 32
    header: bool = True
    quoting: Quoting | None = None
    labels_per_class: int | None = None
    mlm_test_texts: int | None = None
    new_classes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        names = ("mlm_batch_size", "meta_batch_size", "labels_per_class", "mlm_test_texts")
        require_positive("data", **{name: getattr(self, name) for name in names})
        if self.labels_per_class and self.max_train:
            raise UserError("data.labels_per_class and data.max_train cannot be combined")

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *(self.unlabelled or [])]

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.encoding, self.header, self.quoting)

    @property
    def mlm_texts_per_step(self) -> int:
        return self.mlm_batch_size or self.batch_size
