"""Classifying texts with a trained model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from domain_mask.auto.blend import Blend, Judgement
from domain_mask.corpus.cells import UNSURE
from domain_mask.corpus.items import Item, given_items
from domain_mask.inference.explanations import Explanation, explained, too_long
from domain_mask.inference.opening import open_model
from domain_mask.inference.suggestions import Suggestions, most_useful, suggestions
from domain_mask.linear.decision import Decision
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.errors import UserError
from rolemask_common.basics.forks import delaying_forks
from rolemask_common.storage.files import StrPath


@dataclass(frozen=True)
class Prediction:
    """`cut` counts the text's tokens past the model's length limit.

    `confidence` is the probability of `label`. `unfamiliar` is true for a text that is unlike those
    that the model learned from, and None if the model keeps no vectors to tell by. `review` is
    true for a text that a person should see, and None if the model was asked for no accuracy.
    """

    text: str
    label: str
    probabilities: dict[str, float]
    cut: int
    confidence: float
    unfamiliar: bool | None
    review: bool | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class MultiLabelPrediction(Prediction):
    """`label` is the likeliest one, even where `labels` is empty."""

    labels: list[str]


class Classifier:
    def __init__(self, model: Tuned | Blend, windows: bool = True) -> None:
        self._model, self._windows = model, windows
        self.labels = list(model.labels)
        blend = model if isinstance(model, Blend) else None
        self.takes_pairs = bool(blend and blend.shape.pairs)
        self.multi_label = bool(blend and blend.decision.multi_label)
        self.has_threshold = bool(blend and blend.decision.least_confidence is not None)
        self.learned = blend.learned if blend else np.zeros(0, np.int64)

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
        if not (items := given_items(texts, pairs)):
            return []
        found, cuts = self.judge(items)
        predictions = list[Prediction]()
        for number, (item, row) in enumerate(zip(items, found.probabilities, strict=True)):
            chosen = [self.labels[label] for label in found.chosen[number].nonzero()[0]]
            label = self.labels[row.argmax()] if self.multi_label else chosen[0]
            named = dict(zip(self.labels, row.tolist(), strict=True))
            unfamiliar = None if found.unfamiliar is None else bool(found.unfamiliar[number])
            review = None if found.review is None else bool(found.review[number])
            fields = item.text, label, named, cuts[number], named[label], unfamiliar
            predictions.append(
                MultiLabelPrediction(*fields, chosen, review=review)
                if self.multi_label
                else Prediction(*fields, review=review)
            )
        return predictions

    def explain(
        self, texts: Iterable[str], pairs: Iterable[str] | None = None
    ) -> list[Explanation]:
        """For each text, the words that counted for and against its `label`."""
        items = given_items(texts, pairs)
        for number, item in enumerate(items, 1):
            if refusal := too_long(item, f"text {number}"):
                raise refusal
        return [explained(item, self._judged, self.labels, self.multi_label) for item in items]

    def suggest(
        self,
        texts: Iterable[str],
        count: int,
        pairs: Iterable[str] | None = None,
        *,
        at_random: int | None = None,
    ) -> Suggestions:
        """The places, from 0, of the `count` texts that are most worth labelling next.

        `at_random` of them, by default a fifth, are picked at random for `train` to score on. None
        is empty or repeats another, so there may be fewer. A model in `train`'s folder also leaves
        out the texts that it learned from.
        """
        items, choose = given_items(texts, pairs), partial(most_useful, judge=self._judged)
        return suggestions(items, count, at_random, choose, UNSURE, self.learned)

    def _judged(self, items: Sequence[Item]) -> Judgement:
        return self.judge(items)[0]

    @delaying_forks()
    def judge(self, items: Sequence[Item]) -> tuple[Judgement, list[int]]:
        """With the tokens that were cut from each."""
        if self.takes_pairs != (items[0].pair is not None):
            trained = "on pairs: name the second texts" if self.takes_pairs else "on single texts"
            raise UserError(f"this model was trained {trained} (--pair-column, or pairs in Python)")
        if isinstance(self._model, Blend):
            return self._model.judge(items), [0] * len(items)
        table, cuts = self._model.probabilities([item.text for item in items], self._windows)
        return Judgement.of(table, Decision(False, [1.0] * len(self.labels))), cuts
