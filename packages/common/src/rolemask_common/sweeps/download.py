"""Fetching ahead, for machines that have no network."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

from rolemask_common.basics.errors import note
from rolemask_common.config.files import shipped
from rolemask_common.modeling.network import find_again
from rolemask_common.modeling.pretrained import Pretrained, resolve
from rolemask_common.modeling.sentence_encoders import fetch_sentence_files
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.model_files import ADAPTED, EXPORT, model_folder
from rolemask_common.sweeps.experiment import Experiment, find
from rolemask_common.sweeps.plan import read_corpora


def download(options: argparse.Namespace) -> None:
    name = str(options.experiment)
    card = model_folder(name) / CARD
    if card.is_file():
        named = _named_in(card.parent, options.program.name)
        backbones = [find_again(one["name"], one["revision"], None) for one in named]
    elif _is_hub_name(name):
        backbones = [resolve(name)]
        fetch_sentence_files(backbones[0])
    else:
        backbones = _fetch_corpora(options)
    for backbone in backbones:
        note(f"Fetching {backbone.name}")
        backbone.fetch_weights()
    note("Everything is here. With the same caches, it needs no network.")


def _named_in(folder: Path, program: str) -> Iterator[dict[str, str]]:
    """The pretrained models that it, and any models inside it, are built on."""
    for card in (read_stamped(path, program) for path in sorted(folder.rglob(CARD))):
        if ADAPTED not in card and EXPORT not in card:
            yield from card["backbones"] if "backbones" in card else [card["backbone"]]


def _is_hub_name(name: str) -> bool:
    owner = name.partition("/")[0]
    here = Path(owner).exists() or (shipped() / owner).exists() or name.endswith((".yaml", ".yml"))
    return bool(re.fullmatch(r"[\w-]+/[\w.-]+", name)) and not here


def _fetch_corpora(options: argparse.Namespace) -> list[Pretrained]:
    """Read all that an experiment reads, and give its backbones."""
    # This machine's own GPUs say nothing about those of the one that will run it.
    scales = [options.scale] if options.scale else ["cpu", "paper"]
    files = dict.fromkeys(find(options.experiment, scale) for scale in scales)
    if len(files) > 1:
        note("Both scales are fetched. --scale names one")
    experiments = [Experiment(options.program, file) for file in files]
    conditions = [one for each in experiments for one in each.conditions(options.overrides, [])]
    pipelines = [condition.configuration.pipeline for condition in conditions]
    for pipeline, corpus in zip(pipelines, read_corpora(conditions), strict=True):
        pipeline.input_hashes(corpus)
    return list(dict.fromkeys(pipeline.backbone() for pipeline in pipelines))
