"""The model that stands in `train`'s folder: its rows, and what it takes to replace it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from domain_mask.auto.candidates import Candidate, self_trained
from domain_mask.auto.combining import Combination
from domain_mask.auto.finished import Finished
from domain_mask.corpus.items import Item
from domain_mask.corpus.splits import same_text
from domain_mask.linear.pool import Pool
from domain_mask.linear.scoring import FEW_ROWS, Metric, margin, resampled, score
from rolemask_common.basics.errors import UserError, note
from rolemask_common.storage.files import digest, short_origin

BY_NAMES = {"name": "the classes' names", "kind": "names", "layers": 0}

_OTHERWISE = "Or choose another --output, or replace the model with --overwrite"


class RowMark(NamedTuple):
    """Hashes by which a row is known again, and where it stood."""

    text: str
    labels: str
    origin: str

    @classmethod
    def of(cls, item: Item, labels: Sequence[str], origin: str) -> Self:
        return cls(_text_hash(item), digest(sorted(labels))[:6], short_origin(origin))

    @property
    def file(self) -> str:
        return self.origin.rpartition(", ")[0]

    def __str__(self) -> str:
        return " ".join(self)


def marks_of(pool: Pool) -> list[RowMark]:
    return [RowMark.of(row.item, row.labels, row.origin) for row in pool.rows]


def identity_of(pool: Pool, metric: Metric) -> str:
    return digest([pool.identity, metric])


def members_of(candidates: Iterable[Candidate]) -> list[dict[str, Any]]:
    """`layers` are those that were fine-tuned."""
    return [
        {
            "name": candidate.name,
            "kind": candidate.about["kind"],
            "layers": candidate.about["recipe"]["layers"] if candidate.is_tuned else 0,
        }
        for candidate in {candidate.name: candidate for candidate in candidates}.values()
    ]


@dataclass(frozen=True)
class Standing:
    """`rows` are `RowMark`s. `answers` has the labels that each held-out text's hash was given."""

    identity: str
    metric: Metric
    rows: list[str]
    members: list[dict[str, Any]]
    answers: dict[str, list[str]]

    @classmethod
    def of(cls, finished: Finished, blend: Combination) -> Self:
        pool, names = finished.pool, [*finished.sources(blend), *blend.weights]
        answers = {
            _text_hash(pool.items[row]): [pool.labels[label] for label in np.flatnonzero(chosen)]
            for row, chosen in zip(blend.rows, blend.chosen, strict=True)
        }
        members = members_of(finished.done[name] for name in names)
        rows = list(map(str, marks_of(pool)))
        return cls(identity_of(pool, finished.metric), finished.metric, rows, members, answers)

    def require_its_rows(self, pool: Pool, metric: Metric, folder: Path) -> None:
        """Rows may be added, and labels corrected."""
        if not self.rows and BY_NAMES in self.members:
            return
        if metric != self.metric:
            raise UserError(
                f"{folder} was trained for another metric. To go on, with these or other rows, "
                f"give --metric {self.metric}. {_OTHERWISE}"
            )
        if not self.rows:
            raise UserError(
                f"{folder} was trained on other rows, by a release that kept no record of them. "
                f"Give those rows alone. {_OTHERWISE}"
            )
        before, now = [RowMark(*row.split(" ", 2)) for row in self.rows], marks_of(pool)
        texts_before, texts_now = (Counter(row.text for row in rows) for rows in (before, now))
        if gone := [row for row in before if row.text not in texts_now]:
            raise UserError(
                f"{folder} was trained on other rows, whose texts are now missing: "
                f"{_places(gone, before)}. Name the earlier files too. {_OTHERWISE}"
            )
        if added := (texts_now - texts_before).total():
            note(f"{added:,} rows add to the {len(before):,} that {folder} was trained on")
        pairs_before, pairs_now = ({row[:2] for row in rows} for rows in (before, now))
        relabelled = {text for text, _ in pairs_before - pairs_now}
        if corrected := [r for r in now if r.text in relabelled and r[:2] not in pairs_before]:
            note(
                f"The label is corrected in {len(corrected):,} of the {len(before):,} rows that "
                f"{folder} was trained on. The first: {corrected[0].origin}"
            )
        note("Its model stays until the new one has the same candidates, or is as good")

    def missed(self, finished: Finished, self_trains: bool) -> list[str]:
        """The members for whose lack this model stays. With none, `finished` may replace it."""
        lacking = [
            member["name"]
            for member in self.members
            if not _has_counterpart(member, finished, self_trains)
        ]
        return [] if lacking and self._is_matched(finished) else lacking

    def _is_matched(self, finished: Finished) -> bool:
        """On the rows that both held out, by today's labels. On few, a tie shows nothing."""
        pool, metric, blend = finished.pool, finished.metric, finished.choose().blend
        answers = [self.answers.get(_text_hash(pool.items[row])) for row in blend.rows]
        if not (shared := [n for n, labels in enumerate(answers) if labels is not None]):
            return False
        gold, new = pool.gold[blend.rows[shared]], blend.chosen[shared]
        old = np.array([np.isin(pool.labels, answers[n] or []) for n in shared])
        lead = score(gold, new, metric) - score(gold, old, metric)
        if len(shared) >= FEW_ROWS:
            return lead >= 0
        return lead > margin(resampled(gold, new, metric) - resampled(gold, old, metric))


def _has_counterpart(member: dict[str, Any], finished: Finished, self_trains: bool) -> bool:
    """Other rows may lead to another recipe, or to self-training of another candidate."""
    if member["name"] in finished.done or member == BY_NAMES:
        return True
    if member["kind"] == "self-trained":
        best = finished.best_linear()
        return not self_trains or (best is not None and self_trained(best) in finished.done)
    depths = (other["layers"] for other in members_of(finished.done.values()))
    return member["kind"] == "tuned" and max(depths) >= member["layers"]


def _text_hash(item: Item) -> str:
    """A text that came back from our CSV may have gained an apostrophe."""
    return digest([same_text(text.lstrip("'")) for text in item if text is not None])[:12]


def _places(gone: list[RowMark], rows: list[RowMark]) -> str:
    sizes, places = Counter(row.file for row in rows), []
    for file, count in Counter(row.file for row in gone).items():
        first = next(row.origin for row in gone if row.file == file)
        if file and count == sizes[file]:
            places.append(f"all {count:,} of {file}")
        else:
            places.append(first if count == 1 else f"{first} and {count - 1:,} more")
    return "; ".join(places)
