"""The README.md of a transformers folder. It has no text of the data, and no path."""

import filecmp
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from domain_mask.auto.stored_blend import PROGRAM
from domain_mask.auto.train_folder import STATE
from rolemask_common.reporting.document import Table, markdown_table
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import WEIGHTS

_UNKNOWN = "not recorded beside the model"
_SCORES = {"f1": "macro-F1", "accuracy": "accuracy"}


def model_card(model: Path, is_classifier: bool) -> str:
    """For the network in the folder `model`, or else for the encoder that it started from."""
    card, result = read_stamped(model / CARD, PROGRAM), _result_of(model.absolute())
    name, design = card["backbone"]["name"], card["design"]
    on_hub = not PurePath(name).is_absolute()
    method = design.get("method") or {}
    facts = {
        "backbone": f"{name if on_hub else PurePath(name).name} at {card['backbone']['revision']}",
        **{part: _named(method[part]) for part in ("regime", "strategy") if method.get(part)},
        "data" if is_classifier else "its run's data": result.get("data", {}).get("title"),
        "commit of rolemask": result.get("versions", {}).get("commit"),
    }
    if is_classifier:
        settings = ("trained_layers", "lora_rank", "max_length")
        facts |= {"classes": len(design["labels"])}
        facts |= {key.replace("_", " "): design[key] for key in settings if design[key] is not None}
    rows = [[fact, _UNKNOWN if value is None else str(value)] for fact, value in facts.items()]
    task = "text-classification" if is_classifier else "fill-mask"
    head = ["library_name: transformers", f"pipeline_tag: {task}"]
    head += [f"base_model: {name}"] if on_hub else []
    kind = "A text classifier" if is_classifier else "A masked language model, adapted to a domain"
    parts = [
        "\n".join(["---", *head, "---"]),
        f"# {kind}",
        "It was trained and exported by rolemask's `domain-mask`.",
        markdown_table(Table("", "", ["what", "value"], rows, labels=2)),
        "## Scores",
        *([] if is_classifier else ["These are of the classifier that was then trained on it."]),
        _scores(result) if result else f"They are {_UNKNOWN}.",
        "## Before you share it",
        "No licence has been chosen. Those of the backbone and of the data may limit its use. "
        "Trained weights can memorise parts of their texts.",
    ]
    return "\n\n".join(parts) + "\n"


def _result_of(model: Path) -> dict[str, Any]:
    """The run that trained these weights: the model's own, or one of a comparison or of `train`."""
    results = [model.parent / "result.json"]
    for folder in model.parents[:3]:
        if (folder / "sweep.json").is_file() or (folder / STATE).is_file():
            results += sorted(folder.rglob("result.json"))
    for result in filter(Path.is_file, results):
        weights = result.parent / "model" / WEIGHTS
        if weights.is_file() and filecmp.cmp(weights, model / WEIGHTS, shallow=False):
            return read_stamped(result, PROGRAM)
    return {}


def _named(spec: str | Mapping[str, Any]) -> str:
    """With its numbers alone, since another argument may be a path."""
    if isinstance(spec, str):
        return spec
    arguments = (spec.get("init_args") or {}).items()
    numbers = [f"{name} {value}" for name, value in arguments if isinstance(value, int | float)]
    return ", ".join([spec["class_path"], *numbers])


def _scores(result: Mapping[str, Any]) -> str:
    rows = [
        [split, f"{scores['texts']:,.0f}", *(f"{scores[name]:.2f}" for name in _SCORES)]
        for split, scores in result["scores"].items()
    ]
    table = Table("", "", ["split", "texts", *_SCORES.values()], rows)
    return f"From one run, of seed {result['seed']}.\n\n{markdown_table(table)}"
