"""Which of the two runtimes opens a model folder."""

import shutil
from contextlib import suppress
from pathlib import Path

from rolemask_common.basics.errors import (
    ExportError,
    UserError,
    explain,
    needing_training_libraries,
    note,
)
from rolemask_common.modeling.onnx_networks import refuse_options, runs_on_cpu
from rolemask_common.storage.cache import cache_root, fingerprint
from rolemask_common.storage.export_cards import DamagedError
from rolemask_common.storage.files import StrPath, digest
from rolemask_common.storage.formats import CARD, read_stamped
from rolemask_common.storage.migration import FORMAT_VERSION
from rolemask_common.storage.model_files import is_export, model_folder, own_files
from srl_decoder.inference.parts import INT8, PROGRAM, SHIPPED, Parts
from srl_decoder.inference.with_onnx import open_export

_GRAPHS = 5
"""Raise it when an export would come out otherwise, so that those in the cache are made again."""


def open_labeller(
    named: StrPath | None, backbone: str | None, device: str | None, int8: bool, omitted: bool
) -> Parts:
    folder = SHIPPED if named is None else model_folder(named)
    if is_export(folder, PROGRAM):
        refuse_options(folder, backbone, device)
        if not int8:
            raise UserError(f"{folder} is an export, in 8 bits. For floating point, use its source")
        return open_export(folder, omitted)
    with needing_training_libraries("A labeller that is no export"):
        if int8 and _holds_in_8_bits(folder) and runs_on_cpu(device):
            try:
                return _open_cached_export(folder, backbone, omitted)
            except (ExportError, OSError) as error:
                note(f"The labeller runs in floating point, more slowly: {explain(error)}")
        from srl_decoder.inference.with_torch import open_parts

        return open_parts(folder, backbone, device, omitted)


def _holds_in_8_bits(folder: Path) -> bool:
    """As `finish` found, on its validation split."""
    card = read_stamped(folder / CARD, PROGRAM) if (folder / CARD).is_file() else {}
    return INT8 in card.get("files", [])


def _cache_entry(folder: Path, backbone: str | None) -> Path:
    """There is one for these files. A backbone in a folder may change, and so counts too."""
    base = Path(backbone or read_stamped(folder / CARD, PROGRAM)["backbone"]["name"])
    local = [file for file in base.glob("*") if file.is_file()]
    contents = fingerprint(own_files(folder, PROGRAM)), fingerprint(local)
    return cache_root() / "exports" / digest([_GRAPHS, FORMAT_VERSION, backbone, *contents])


def _open_cached_export(folder: Path, backbone: str | None, omitted: bool) -> Parts:
    entry = _cache_entry(folder, backbone)
    with suppress(DamagedError):
        return open_export(entry, omitted)
    from filelock import FileLock

    from srl_decoder.inference.export import export

    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        # Another process may have made it meanwhile.
        with suppress(DamagedError):
            return open_export(entry, omitted)
        if entry.exists():
            note(f"The labeller's 8-bit copy in {entry} is damaged, and is made again.")
            shutil.rmtree(entry)
        else:
            note("Making an 8-bit copy of the labeller in the cache. This is done once.")
        export(folder, entry, backbone)
    return open_export(entry, omitted)
