"""What `train` found, in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from domain_mask.auto import outcome_report as said
from domain_mask.auto.combining import Combination, Gain
from domain_mask.auto.finetuning import Tuning
from domain_mask.auto.finished import TFIDF, Finished, Saved
from domain_mask.auto.footprint import Footprint
from domain_mask.auto.outcomes import Outcome
from domain_mask.auto.sampling import Round, in_words, scored_round
from domain_mask.auto.search import SELF_TRAINING
from domain_mask.auto.train_folder import DOUBTS
from domain_mask.corpus.items import Item
from domain_mask.linear.decision import NEVER
from domain_mask.linear.pool import label_conflicts
from domain_mask.linear.scoring import FEW_ROWS
from domain_mask.linear.suspects import rank_suspects
from domain_mask.linear.topics import Topic, described, uncovered_groups
from domain_mask.reports.classes import Suspect
from rolemask_common.basics.progress import human_size

_MOST_GROUPED, _NAMED_GROUPS = 3000, 3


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
    def _linear(self) -> Combination:
        """With logits for every row that can be held out. Only linear candidates scored all."""
        done, found = self.finished.done, self.saved.choice.blend
        if any(done[name].is_tuned for name in found.weights):
            dropped = self.saved.choice.harmful
            names = (name for name, one in done.items() if not one.is_tuned and name not in dropped)
            found = self.finished.combination(*names)
        logits = found.bias + sum(
            share * done[name].scores for name, share in found.weights.items()
        )
        rows = np.flatnonzero(~np.isnan(logits[:, 0]))
        return replace(found, rows=rows, logits=logits[rows])

    @cached_property
    def suspects(self) -> tuple[list[Suspect], int]:
        return rank_suspects(self.finished.pool, self._linear.rows, self._linear.logits)

    @cached_property
    def round(self) -> Round:
        pool, right = self.finished.pool, np.zeros(len(self.finished.pool.rows), dtype=bool)
        for found in (self._linear, self.saved.choice.blend):
            right[found.rows] = (found.chosen == pool.gold[found.rows]).all(1)
        return scored_round(len(pool.rows), right[pool.at_random])

    @cached_property
    def uncovered(self) -> list[Topic]:
        """By the vectors that self-training left in the cache, or else by TF-IDF's."""
        finished, texts = self.finished, (self.unlabelled or [])[:_MOST_GROUPED]
        if not texts:
            return []
        taught = [one for one in finished.done.values() if one.is_self_trained]
        read = finished.features(taught[-1].source if taught else TFIDF)
        texts = texts[: taught[-1].unlabelled if taught else None]
        return described(uncovered_groups(read(texts), read(finished.pool.items)), texts)

    def about_the_model(self) -> list[str]:
        outcome = self.test or self.held_out
        return [
            *self._accuracy(outcome),
            *self.remarks,
            *self._uncovered(),
            *said.weak_spots(outcome),
            *self._answers(),
            *self._catch_alls(),
            self._cost(),
            self._doubts(),
        ]

    def about_the_search(self) -> list[str]:
        return [self._adaptation(), *self._self_training(), *self._omissions(), *self._data()]

    def _accuracy(self, outcome: Outcome) -> Iterator[str]:
        if "accuracy" in self.round or outcome.is_chosen:
            yield in_words(self.round)
        if outcome.is_chosen:
            yield "The other scores are on rows that suggest chose, and say little of new texts."
        else:
            yield from said.share_right(outcome)
        given, true = outcome.chosen.sum(1).mean(), outcome.gold.sum(1).mean()
        if self.finished.metric == "f1" and given > 1.1 * true:
            yield (
                "Macro-F1 gains when rare labels are given on weaker evidence. For fewer labels "
                "and more exact matches, train with --metric accuracy."
            )

    def _answers(self) -> Iterator[str]:
        least = self.saved.blend.decision.least_confidence
        asked = f"an accuracy of {100 * (self.finished.answer_at or 0):g}%"
        if least == NEVER:
            yield (
                f"The {len(self.held_out.items):,} held-out rows are too few, or too often wrong, "
                f"to promise {asked}. So every text is marked for review."
            )
            return
        if least:
            yield f"For {asked}, texts are answered if familiar, from a confidence of {least:.3f}."
        yield from said.answers_given(self.test if least and self.test else self.held_out)
        if least and self.held_out.is_chosen:
            yield "That rests on chosen rows, and is no promise for classes that are not yet met."

    def _uncovered(self) -> Iterator[str]:
        if topics := self.uncovered:
            names = "; ".join(", ".join(topic.words[:3]) for topic in topics[:_NAMED_GROUPS])
            yield (
                f"No label covers {sum(topic.share for topic in topics):.0%} of the unlabelled "
                f"texts, in groups such as: {names}. They may hold classes that are not yet met."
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
        return f"{gain.points:+.1f} ± {gain.noise:.1f} {said.METRICS[self.finished.metric]}"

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


def _verdict(gain: Gain) -> str:
    return "helped" if gain.helps else "did harm" if gain.hurts else "made no clear difference"
