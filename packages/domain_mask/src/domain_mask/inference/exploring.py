"""What unlabelled texts hold, with no model: their topics, and the first ones to label."""

from collections.abc import Sequence

import numpy as np

from domain_mask.auto.models import vectors_of
from domain_mask.corpus.items import Item
from domain_mask.inference.near_copies import originals
from domain_mask.linear import topics
from domain_mask.linear.familiarity import text_hashes
from domain_mask.linear.topics import Topic
from rolemask_common.basics.errors import UserError

Encoders = Sequence[str] | None

_MOST_READ = 20_000


def first_texts(items: list[Item], count: int, encoders: Encoders, device: str | None) -> list[int]:
    """The most typical text of each group, from the largest group to the smallest."""
    sample = np.argsort(text_hashes(items))[: max(_MOST_READ, count)]
    vectors = vectors_of([items[place] for place in sample], encoders, device)
    for wanted in (count, 2 * count):
        places = [int(sample[group[0]]) for group in topics.groups_of(vectors, wanted)]
        # A form letter's copies may fill several groups.
        different = [places[n] for n in originals([items[place] for place in places], count)]
        if len(different) >= 0.9 * count:
            break
    return list(dict.fromkeys([*different, *places, *sample.tolist()]))[:count]


def find_topics(
    items: Sequence[Item],
    since: Sequence[Item] | None,
    count: int | None,
    encoders: Encoders,
    device: str | None,
) -> list[Topic]:
    """Copies of a text count in a topic's size, but do not make one."""
    if count is not None and count < 1:
        raise UserError(f"count: {count} is not a whole number above 0")
    copies, old = _copies(items), _copies(since or [])
    if not copies or (since is not None and not old):
        raise UserError(f"there is no {'earlier ' * bool(copies)}text")
    new = [places for text, places in copies.items() if text not in old]
    earlier = [since[places[0]] for places in old.values()] if since else []
    if not new:
        return []
    vectors = vectors_of([*(items[places[0]] for places in new), *earlier], encoders, device)
    own, others = np.split(vectors, [len(new)])
    groups = topics.groups_of(own, count) if since is None else topics.new_groups(own, others)
    with_copies = ([place for number in group for place in new[number]] for group in groups)
    return topics.described(sorted(with_copies, key=len, reverse=True)[:count], items, earlier)


def _copies(items: Sequence[Item]) -> dict[int, list[int]]:
    """The places of each different text that is not empty, in an order that is no file's."""
    copies: dict[int, list[int]] = {}
    for place, text in enumerate(text_hashes(items).tolist()):
        if items[place].text.strip():
            copies.setdefault(text, []).append(place)
    return dict(sorted(copies.items()))
