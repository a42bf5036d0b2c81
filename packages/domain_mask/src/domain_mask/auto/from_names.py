"""A model from the classes' names and unlabelled texts, while the labels are too few to score."""

from collections.abc import Sequence

import numpy as np

from domain_mask.auto import outcome_report as said
from domain_mask.auto.blend import Blend, LinearMember
from domain_mask.auto.clock import Clock
from domain_mask.auto.fetching import fetch
from domain_mask.auto.models import FrozenEncoder
from domain_mask.auto.outcomes import Outcome
from domain_mask.corpus.items import Item
from domain_mask.corpus.readers import Labelled
from domain_mask.linear.centres import GROUP, unit
from domain_mask.linear.clusters import assign
from domain_mask.linear.decision import NEVER, Decision
from domain_mask.linear.pool import Pool
from domain_mask.linear.tfidf import wording
from domain_mask.linear.topics import described
from rolemask_common.basics.errors import UserError, note
from rolemask_common.modeling.deadline import OutOfTime, within
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.reporting.document import Part, Text

_MOST_TEXTS, _MOST_SHOWN, _ROUNDS = 20_000, 5000, 4
_NAME_COUNTS = 0.15
"""Beside the mean of its class's unlabelled texts. Each labelled text counts as much."""
_COSINE_TO_LOGIT = 25


def blend_from_names(
    pool: Pool, texts: list[Item], encoders: list[FrozenEncoder], runtime: Runtime, clock: Clock
) -> Blend:
    if pool.multi_label or not all(any(map(str.isalpha, name.text)) for name in pool.names):
        raise UserError("with so few labels, a text takes one, and a class needs a name in words")
    different = list({wording(text.text): text for text in texts[:_MOST_TEXTS]}.values())
    embedders, parts = [], []
    for encoder in [one for one in encoders if one.is_for_sentences] or encoders:
        embedder = encoder.embedder(pool.shape, runtime, cache=True)
        try:
            fetch("weights", encoder.model.name, clock.left)
            with within(clock.left):
                parts.append(embedder([*pool.names, *pool.items, *different]))
            embedders.append(embedder)
        except (OutOfTime, TimeoutError):
            note(f"The time ran out for {encoder.model.name}. To go on, type the command again")
    if not parts:
        raise UserError("no encoder has read the classes' names. See --encoders and --minutes")
    centres, size = _centres(unit(np.hstack(parts)), pool), len(pool.labels)
    ends = np.cumsum([part.shape[1] for part in parts])[:-1]
    weights = np.split(_COSINE_TO_LOGIT * centres.T / len(parts) ** 0.5, ends)
    members, decision = list(map(LinearMember, embedders, weights)), Decision(False, [1.0] * size)
    return Blend(pool.labels, pool.shape, decision, np.zeros(size), members, [])


def _centres(vectors: np.ndarray, pool: Pool) -> np.ndarray:
    """Each class starts at its name and its rows, and moves towards the texts nearest to it."""
    names, labelled, others = np.split(vectors, np.cumsum([len(pool.names), len(pool.rows)]))
    centres = unit(anchors := names + pool.gold.T @ labelled)
    for _ in range(_ROUNDS if len(others) else 0):
        members = assign(others, centres)[0] == np.arange(len(names))[:, None]
        # A class that moved towards one text would give that text away.
        members[members.sum(1) < GROUP] = False
        centres = unit(unit(members.astype("f") @ others) + _NAME_COUNTS * anchors)
    return centres


def names_report(blend: Blend, texts: list[Item], test: Sequence[Labelled]) -> list[Part]:
    lines = ["The model rests on the classes' names, and has no score yet on rows of its own."]
    parts: list[Part] = [Text("What was found", lines)]
    if blend.decision.least_confidence == NEVER:
        lines.append("It can promise no accuracy, so every text is marked for review.")
    if texts := texts[:_MOST_SHOWN]:
        found = blend.judge(texts)
        surest = np.argsort(-found.confidence, kind="stable")
        topics = described([surest[own] for own in found.chosen[surest].T], texts)
        parts.append(said.topics_table("The texts that each class gets", topics, blend.labels))
        lines.append("If the report shows that a class gets the wrong texts, describe it better.")
    if test:
        outcome = Outcome.of_test(blend, test)
        lines += [*said.share_right(outcome), *said.weak_spots(outcome)]
        parts += said.class_parts(outcome)
    lines.append("To go on, label the texts that suggest gives, and train with them too.")
    return parts
