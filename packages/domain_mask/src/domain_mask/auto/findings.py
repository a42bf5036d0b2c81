"""What `train` found, in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from domain_mask.auto.combining import Gain
from domain_mask.auto.finetuning import Tuning
from domain_mask.auto.finished import Finished, Saved
from domain_mask.auto.footprint import Footprint
from domain_mask.auto.outcomes import Outcome
from domain_mask.auto.search import SELF_TRAINING
from domain_mask.auto.train_folder import DOUBTS
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled
from domain_mask.linear.pool import label_conflicts
from domain_mask.linear.scoring import FEW_ROWS, least_accuracy
from domain_mask.linear.suspects import rank_suspects
from domain_mask.reports import classes
from domain_mask.reports.classes import Suspect
from rolemask_common.basics.progress import human_size
from rolemask_common.storage.files import short_origin

METRICS = {"f1": "macro-F1", "accuracy": "accuracy"}
CONFIDENCES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The thresholds that the report tries."""

_RELIABLE = 95
_LEAST_ANSWERS = 100
"""Even if all of fewer are right, that hardly shows `_RELIABLE`."""
_WEAKEST = 3


@dataclass
class Findings:
    """`unlabelled` is None if no such text was given."""

    finished: Finished
    saved: Saved
    left_out: dict[str, str]
    unlabelled: list[Item] | None
    test: Outcome | None
    footprint: Footprint
    remarks: list[str]
    """What was said of the data before the training."""

    @cached_property
    def held_out(self) -> Outcome:
        return Outcome.of_held_out(self.saved, self.finished.pool)

    @cached_property
    def suspects(self) -> tuple[list[Suspect], int]:
        """Every row that can be judged, by the linear candidates. Only they have scored all."""
        done, dropped = self.finished.done, self.saved.choice.harmful
        names = (name for name, one in done.items() if not one.is_tuned and name not in dropped)
        found = self.finished.combination(*names)
        logits = found.bias + sum(
            share * done[name].scores for name, share in found.weights.items()
        )
        rows = np.flatnonzero(~np.isnan(logits[:, 0]))
        return rank_suspects(self.finished.pool, rows, logits[rows])

    def about_the_model(self) -> list[str]:
        outcome = self.test or self.held_out
        return [
            *self._accuracy(outcome),
            *_caution(outcome),
            *self.remarks,
            *self._weak_spots(outcome),
            *classes.never_predicted(outcome.labels, outcome.counts),
            self._coverage(),
            *self._catch_alls(),
            self._cost(),
            self._doubts(),
        ]

    def about_the_search(self) -> list[str]:
        return [self._adaptation(), *self._self_training(), *self._omissions(), *self._data()]

    def _accuracy(self, outcome: Outcome) -> Iterator[str]:
        count, rows = outcome.right.sum(), len(outcome.items)
        share = f"{count} of {rows}" if rows < FEW_ROWS else f"{count / rows:.0%} of the"
        right = f"On {outcome.where}, {share} texts get"
        if not self.finished.pool.multi_label:
            commonest = outcome.gold[:, self.finished.pool.prior.argmax()].mean()
            yield f"{right} the right label. Always giving the commonest gets {commonest:.0%}."
            return
        given, true = outcome.chosen.sum(1).mean(), outcome.gold.sum(1).mean()
        yield f"{right} exactly their labels. A text gets {given:.2f} labels, and has {true:.2f}."
        if self.finished.metric == "f1" and given > 1.1 * true:
            yield (
                "Macro-F1 gains when rare labels are given on weaker evidence. For fewer labels "
                "and more exact matches, train with --metric accuracy."
            )

    def _weak_spots(self, outcome: Outcome) -> Iterator[str]:
        labels = outcome.labels
        marks = [(c.f1, name) for name, c in zip(labels, outcome.counts, strict=True) if c.gold]
        weakest = [
            pair for pair in sorted(marks)[: min(_WEAKEST, len(marks) // 2)] if pair[0] < 100
        ]
        if weakest:
            yield f"Weakest by F1: {', '.join(f'{name} ({f1:.0f})' for f1, name in weakest)}."
        if not self.finished.pool.multi_label:
            for true, predicted, texts in classes.commonest_errors(outcome.confusion)[:1]:
                yield (
                    f"The commonest mistake is to take {labels[true]} for {labels[predicted]}: "
                    f"{texts:,} of its {outcome.gold[:, true].sum():,} texts."
                )

    def _coverage(self) -> str:
        outcome = self.held_out
        marked = f"{outcome.unfamiliar.mean():.0%} of the held-out texts are marked unfamiliar."
        for least in CONFIDENCES:
            share, accuracy = outcome.answered(least)
            if accuracy >= _RELIABLE and share * len(outcome.items) >= 100 * _LEAST_ANSWERS:
                rule = f" when their confidence is {least} or more" if least else ""
                return (
                    f"{marked} Answering the others{rule} covers {share:.0f}% of the texts, and "
                    f"{'over 99' if accuracy > 99 else round(accuracy)}% of those answers "
                    "are right."
                )
        if len(outcome.items) < _LEAST_ANSWERS:
            return f"{marked} The rows are too few to show which answers can be relied on."
        return (
            f"{marked} No threshold on confidence is shown to make {_RELIABLE}% of answers right."
        )

    def _catch_alls(self) -> Iterator[str]:
        labels, familiarity = (
            [*self.finished.pool.labels, "(no label)"],
            self.saved.blend.familiarity,
        )
        if familiarity and (names := [labels[number] for number in familiarity.catch_alls]):
            yield (
                f"The texts of {', '.join(names)} share no subject, so texts like them are marked "
                "unfamiliar too."
            )

    def _cost(self) -> str:
        own, pretrained, seconds = self.footprint
        size = human_size(own)
        if pretrained:
            size = f"{human_size(own + pretrained)}, of which {size} is in its folder"
        device = self.finished.runtime.device.type.upper()
        return f"The model takes {size}, and {1000 * seconds:,.1f} ms a text on this {device}."

    def _doubts(self) -> str:
        (ranked, likely), rows = self.suspects, len(self.finished.pool.rows)
        found = {0: "No label stands out as wrong", 1: "One label is likely wrong"}.get(
            likely, f"{likely:,} labels are likely wrong"
        )
        which = (
            "all rows" if len(ranked) == rows else f"the {len(ranked):,} rows that were held out"
        )
        return f"{found}. {DOUBTS} ranks {which}."

    def _points(self, gain: Gain) -> str:
        return f"{gain.points:+.1f} ± {gain.noise:.1f} {METRICS[self.finished.metric]}"

    def _adaptation(self) -> str:
        """The last META-TARTAN candidate against plain fine-tuning with its settings."""
        tuned = (one for one in self.finished.done.values() if one.is_tuned)
        recipes = [Tuning(**one.about["recipe"]) for one in tuned]
        if not (adapted := [recipe for recipe in recipes if recipe.adapted]):
            return "Domain adaptation was not tried, so this run cannot say whether it helps."
        recipe = adapted[-1]
        gain = self.finished.gain(*map(self.finished.combination, (recipe.name, recipe.plain.name)))
        texts = f" with {recipe.unlabelled:,} unlabelled texts" if recipe.unlabelled else ""
        if self.unlabelled and not texts:
            texts = ", which had no time for the unlabelled texts,"
        return (
            f"Domain adaptation{texts} {_verdict(gain)}: {self._points(gain)} against "
            f"plain fine-tuning, on {gain.rows:,} held-out rows with one seed."
        )

    def _self_training(self) -> Iterator[str]:
        """The linear candidates' blend against the same without what self-training made."""
        if self.unlabelled is None:
            return
        finished, choice = self.finished, self.saved.choice
        linear = [one for one in finished.done.values() if not one.is_tuned]
        if not (taught := [one for one in linear if one.is_self_trained]):
            why = self.left_out.get(SELF_TRAINING, "each of them has a label too")
            yield f"The unlabelled texts were not used for self-training, since {why}."
            return
        count, whole = max(one.unlabelled for one in taught), len(self.unlabelled)
        texts = (
            f"Self-training on {count:,}{f' of the {whole:,}' * (count < whole)} unlabelled texts"
        )
        if not (harmless := [one.name for one in taught if one.name not in choice.harmful]):
            harm = self._points(choice.harmful[taught[-1].name])
            yield f"{texts} did harm ({harm} on held-out rows), and is left out."
            return
        without = [one.name for one in linear if not one.is_self_trained]
        gain = finished.gain(
            finished.combination(*without, *harmless), finished.combination(*without)
        )
        fate = "It is in the blend" if choice.blend.weights.keys() & harmless else "It is left out"
        yield f"{texts} {_verdict(gain)}: {self._points(gain)} on held-out rows. {fate}."

    def _omissions(self) -> Iterator[str]:
        for name, gain in self.saved.choice.dropped.items():
            why = "it does not earn its cost"
            if gain.rows < FEW_ROWS:
                why = f"{gain.rows} held-out rows show no gain from it"
            yield f"Dropped: {name}, since {why} ({self._points(gain)})."
        for name, why in self.left_out.items():
            if name != SELF_TRAINING:
                yield f"Left out: {name}, since {why}."
        if any("needs about" in why or "time ran out" in why for why in self.left_out.values()):
            yield "To go on, type the command again with more --minutes."

    def _data(self) -> Iterator[str]:
        pool = self.finished.pool
        yield from label_conflicts(pool.rows)
        unscored = pool.gold[pool.folds >= 0].sum(0) == 0
        if names := [label for label, own in zip(pool.labels, unscored, strict=True) if own]:
            yield (
                "These classes have too few texts to hold one out, and have no score: "
                f"{', '.join(names)}."
            )
        learned = {"also learned from": pool.items, "among the unlabelled": self.unlabelled or []}
        for how, items in learned.items():
            if self.test and (seen := self.test.among(items)).any():
                yield (
                    f"{seen.sum():,} of {len(seen):,} test texts were {how}, which flatters the "
                    "test split's score."
                )


def unknown_classes(test: Sequence[Labelled], labels: Sequence[str]) -> list[str]:
    """A note on the test rows whose class no training row has, if there are any."""
    unknown = {label for row in test for label in row.labels} - set(labels)
    if not (rows := [row for row in test if unknown.intersection(row.labels)]):
        return []
    count = "1 test row has" if len(rows) == 1 else f"{len(rows):,} test rows have"
    return [
        f"{count} a class that no training row has: {', '.join(sorted(unknown))}. Such a row "
        f"counts as an error. The first: {short_origin(rows[0].origin)}."
    ]


def _caution(outcome: Outcome) -> Iterator[str]:
    if len(outcome.items) < FEW_ROWS:
        yield (
            f"So few rows show little: the accuracy may be {least_accuracy(outcome.right):.0f}% on "
            "texts like them, and far lower on texts that are worded otherwise."
        )


def _verdict(gain: Gain) -> str:
    return "helped" if gain.helps else "did harm" if gain.hurts else "made no clear difference"
