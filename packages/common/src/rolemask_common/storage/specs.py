"""How a plug-in is written in a configuration, and among a run's stored settings."""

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
