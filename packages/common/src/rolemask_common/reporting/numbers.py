"""A report's tables as names and numbers that W&B can sort and filter."""

import re

from rolemask_common.reporting.document import Table

_NUMBER = r"([+-]?\d[\d,]*(?:\.\d+)?)"
_FORMS = {
    rf"(?:< )?{_NUMBER}(?: ± {_NUMBER})?†?": ("", "_sd"),
    rf"{_NUMBER} to {_NUMBER}": ("_low", "_high"),
    rf"{_NUMBER} of {_NUMBER}": ("", "_of"),
    rf"{_NUMBER} \({_NUMBER}\)": ("", "_count"),
    rf"{_NUMBER}(?: on {_NUMBER} pretrainings)?": ("", "_pretrainings"),
}
"""How a cell may be written, with what each of its numbers adds to the column's name."""


def as_key(name: str) -> str:
    return re.sub(r"[^\w/-]+", "_", name.replace("Δ", "delta_").replace("%", "")).strip("_")


def with_numbers(table: Table) -> tuple[list[str], list[list[object]]]:
    """The header and the rows. A cell such as `5.42 ± 1.77` becomes two."""
    columns: list[tuple[str, list[object]]] = []
    for number, heading in enumerate(table.header):
        cells = [row[number] for row in table.rows]
        parts = _parts(cells) if number >= table.labels else None
        columns += [
            (as_key(heading) + end, own) for end, own in (parts or {"": list(cells)}).items()
        ]
    names = [name for name, _ in columns]
    header = [f"{name}_{n}" if names.count(name) > 1 else name for n, name in enumerate(names)]
    return header, list(map(list, zip(*(cells for _, cells in columns), strict=True)))


def _parts(cells: list[str]) -> dict[str, list[object]] | None:
    for form, endings in _FORMS.items():
        found = [re.fullmatch(form, cell) for cell in cells]
        if all(match or cell in ("", "–") for match, cell in zip(found, cells, strict=True)):
            parts: dict[str, list[object]] = {
                ending: [_number(match and match[group]) for match in found]
                for group, ending in enumerate(endings, 1)
            }
            return {e: own for e, own in parts.items() if e == endings[0] or set(own) != {None}}
    return None


def _number(text: str | None) -> float | None:
    return float(text.replace(",", "")) if text else None
