"""An export's card, which has a checksum of each of its files and of itself."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.files import digest, read_json, refuse_lfs_pointer, write_json
from rolemask_common.storage.formats import CARD, check_stamp, stamp
from rolemask_common.storage.model_files import EXPORT


class DamagedError(UserError):
    pass


def write_export_card(folder: Path, program: str, fields: Mapping[str, object]) -> None:
    """Call it when the folder has all its other files."""
    checksums = {path.name: _crc32(path) for path in sorted(folder.iterdir())}
    card = stamp(program) | {**fields, "files": list(checksums), "checksums": checksums}
    write_json(folder / CARD, card)
    # As it is read back, where every key is a string.
    write_json(folder / CARD, card | {"card_checksum": digest(read_json(folder / CARD))})


def read_export_card(folder: Path, program: str) -> dict[str, Any]:
    """Every file is read through each time, since a failing disk leaves a file's date alone."""
    try:
        stored = read_json(folder / CARD)
        if isinstance(stored, dict) and stored.keys() & {"checksums", "card_checksum"}:
            _compare(folder / CARD, stored.pop("card_checksum", None), digest(stored))
        card = check_stamp(stored, program, folder / CARD, [EXPORT, "files", "checksums"])
        for name, checksum in card["checksums"].items():
            if not (file := folder / name).is_file():
                raise UserError(f"{file}: missing")
            refuse_lfs_pointer(file)
            _compare(file, checksum, _crc32(file))
    except UserError as error:
        raise DamagedError(f"{error}. Copy the export again, or make it again") from None
    return card


def _compare(file: Path, expected: object, actual: str) -> None:
    if actual != expected:
        raise UserError(f"{file}: damaged or edited, since it does not match its checksum")


def _crc32(path: Path) -> str:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            total = zlib.crc32(block, total)
    return f"{total:08x}"
