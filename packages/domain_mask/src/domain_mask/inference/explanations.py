"""The words that count for and against a label, found by leaving each out in turn."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from domain_mask.auto.blend import Judgement
from domain_mask.corpus.items import Item
from domain_mask.corpus.words import ReadWord, read_words
from rolemask_common.basics.errors import UserError

_MOST_CHARACTERS = 5000
"""The time grows as the square of a text's length."""
_SHOWN, _LEAST_WEIGHT, _LEAST_SHARE = 5, 0.05, 0.1


@dataclass(frozen=True)
class Explanation:
    """Each word, the weightiest first, with what it adds to the log odds of `label`."""

    label: str
    words_for: dict[str, float]
    words_against: dict[str, float]


def too_long(item: Item, origin: str) -> UserError | None:
    message = f"{origin}: a text of over {_MOST_CHARACTERS:,} characters is too long to explain"
    return UserError(message) if len(item.joined) > _MOST_CHARACTERS else None


def explained(
    item: Item, judge: Callable[[Sequence[Item]], Judgement], labels: list[str], multi_label: bool
) -> Explanation:
    """A word that stands several times is left out everywhere at once."""
    places, spelt = defaultdict(list), dict[str, str]()
    for side, text in enumerate([item.text, item.pair or ""]):
        for word in read_words(text):
            written = text[word.start : word.end]
            places[spelt.setdefault(written.casefold(), written)].append((side, word))
    found = judge([item, *(_without(item, own) for own in places.values())])
    table = found.probabilities.astype(float)
    label = int((table if multi_label else found.chosen)[0].argmax())
    # The sum keeps the digits that 1 - p loses when p is near 1.
    rest = 1 - table[:, label] if multi_label else np.delete(table, label, 1).sum(1)
    odds = np.log(table[:, label].clip(1e-30) / rest.clip(1e-30))
    weights = dict(zip(places, (odds[0] - odds[1:]).round(2).tolist(), strict=True))
    ranked = sorted(weights.items(), key=lambda pair: -abs(pair[1]))
    least = max(_LEAST_WEIGHT, _LEAST_SHARE * max(map(abs, weights.values()), default=0))
    sides = ([pair for pair in ranked if sign * pair[1] >= least][:_SHOWN] for sign in (1, -1))
    return Explanation(labels[label], *map(dict, sides))


def _without(item: Item, places: list[tuple[int, ReadWord]]) -> Item:
    texts = [text for text in item if text is not None]
    for side, word in reversed(places):
        before, after = texts[side][: word.start], texts[side][word.end :]
        texts[side] = before + (after.removeprefix(" ") if before[-1:] in " " else after)
    return Item(*texts)
