"""The only code that knows what earlier releases stored.

A migration takes one version's plain fields to the next version's. It runs in memory when a file
is read, and leaves the file alone.
"""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]


def migrate(fields: Fields, name: str) -> Fields:
    """Bring the fields of the file called `name` up to today's format."""
    for version in range(fields["format_version"], FORMAT_VERSION):
        fields = _MIGRATIONS[version](fields, name) | {"format_version": version + 1}
    return fields


def _from_1(fields: Fields, name: str) -> Fields:
    if name == "result.json":
        return _result_from_1(fields)
    if name == "sweep.json":
        return fields | {"against": {}}
    if fields["program"] == "domain-mask" and isinstance(fields.get("design"), dict):
        return fields | {"design": _DESIGN_1 | fields["design"]}
    return fields


_DESIGN_1 = {"dropout_after_tanh": False, "pooling": "first", "head": "two-layer"}


def _result_from_1(result: Fields) -> Fields:
    return result | {"pretraining": None, "skipped_steps": None}


_MIGRATIONS: dict[int, Callable[[Fields, str], Fields]] = {1: _from_1}
FORMAT_VERSION = max(_MIGRATIONS) + 1
