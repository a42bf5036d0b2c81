"""What format 4 left unsaid of `train`'s state."""

from typing import Any


def from_4(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return fields
