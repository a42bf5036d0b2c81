"""Which files of a model folder are the model's own, as its card shows."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from rolemask_common.storage import ownership
from rolemask_common.storage.files import link_or_copy
from rolemask_common.storage.formats import CARD, read_stamped

WEIGHTS = "weights.safetensors"
ADAPTED = "adapted"
"""The folder of a backbone that was pretrained further."""
BLEND_WEIGHTS, TERMS, NETWORKS = "blend.safetensors", "terms.json", "networks"


def own_files(folder: Path, program: str) -> list[Path]:
    """There are none without a card. The card comes last, so that it is the last to go."""
    if not ownership.is_stamped(folder / CARD, program):
        return []
    return [*_named_by(folder, program), folder / CARD]


def _named_by(folder: Path, program: str) -> Iterator[Path]:
    card = read_stamped(folder / CARD, program)
    if not (blend := card.get("blend")):
        names = {WEIGHTS, *card.get("files", [])}
        yield from (path for path in folder.iterdir() if path.name in names)
        yield from ownership.files_in(folder / ADAPTED) if ADAPTED in card else []
        return
    yield folder / BLEND_WEIGHTS
    yield from (folder / TERMS for member in blend["linear"] if member["kind"] == "tfidf")
    for number in range(len(blend["tuned"])):
        yield from own_files(folder / NETWORKS / str(number), program)


def claim_model(folder: Path, program: str) -> None:
    """Refuse now a folder that would be refused when its model is ready."""
    ownership.claim(folder, [CARD, WEIGHTS], ownership.is_stamped(folder / CARD, program))


def writing_model(folder: Path, program: str) -> AbstractContextManager[Path]:
    return ownership.replacing(folder, own_files(folder, program))


def copy_model(source: Path, target: Path, program: str, link: bool = False) -> None:
    with writing_model(target, program) as scratch:
        for file in own_files(source, program):
            copy = scratch / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            (link_or_copy if link else shutil.copy)(file, copy)
