"""The scores of TF-IDF and a frozen encoder, which `compare` stores beside its runs."""

from pathlib import Path
from typing import Any

from rolemask_common.reporting.results import Baseline, Results
from rolemask_common.storage.formats import read_stamped
from rolemask_common.storage.migration import where_stored
from rolemask_common.storage.ownership import is_stamped

FILE = "baselines.json"


def read_baselines(folder: Path) -> dict[str, Any]:
    if not is_stamped(file := where_stored(folder / FILE), "domain-mask"):
        return {"made_for": None, "baselines": []}
    return read_stamped(file, "domain-mask", ["made_for", "baselines"])


def baseline_lines(results: Results) -> list[Baseline]:
    hashes = {row.first.data["hash"] for row in results.rows}
    stored = (line for folder in results.folders for line in read_baselines(folder)["baselines"])
    return [line for line in stored if line["hash"] in hashes]
