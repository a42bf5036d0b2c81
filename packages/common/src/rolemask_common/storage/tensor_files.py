"""safetensors files that carry a checksum of their contents. Only torch's tensors need torch."""

import os
import zlib
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError, safe_open

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import refuse_lfs_pointer

_CHECKSUM = "crc32"

Tensors = dict[str, Any]
"""NumPy's or torch's."""
Framework = Literal["numpy", "torch"]


def save_tensors(path: Path, tensors: Mapping[str, Any], **metadata: str) -> None:
    if all(isinstance(tensor, np.ndarray) for tensor in tensors.values()):
        framework, plain = "numpy", {name: np.ascontiguousarray(a) for name, a in tensors.items()}
    else:
        framework, plain = "torch", {n: t.detach().cpu().contiguous() for n, t in tensors.items()}
    # safetensors makes a file that only its owner can read. This one's mode follows the umask.
    path.touch()
    mode = path.stat().st_mode
    checked = {**metadata, _CHECKSUM: _checksum(plain, metadata)}
    import_module(f"safetensors.{framework}").save_file(plain, path, metadata=checked)
    os.chmod(path, mode)


def map_tensors(path: Path, framework: Framework = "torch") -> tuple[Tensors, dict[str, str]]:
    """The tensors and the metadata, unchecked."""
    with safe_open(path, framework=framework) as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata() or {}


def is_intact(tensors: Tensors, metadata: Mapping[str, str]) -> bool:
    """A file that was stored without a checksum passes."""
    others = {name: value for name, value in metadata.items() if name != _CHECKSUM}
    return _CHECKSUM not in metadata or metadata[_CHECKSUM] == _checksum(tensors, others)


def load_tensors(path: Path, framework: Framework = "torch") -> tuple[Tensors, dict[str, str]]:
    refuse_lfs_pointer(path)
    try:
        tensors, metadata = map_tensors(path, framework)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path}: missing or damaged ({error})") from None
    if not is_intact(tensors, metadata):
        raise UserError(f"{path}: damaged, since its contents do not match its checksum")
    return tensors, metadata


def _checksum(tensors: Tensors, metadata: Mapping[str, str]) -> str:
    total = zlib.crc32(repr(sorted(metadata.items())).encode())
    for _, tensor in sorted(tensors.items()):
        flat = tensor.reshape(-1)
        own = (
            flat
            if isinstance(flat, np.ndarray)
            else flat.view(import_module("torch").uint8).numpy()
        )
        total = zlib.crc32(own.data, total)
    return f"{total:08x}"
