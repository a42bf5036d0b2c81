"""Which files of a model folder are the model's own, as its card shows."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rolemask_common.basics.errors import UserError
from rolemask_common.storage import ownership
from rolemask_common.storage.files import StrPath, link_or_copy
from rolemask_common.storage.formats import CARD, read_stamped, write_stamped
from rolemask_common.storage.tensor_files import Tensors, save_tensors

WEIGHTS = "weights.safetensors"
ADAPTED = "adapted"
"""The folder of a backbone that was pretrained further."""
EXPORT = "export"
"""The key of a card whose networks are ONNX."""


def is_export(folder: Path, program: str) -> bool:
    return (folder / CARD).is_file() and EXPORT in read_stamped(folder / CARD, program)


def model_folder(folder: StrPath) -> Path:
    """A model folder itself, or the one inside a run folder."""
    inner = Path(folder, "model")
    return inner if (inner / CARD).is_file() else Path(folder)


def own_files(folder: Path, program: str) -> list[Path]:
    """There are none without a card. The card comes last, so that it is the last to go."""
    if not ownership.is_stamped(folder / CARD, program):
        return []
    return [*_named_by(folder, program), folder / CARD]


def _named_by(folder: Path, program: str) -> Iterator[Path]:
    """A card may list its `files`, and the `models` that lie inside its folder."""
    card = read_stamped(folder / CARD, program)
    yield from (path for path in folder.iterdir() if path.name in card.get("files", [WEIGHTS]))
    yield from ownership.files_in(folder / ADAPTED) if ADAPTED in card else []
    for inner in sorted(path.parent for path in folder.glob(f"*/*/{CARD}")):
        if inner.relative_to(folder).as_posix() in card.get("models", []):
            yield from own_files(inner, program)


def claim_model(folder: Path, program: str) -> None:
    """Refuse now a folder that would be refused when its model is ready."""
    ownership.claim(folder, [CARD, WEIGHTS], ownership.is_stamped(folder / CARD, program))


def claim_export(folder: Path, program: str) -> None:
    """An export replaces another export, and never a model that could be trained further."""
    ownership.claim(folder, [CARD], ownership.is_stamped(folder / CARD, program))
    if (folder / CARD).is_file() and not is_export(folder, program):
        raise UserError(f"{folder} holds a model that is no export. Choose another folder")


def writing_model(folder: Path, program: str) -> AbstractContextManager[Path]:
    return ownership.replacing(folder, own_files(folder, program))


def copy_model(source: Path, target: Path, program: str, link: bool = False) -> None:
    with writing_model(target, program) as scratch:
        for file in own_files(source, program):
            copy = scratch / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            (link_or_copy if link else shutil.copy)(file, copy)


def extend_model(
    source: Path, target: Path, program: str, card: Mapping[str, Any], files: Mapping[str, Tensors]
) -> None:
    """Copy a model with a new card, and with these files added or replaced."""
    with writing_model(target, program) as scratch:
        copy_model(source, scratch, program)
        for name, tensors in files.items():
            save_tensors(scratch / name, tensors)
        listed = sorted({*card.get("files", [WEIGHTS]), *files})
        write_stamped(scratch / CARD, program, {**card, "files": listed})
