"""safetensors files that carry a checksum of their contents."""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from rolemask_common.errors import UserError
from rolemask_common.storage.files import refuse_lfs_pointer

_CHECKSUM = "crc32"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **metadata: str) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # safetensors makes a file that only its owner can read. This one's mode follows the umask.
    path.touch()
    mode = path.stat().st_mode
    save_file(plain, path, metadata={**metadata, _CHECKSUM: _checksum(plain, metadata)})
    os.chmod(path, mode)


def map_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata, unchecked."""
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata() or {}


def is_intact(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> bool:
    """A file that was stored without a checksum passes."""
    others = {name: value for name, value in metadata.items() if name != _CHECKSUM}
    return _CHECKSUM not in metadata or metadata[_CHECKSUM] == _checksum(tensors, others)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    refuse_lfs_pointer(path)
    try:
        tensors, metadata = map_tensors(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path}: missing or damaged ({error})") from None
    if not is_intact(tensors, metadata):
        raise UserError(f"{path}: damaged, since its contents do not match its checksum")
    return tensors, metadata


def _checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    total = zlib.crc32(repr(sorted(metadata.items())).encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, total)
    return f"{total:08x}"
