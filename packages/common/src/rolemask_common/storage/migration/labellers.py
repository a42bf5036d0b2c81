"""What format 4 left unsaid of labellers."""

import re
from typing import Any

_DESCRIPTION = re.compile(
    r"(?P<role>.*?)(?: that ends in (?P<ending>.+?)(?:, (?:with (?P<particle>.*)"
    r"|for a (?P<noun>.*)|of (?P<predicate>.*)|whose head is (?P<head>.*)))?)?",
    re.DOTALL,
)
"""Of the descriptions that fitted an argument, the one with the latest of these groups held."""
_FLAGS = [
    "opens a sentence",
    *"predicate negated wish request intention obligation permission ability difficulty guess "
    "hearsay question condition past passive causative receiving giving result polite humble "
    "honorific".split(),
]


def from_4(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """A rule of `adapt` was a description in English, with its role. Flags had no names."""
    if isinstance(export := fields.get("export"), dict) and "plan" in export:
        return fields | {"export": from_4(export | {"flags": _FLAGS}, name)}
    if "omitted.safetensors" in fields.get("files", []):
        fields = fields | {"flags": _FLAGS}
    if not isinstance(conventions := fields.get("conventions"), list):
        return fields
    return fields | {"conventions": list(map(_rules, conventions))}


def _rules(roles: dict[str, str]) -> list[dict[str, Any]]:
    matches = filter(None, map(_DESCRIPTION.fullmatch, roles))
    return [
        {
            "when": {
                trait: [None if value == "no particle" else value]
                for trait, value in match.groupdict().items()
                if value is not None
            },
            "role": roles[match[0]],
        }
        for match in sorted(matches, key=lambda match: match.lastindex or 0)
    ]
