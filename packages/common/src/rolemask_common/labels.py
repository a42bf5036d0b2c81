"""Labels that were typed in more than one way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from rolemask_common.errors import UserError, excerpt, note

MAX_LABELS = 1000


def unify(labels: Iterable[tuple[str, str]], known: Sequence[str] = ()) -> dict[str, str]:
    """Map each spelling to one per label, and say so. `labels` pairs a label with its location.

    A `known` spelling wins, and otherwise the commonest.
    """
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    distinct: set[str] = set()
    for label, origin in labels:
        counts[label] += 1
        if label not in first:
            first[label] = origin
            distinct.add(plain(label))
        if len(distinct) > MAX_LABELS:
            raise UserError(f"{origin}: more than {MAX_LABELS:,} different labels")
    chosen = {plain(label): label for label in known}
    for label, _ in counts.most_common():
        chosen.setdefault(plain(label), label.strip())
    spellings = {label: chosen[plain(label)] for label in counts}
    for label, spelling in spellings.items():
        if label != spelling:
            note(f"{first[label]}: label {excerpt(label)} is read as {excerpt(spelling)}")
    return spellings


def fold(name: str) -> str:
    """What two names share if they differ only in case, character width or surrounding spaces."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def plain(label: str) -> str:
    """What all the spellings of one label share."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", fold(label))
