"""Reading the tables in this folder. README.md says what each one holds."""

import csv
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from srl_decoder.japanese.patterns import Pattern


@dataclass(frozen=True)
class Row:
    """In an example and a counter-example, the word to look at is in square brackets."""

    says: tuple[str, ...]
    written: str
    example: str
    counter_example: str

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern.of(_in_full(self.written))


def lines(table: str) -> list[list[str]]:
    text = Path(__file__).with_name(f"{table}.tsv").read_text(encoding="utf-8")
    kept = (line for line in text.splitlines() if line and not line.startswith("# "))
    return list(csv.reader(kept, delimiter="\t", quoting=csv.QUOTE_NONE))


@cache
def rules(table: str) -> list[Row]:
    return [Row(tuple(says.split()), *others) for says, *others in lines(table)]


def _in_full(pattern: str) -> str:
    shorthands = {rule.says[0]: rule.written for rule in rules("shorthands")}
    return re.sub(r"\$\w+", lambda name: f"({_in_full(shorthands[name[0]])})", pattern)
