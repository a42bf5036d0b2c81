"""Classifying texts with a trained model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from domain_mask.auto.blend import Blend, Judgement
from domain_mask.corpus.items import Item, given_items
from domain_mask.inference.opening import open_model
from domain_mask.inference.suggestions import most_useful
from domain_mask.linear.decision import Decision
from domain_mask.linear.familiarity import text_hashes
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.errors import UserError, excerpt
from rolemask_common.basics.forks import delaying_forks
from rolemask_common.storage.files import StrPath


@dataclass(frozen=True)
class Prediction:
    """`cut` counts the text's tokens past the model's length limit.

    `confidence` is the probability of `label`. `unfamiliar` is true for a text that is unlike those
    that the model learned from, and None if the model keeps no vectors to tell by.
    """

    text: str
    label: str
    probabilities: dict[str, float]
    cut: int
    confidence: float
    unfamiliar: bool | None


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
        return cls(open_model(folder, backbone, device, windows), windows)

    def __call__(
        self, texts: Iterable[str], pairs: Iterable[str] | None = None
    ) -> list[Prediction]:
        """`pairs` has each text's second one, for a model that was trained on pairs."""
        if not (items := self._items(texts, pairs)):
            return []
        found, cuts = self._judge(items)
        multi_label = isinstance(self._model, Blend) and self._model.decision.multi_label
        predictions = list[Prediction]()
        for number, (item, row) in enumerate(zip(items, found.probabilities, strict=True)):
            chosen = [self.labels[label] for label in found.chosen[number].nonzero()[0]]
            label = self.labels[row.argmax()] if multi_label else chosen[0]
            named = dict(zip(self.labels, row.tolist(), strict=True))
            unfamiliar = None if found.unfamiliar is None else bool(found.unfamiliar[number])
            fields = item.text, label, named, cuts[number], named[label], unfamiliar
            predictions.append(
                MultiLabelPrediction(*fields, chosen) if multi_label else Prediction(*fields)
            )
        return predictions

    def suggest(
        self, texts: Iterable[str], count: int, pairs: Iterable[str] | None = None
    ) -> list[int]:
        """The places, from 0, of the `count` texts that are most worth labelling next.

        None is empty or repeats another, so there may be fewer. A model in `train`'s folder also
        leaves out the texts that it learned from.
        """
        if not isinstance(count, int | np.integer) or count < 1:
            raise UserError(f"count: {excerpt(count)} is not a whole number above 0")
        items = self._items(texts, pairs)
        hashes, places = np.unique(text_hashes(items), return_index=True)
        if isinstance(self._model, Blend):
            places = places[~np.isin(hashes, self._model.learned)]
        new = [place for place in sorted(places.tolist()) if items[place].text.strip()]
        chosen = most_useful([items[n] for n in new], lambda some: self._judge(some)[0], count)
        return [new[number] for number in chosen]

    def _items(self, texts: Iterable[str], pairs: Iterable[str] | None) -> list[Item]:
        items = given_items(texts, pairs)
        if self.takes_pairs != (pairs is not None):
            trained = "on pairs: name the second texts" if self.takes_pairs else "on single texts"
            raise UserError(f"this model was trained {trained} (--pair-column, or pairs in Python)")
        return items

    @delaying_forks()
    def _judge(self, items: Sequence[Item]) -> tuple[Judgement, list[int]]:
        """With the tokens that were cut from each."""
        if isinstance(self._model, Blend):
            return self._model.judge(items), [0] * len(items)
        table, cuts = self._model.probabilities([item.text for item in items], self._windows)
        return Judgement.of(table, Decision(False, [1.0] * len(self.labels))), cuts
