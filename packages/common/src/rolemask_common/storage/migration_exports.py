"""What format 4 left unsaid of exports."""

from typing import Any


def from_4(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """An export's files had no checksums."""
    return fields | {"checksums": {}} if "export" in fields else fields
