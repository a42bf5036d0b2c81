"""A package's public names, imported on first use so that light commands load no torch."""

import importlib
from collections.abc import Callable, Mapping

from rolemask_common.basics.errors import needing_training_libraries


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """A module-level `__getattr__` for names that live in the package's modules."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with needing_training_libraries(name):
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return find
