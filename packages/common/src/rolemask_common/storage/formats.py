"""The JSON files that say what a stored folder is."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import read_json, write_json
from rolemask_common.storage.migration import FORMAT_VERSION, migrate

CARD = "rolemask.json"
"""The file that makes a folder a model folder."""


class NewerFormatError(UserError):
    pass


def stamp(program: str) -> dict[str, object]:
    return {"format_version": FORMAT_VERSION, "program": program}


def check_stamp(
    fields: object, program: str, path: Path, keys: Collection[str] = ()
) -> dict[str, Any]:
    """The fields in today's format."""
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(fields, dict) or not isinstance(version, int) or version < 1:
        raise UserError(f"{path}: not written by {program}, since it has no format_version")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path}: format {version} is newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade rolemask"
        )
    if fields.get("program") != program:
        raise UserError(f"{path}: belongs to {fields.get('program')}, not to {program}")
    fields = migrate(fields, path.name)
    if missing := [key for key in keys if key not in fields]:
        raise UserError(f"{path}: {missing[0]} is missing")
    return fields


def write_stamped(path: Path, program: str, fields: Mapping[str, object]) -> None:
    write_json(path, stamp(program) | dict(fields))


def read_stamped(path: Path, program: str, keys: Collection[str] = ()) -> dict[str, Any]:
    return check_stamp(read_json(path), program, path, keys)
