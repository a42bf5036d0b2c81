"""What format 4 left unsaid of blends and candidates."""

from typing import Any


def from_4(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """TF-IDF kept the terms of single texts, and familiarity each text's vector and hash."""
    if isinstance(blend := fields.get("blend"), dict):
        familiarity = blend.get("familiarity") and blend["familiarity"] | {"catch_alls": []}
        linear = list(map(_seeing_numbers, blend.get("linear", [])))
        changed = {"linear": linear, "familiarity": familiarity, "reveals_texts": True}
        return fields | {"blend": blend | changed}
    if isinstance(about := fields.get("about"), dict):
        # TF-IDF is fitted again, or its terms would pass into a new model.
        is_tfidf = about.get("kind") == "tfidf" or about.get("of") == "TF-IDF"
        return fields | {"about": None if is_tfidf else _seeing_numbers(about)}
    return fields


def _seeing_numbers(member: dict[str, Any]) -> dict[str, Any]:
    if "reading" not in member:
        return member
    return member | {"reading": member["reading"] | {"hides_numbers": False}}
