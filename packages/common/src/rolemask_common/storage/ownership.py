"""What a command may replace or delete: only its own files, and never the data that it reads."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rolemask_common.errors import UserError
from rolemask_common.storage.files import StrPath, scratch_beside
from rolemask_common.storage.formats import NewerFormatError, read_stamped


def is_stamped(file: Path, program: str) -> bool:
    """Whether some release of the program wrote this JSON file. A newer one's is refused."""
    if not file.is_file():
        return False
    try:
        return bool(read_stamped(file, program))
    except NewerFormatError:
        raise
    except UserError:
        return False


def claim(folder: Path, names: Iterable[str], is_ours: bool, reads: Iterable[StrPath] = ()) -> None:
    """Refuse to write files or folders of these `names`, unless that loses nothing of the user's.

    `is_ours` says whether the folder's stamp shows that what has those names is the program's.
    """
    if os.path.lexists(folder) and not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    inputs = {Path(file).resolve(): file for file in reads if os.path.exists(file)}
    for path in (folder / name for name in names):
        for place, file in inputs.items():
            if place.is_relative_to(path.resolve()):
                raise UserError(f"{file} is read, and would be replaced. Choose another folder")
        if not is_ours and os.path.lexists(path):
            raise _in_the_way(path)


def _in_the_way(path: Path) -> UserError:
    return UserError(
        f"{path} is in the way, and nothing shows that this command wrote it. "
        "Move it, or choose another folder"
    )


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def delete(files: Iterable[Path], within: Path) -> None:
    """Delete these files, and the folders under `within` that this leaves empty."""
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            for parent in file.relative_to(within).parents[:-1]:
                (within / parent).rmdir()


@contextmanager
def replacing(folder: Path, own: Sequence[Path] = ()) -> Iterator[Path]:
    """Give an empty folder to fill. If the block ends well, its files take the place of `own`.

    Any other file in `folder` stays. The folder itself does too, since it may be a link, or the
    one that the user stands in.
    """
    exists = folder.is_dir()
    with scratch_beside(folder / "_" if exists else folder) as scratch:
        scratch.mkdir()
        yield scratch
        if not exists:
            scratch.rename(folder)
            return
        moves = {folder / file.relative_to(scratch): file for file in files_in(scratch)}
        if taken := [path for path in moves if os.path.lexists(path) and path not in own]:
            raise _in_the_way(taken[0])
        for target, file in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, target)
        delete((file for file in own if file not in moves), folder)
