"""Classifying texts with a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass

from domain_mask.auto.blend import Blend
from domain_mask.corpus.items import Item
from domain_mask.model.tuned import Tuned
from rolemask_common.errors import UserError
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.tables import given_texts


@dataclass(frozen=True)
class Prediction:
    """`cut` counts the text's tokens past the model's length limit."""

    text: str
    label: str
    probabilities: dict[str, float]
    cut: int


@dataclass(frozen=True)
class MultiLabelPrediction(Prediction):
    """`label` is the likeliest one, even where `labels` is empty."""

    labels: list[str]


class Classifier:
    def __init__(self, model: Tuned | Blend, windows: bool = True) -> None:
        self._model, self._windows = model, windows
        self.labels = list(model.labels)
        self.takes_pairs = isinstance(model, Blend) and model.shape.pairs

    @classmethod
    def load(
        cls,
        folder: StrPath,
        *,
        backbone: str | Sequence[str] | None = None,
        device: str | None = None,
        windows: bool = True,
    ) -> "Classifier":
        """Open a model folder, or one that `export` wrote.

        `backbone` names the pretrained model again if it has moved; a blend may have several. A
        long text is scored over windows. Without `windows` it is cut, except by a blend.
        """
        from domain_mask.inference.with_torch import open_model

        return cls(open_model(folder, backbone, device, windows), windows)

    def __call__(
        self, texts: Sequence[str], pairs: Sequence[str] | None = None
    ) -> list[Prediction]:
        """`pairs` has each text's second one, for a model that was trained on pairs."""
        texts = given_texts(texts)
        pairs = None if pairs is None else given_texts(pairs, "second text")
        if self.takes_pairs != (pairs is not None):
            trained = "on pairs: name the second texts" if self.takes_pairs else "on single texts"
            raise UserError(f"this model was trained {trained} (--pair-column, or pairs in Python)")
        if pairs is not None and len(pairs) != len(texts):
            raise UserError(f"{len(texts)} texts, but {len(pairs)} second ones")
        if isinstance(self._model, Blend):
            seconds = [None] * len(texts) if pairs is None else pairs
            return self._blended(self._model, list(map(Item, texts, seconds)))
        table, cuts = self._model.probabilities(texts, self._windows)
        return [
            Prediction(text, self.labels[row.argmax()], self._named(row.tolist()), cut)
            for text, row, cut in zip(texts, table, cuts, strict=True)
        ]

    def _blended(self, blend: Blend, items: list[Item]) -> list[Prediction]:
        table, found = blend.probabilities(items), list[Prediction]()
        for item, row, chosen in zip(items, table, blend.decision.choose(table), strict=True):
            labels, named = [self.labels[i] for i in chosen.nonzero()[0]], self._named(row.tolist())
            if blend.decision.multi_label:
                found.append(
                    MultiLabelPrediction(item.text, self.labels[row.argmax()], named, 0, labels)
                )
            else:
                found.append(Prediction(item.text, labels[0], named, 0))
        return found

    def _named(self, row: list[float]) -> dict[str, float]:
        return dict(zip(self.labels, row, strict=True))
