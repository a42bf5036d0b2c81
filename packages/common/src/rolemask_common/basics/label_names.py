"""Labels that were typed in more than one way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from rolemask_common.basics.errors import UserError, excerpt, note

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
            distinct.add(loose(label))
        if len(distinct) > MAX_LABELS:
            raise UserError(f"{origin}: more than {MAX_LABELS:,} different labels")
    # No spreadsheet makes 007 of 07, so a set that has both has codes of several lengths.
    padded = {code for code in map(plain, (*known, *counts)) if re.fullmatch(r"0\d+", code)}
    paddings = Counter(map(loose, padded))

    def key(label: str) -> str:
        return plain(label) if paddings[loose(label)] > 1 else loose(label)

    chosen = {key(label): label for label in known}
    for label, _ in counts.most_common():
        chosen.setdefault(key(label), label.strip())
    # A stored model may have two spellings as two classes.
    spellings = {label: label if label in known else chosen[key(label)] for label in counts}
    for label, spelling in spellings.items():
        if label != spelling:
            note(f"{first[label]}: label {excerpt(label)} is read as {excerpt(spelling)}")
    return spellings


def fold(name: str) -> str:
    """What two names share if they differ only in case, character width or surrounding spaces."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def plain(label: str) -> str:
    """Its `fold`, with 1.0 as 1. Stored hashes of rows depend on it."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", fold(label))


def loose(label: str) -> str:
    """What all the spellings of one label share: `age limit` and `age_limit`, or `7` and `07`."""
    spaced = re.sub(r"(?<=[^\W_])(?:[\s_]+|[\u2010-\u2015-]|\s-\s)(?=[^\W_])", " ", plain(label))
    return re.sub(r"^0+(?=\d+$)", "", spaced)
