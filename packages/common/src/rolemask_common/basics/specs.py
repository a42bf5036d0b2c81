"""How a plug-in is written in a configuration, and among a run's stored settings."""

import os
import re
from typing import Any

Spec = str | dict[str, Any]
"""A short name, a class path, or {class_path: either of those, init_args: {...}}."""


def arguments_by_name(option: str, specs: Spec | list[Spec]) -> dict[str, object]:
    """Such as `model.method.token` for one plug-in, and `model.options.bilstm.size` for a list."""
    return {
        ".".join([option, *([spec["class_path"]] if isinstance(specs, list) else []), name]): value
        for spec in (specs if isinstance(specs, list) else [specs])
        if isinstance(spec, dict)
        for name, value in (spec.get("init_args") or {}).items()
    }


def with_whole_paths(value: Any) -> Any:
    """A plug-in's spec, or a list of them, in which each argument that names a file is absolute."""
    if isinstance(value, list):
        return list(map(with_whole_paths, value))
    if not (isinstance(value, dict) and isinstance(value.get("init_args"), dict)):
        return value
    return value | {"init_args": {name: _whole(v) for name, v in value["init_args"].items()}}


def _whole(argument: object) -> object:
    if isinstance(argument, list):
        return list(map(_whole, argument))
    # A plain word is more likely a choice, even if some file has its name.
    is_path = isinstance(argument, str) and re.search(r"[./]", argument)
    return os.path.abspath(str(argument)) if is_path and os.path.exists(str(argument)) else argument


def are_alike(a: object, b: object) -> bool:
    """Whether two settings are equal, though one may give a path whole, and the other not."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(are_alike(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(are_alike, a, b))
    if isinstance(a, str) and isinstance(b, str) and os.path.isabs(a) != os.path.isabs(b):
        short, whole = sorted((a, b), key=os.path.isabs)
        return whole.endswith("/" + re.sub(r"^(\.\./)+", "", os.path.normpath(short)))
    return a == b
