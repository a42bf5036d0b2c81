"""A label cell, as people, pandas and labelling tools write it."""

import ast
import json
import re
import warnings
from contextlib import suppress

from rolemask_common.basics.errors import UserError, excerpt

NO_CLASS = "(no class)"
"""The label of a text that fits no class."""
PICKED, AT_RANDOM, TYPICAL, UNSURE = "picked", "at random", "typical", "unsure"
"""The column in which `suggest` says why it asks for a text, and what it says there."""

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """.rstrip()
_STRINGS = re.compile(
    rf"[\[({{]\s*(?:(?:(?:{_STRING})|np\.str_\((?:{_STRING})\))\s*(?:,\s*)?)+[\])}}]"
)
"""A list, tuple or set as Python prints it, or an array as NumPy does, with no commas."""
_NUMBERS = re.compile(r"\[[\d.\s]*\]")
_OF_A_TOOL = re.compile(r"""\[?\s*\{\s*["']\w+["']\s*:|\[\s*\[""")


def is_blank(label: object) -> bool:
    return label is None or label != label or not str(label).strip()


def listed_labels(cell: object, origin: str) -> list[object] | None:
    """The labels of a cell that holds a list of them, and None for any other cell."""
    if isinstance(cell, str):
        cell = _parsed(cell.strip(), origin)
    if not isinstance(cell, list | dict):
        return None
    labels: list[object] = []
    for part in cell if isinstance(cell, list) else [cell]:
        match part:
            case {"start": _} | {"start_offset": _} | [int(), int(), str()]:
                raise UserError(f"{origin}: these labels mark spans, and a class is a whole text's")
            case {"choices": [*choices]} if all(isinstance(name, str) for name in choices):
                labels += choices
            case {"taxonomy": [*paths]} if all(isinstance(path, list) for path in paths):
                labels += (" > ".join(map(str, path)) for path in paths)
            case {"rating": int() | float() as rating}:
                labels.append(rating)
            case list() | dict():
                raise UserError(f"{origin}: {excerpt(cell)} is neither a label nor a list of them")
            case _:
                labels.append(part)
    return labels


def split_labels(cell: str, separator: str) -> list[object]:
    if re.fullmatch(r"\s*\[.*\]\s*", cell) and not re.search(r"\].*\[", cell):
        cell, separator = cell.strip()[1:-1], ","
    return [name for part in cell.split(separator) if (name := part.strip().strip("'\""))]


def _parsed(cell: str, origin: str) -> object:
    if _NUMBERS.fullmatch(cell):
        return cell[1:-1].split()
    if _STRINGS.fullmatch(cell):
        return [_literal(string, origin) for string in re.findall(_STRING, cell)]
    return _literal(cell, origin) if _OF_A_TOOL.match(cell) and re.search("[\"']", cell) else cell


def _literal(text: str, origin: str) -> object:
    for parse in (json.loads, ast.literal_eval):
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            value = parse(text)
            # An escape may stand for half a character, which no file can hold.
            json.dumps(value, ensure_ascii=False).encode()
            return value
    raise UserError(f"{origin}: the label {excerpt(text)} is a broken list")
