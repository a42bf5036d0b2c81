"""What a command may replace or delete: only its own files, and never the data that it reads."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from rolemask_common.basics.errors import UserError, note
from rolemask_common.storage.files import StrPath, file_digest
from rolemask_common.storage.formats import NewerFormatError, read_stamped, write_stamped
from rolemask_common.storage.scratch import scratch_beside

_CHECKSUMS, _OWNER = ".rolemask-written.json", "rolemask"
_SET_ASIDE = "earlier-report"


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


@contextmanager
def publishing(folder: Path, worksheets: Collection[str] = ()) -> Iterator[Path]:
    """Give an empty folder for a report's files, which then take the place of the last report's.

    A file that someone has changed is theirs. It stays, and ours goes beside it. Where no checksums
    can tell, the earlier files are set aside, except the `worksheets` that people write into.
    """
    with scratch_beside(folder / "_") as scratch:
        scratch.mkdir()
        yield scratch
        has_checksums, ours = is_stamped(folder / _CHECKSUMS, _OWNER), unchanged(folder)
        moves = {}
        for file in files_in(scratch):
            name = file.relative_to(scratch).as_posix()
            if not has_checksums and name not in worksheets and os.path.lexists(folder / name):
                _set_aside(folder, name)
            place = _free_place(folder, name, ours)
            if place != name:
                note(f"{folder / name} may hold your changes, and stays. The new one is {place}")
            moves[place] = file
        written = {place: file_digest(file) for place, file in moves.items()}
        # Both sets count until the moves are done, or a kill would leave files that seem changed.
        _record(folder, [*ours.items(), *written.items()])
        for place, file in moves.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, folder / place)
        delete((folder / name for name in ours if name not in moves), folder)
        _record(folder, list(written.items()))


def unchanged(folder: Path) -> dict[str, str]:
    """The names and checksums of the files that are as `publishing` left them."""
    if not is_stamped(folder / _CHECKSUMS, _OWNER):
        return {}
    return {
        name: checksum
        for name, checksum in read_stamped(folder / _CHECKSUMS, _OWNER, ["files"])["files"]
        if not Path(name).is_absolute() and ".." not in Path(name).parts
        if (folder / name).is_file() and not (folder / name).is_symlink()
        if file_digest(folder / name) == checksum
    }


def withdraw(folder: Path) -> None:
    """Delete a report that no longer holds, but for the files that someone has changed."""
    delete([folder / name for name in unchanged(folder)], folder)


def _record(folder: Path, checksums: list[tuple[str, str]]) -> None:
    write_stamped(folder / _CHECKSUMS, _OWNER, {"files": checksums})


def _free_place(folder: Path, name: str, ours: Collection[str] = ()) -> str:
    """The first of a.csv, a.new.csv, a.new-2.csv and so on that holds nothing of the user's."""
    stem, suffix = os.path.splitext(name)
    marks = chain(["", ".new"], (f".new-{number}" for number in count(2)))
    places = (stem + mark + suffix for mark in marks)
    return next(place for place in places if place in ours or not os.path.lexists(folder / place))


def _set_aside(folder: Path, name: str) -> None:
    target = folder / _free_place(folder, f"{_SET_ASIDE}/{name}")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(folder / name, target)
    note(f"Nothing shows whether you changed {folder / name}, so it is kept as {target}")
