"""Labels that change: classes that are renamed, and rows that a later file corrects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from domain_mask.corpus.readers import Labelled
from domain_mask.corpus.splits import same_text
from rolemask_common.basics.errors import UserError, excerpt, note, printable
from rolemask_common.basics.label_names import loose

Files = list[list[Labelled]]


def renamed(files: Files, names: Mapping[str, str]) -> Files:
    """`names` maps old ones to new ones. Any spelling of an old one counts."""
    spelt = {x: loose(x) for rows in files for row in rows for x in row.labels}
    for old, name in names.items():
        if loose(str(old)) not in spelt.values() or not str(name).strip():
            raise UserError(f"there is no class {excerpt(old)} to rename, or no new name for it")
    by_old = {loose(str(old)): str(name).strip() for old, name in names.items()}
    new = {label: by_old.get(key, label) for label, key in spelt.items()}
    return [
        [replace(r, labels=tuple(sorted({new[x] for x in r.labels}))) for r in f] for f in files
    ]


def corrected(files: Sequence[list[Labelled]]) -> list[Labelled]:
    """All rows. Where a later file has a text again, its label wins, and it adds no row."""
    rows: list[Labelled] = []
    for file in files:
        later, changed = defaultdict(list), []
        for row in file:
            later[_key(row)].append(row)
        for number, row in enumerate(rows):
            *_, last = again = later.get(_key(row), [row])
            if all(row.labels != other.labels for other in again):
                rows[number] = replace(row, labels=last.labels, origin=last.origin)
                changed.append(last.origin)
        settled = {(_key(row), row.labels) for row in rows}
        rows += (new := [row for row in file if (_key(row), row.labels) not in settled])
        if repeats := len(file) - len(new):
            note(f"Rows that have an earlier file's text, and add no row: {repeats:,}")
        if changed:
            note(f"Labels that a later file corrects: {len(changed):,}. The first: {changed[0]}")
    return rows


def _key(row: Labelled) -> str:
    """Our own CSV spells out control characters, and may put an apostrophe before a text."""
    return same_text(printable(row.item.joined).replace("\\x0d", " ")).lstrip("' ")
