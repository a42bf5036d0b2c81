"""classify's peak memory, by the number of rows."""

import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rolemask_common.storage.spreadsheets import write_csv

_CLASSES, _SIZES = 77, (10_000, 100_000)
_MEASURED = """
import sys
from benchmarks.race import peak_resident
from domain_mask.cli import main
assert main(sys.argv[1:]) == 0
print(peak_resident(), file=sys.stderr)
"""


def _write_rows(path: Path, count: int) -> str:
    """Made-up texts of twelve words, of which three belong to the text's class."""
    draw, rows = random.Random(count), []
    for number in range(count):
        label = number % _CLASSES
        words = [f"w{draw.randrange(2000)}" for _ in range(9)]
        words += [f"c{label}x{draw.randrange(5)}" for _ in range(3)]
        rows.append({"text": " ".join(words), "label": f"class {label}"})
    write_csv(path, rows)
    return str(path)


def _peak(*arguments: str) -> int:
    command = [sys.executable, "-c", _MEASURED, *arguments]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return int(done.stderr.split()[-1])


def rows(scratch: Path) -> Iterator[dict[str, Any]]:
    """With a TF-IDF model of 77 classes."""
    model, training = str(scratch / "tfidf"), _write_rows(scratch / "train.csv", 10 * _CLASSES)
    _peak("train", training, "--output", model, "--encoders", "--backbones")
    files = [_write_rows(scratch / f"{size}.csv", size) for size in _SIZES]
    for form in ("json", "csv"):
        small, large = (
            _peak("classify", file, "--model", model, "--format", form) for file in files
        )
        sizes = [round(small / 1e6), round(large / 1e6)]
        yield {"name": f"growth-classify-{form}", "ratio": round(large / small, 2), "mb": sizes}
