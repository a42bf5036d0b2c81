"""What a run records of the code that made it, and whether that code is still the same."""

import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import decode_source
from pathlib import Path

from rolemask_common.provenance import hashes, reads, sources
from rolemask_common.provenance.sources import Sources

Code = dict[str, str]
"""Hashes of rolemask, of a plug-in's class or of a file that it read; and libraries' versions."""

ROLEMASK = "rolemask"
VERSION = "the version of "
_CLASS, _FILE = "the code of ", "the file "

_CHANGES_NO_RESULT = re.compile(
    r"rolemask_common\.(basics\.(errors|progress)|provenance\.(?!plugins$).+|reporting\.(?!scores$).+"
    r"|storage\.(formats|migration.*|ownership|model_files|run_folder|downloads|scratch)"
    r"|modeling\.(hub|cluster)|training\.(refusals|tracking|program))"
)
"""Modules that a run uses only to speak, to fetch, to refuse, or to keep its books."""

_command = list(sys.argv)


@dataclass(frozen=True)
class Start:
    """What a command started with. A sweep hands it on to its runs."""

    command: str
    versions: dict[str, str]
    code: Code
    """Without the plug-ins."""

    @classmethod
    def of(cls, program: str) -> "Start":
        found = versions()
        roots = ("rolemask_common.training.runs", f"{program.replace('-', '_')}.training.pipeline")
        # After a + stands the build, which differs between machines as their processors do.
        libraries = {VERSION + name: found[name].partition("+")[0] for name in sources.LIBRARIES}
        return cls(shlex.join(_command), found, {ROLEMASK: hash_of_own(*roots), **libraries})

    def changes_since(self, stored: Code) -> list[str]:
        """How rolemask and the libraries differ from those that made a run."""
        if stored.get(ROLEMASK) != self.code[ROLEMASK]:
            return ["another version of rolemask"]
        return [
            f"{key.removeprefix(VERSION)} {stored.get(key)} (this is {now})"
            for key, now in self.code.items()
            if stored.get(key) != now
        ]


def begin(command: Sequence[str]) -> None:
    """A command runs the source that is on disk now."""
    _command[:] = command
    for package in sources.OWN_PACKAGES:
        sources.of_package(package)
    reload_edited()


def reload_edited() -> None:
    """A process that lives long, such as a notebook's, may have imported an earlier version."""
    reads.forget(sources.forget(sources.edited() | reads.outdated()))


def versions() -> dict[str, str]:
    """Python's and the libraries', and rolemask's commit if it runs from a clone."""
    found = {name: version(name) for name in (ROLEMASK, *sources.LIBRARIES)}
    commit = {"commit": name} if (name := _commit()) else {}
    return {"python": platform.python_version(), **found, **commit}


@cache
def _commit() -> str | None:
    """It ends in `+changed` if the packages' source is not as it was committed."""
    source = Path(__file__).resolve().parents[1] / "__init__.py"

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(source.parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        # An installed copy may lie inside a clone of some other project, which does not track it.
        git("ls-files", "--error-unmatch", source.name)
        changed = git("status", "--porcelain", "--", ":/packages")
        return git("rev-parse", "--short=7", "HEAD") + ("+changed" if changed else "")
    except (OSError, subprocess.CalledProcessError):
        return None


@cache
def hash_of_own(*roots: str) -> str:
    """That of these modules of ours and all that they import, as far as it can change a result."""
    ours = {
        n: s for package in sources.OWN_PACKAGES for n, s in sources.of_package(package).items()
    }
    reached: Sources = {}
    waiting = list(roots)
    while waiting:
        name = waiting.pop()
        name = name if name in ours else name.rpartition(".")[0]
        if name in ours and name not in reached and not _CHANGES_NO_RESULT.fullmatch(name):
            reached[name] = ours[name]
            waiting += sources.imports(name, ours[name])
    return hashes.hash_without_messages(dict(sorted(reached.items())))


def watch(module: str) -> None:
    """Before a plug-in's module is imported."""
    if sources.is_outside(module) and sources.of_plug_in(module):
        reads.watch()


def of_classes(class_paths: Collection[str]) -> Code:
    found = {}
    for path in class_paths:
        module, _, name = path.rpartition(".")
        if own := _sources_of([path]):
            found[_CLASS + path] = hashes.hash_for(name, own)
        elif sources.is_outside(module) and hasattr(sys.modules.get(module), name):
            found[_CLASS + path] = hashes.hash_in_memory(getattr(sys.modules[module], name))
    return found


def of_plug_ins(class_paths: Collection[str]) -> Code:
    """The classes, and the files that their modules have read so far."""
    own = _sources_of(class_paths)
    files = {_FILE + _name_of(path, own): found for path, found in reads.read_by(own).items()}
    return of_classes(class_paths) | dict(sorted(files.items()))


def plug_in_changes(
    stored: Code, class_paths: Collection[str], needs_files: bool = True
) -> list[str]:
    """What has been edited since. Without `needs_files`, a file may be gone."""
    today = as_of_today(stored, class_paths)
    gone = [key for key in stored if key.startswith(_FILE) and key not in today and needs_files]
    edited = [key for key, now in today.items() if stored.get(key, now) != now]
    return [*(f"{key} has changed" for key in edited), *(f"{key} is gone" for key in gone)]


def differences(a: Code, b: Code) -> list[str]:
    """What two runs did not share. One seed may have read a file that another had no need of."""
    keys = (key for key in a | b if (key in a and key in b) or not key.startswith(_FILE))
    return [key for key in keys if a.get(key) != b.get(key)]


def as_of_today(stored: Code, class_paths: Collection[str]) -> Code:
    """The classes, and those of the files in `stored` that are still there."""
    roots = _roots(_sources_of(class_paths))
    return of_classes(class_paths) | {
        key: now
        for key in stored
        for root in reversed(roots)
        if key.startswith(_FILE) and (now := reads.hash_now(root / key.removeprefix(_FILE)))
    }


def source_text(class_paths: Collection[str]) -> str:
    """The plug-ins' modules one after the other, each under its name."""
    own = sorted(_sources_of(class_paths).items())
    return "\n".join(f"# ==== {name} ====\n{decode_source(s.text)}" for name, s in own)


def _sources_of(class_paths: Collection[str]) -> Sources:
    modules = (path.rpartition(".")[0] for path in class_paths)
    found = (sources.of_plug_in(m) for m in modules if m and sources.is_outside(m))
    return {name: source for own in found for name, source in own.items()}


def _roots(own: Sources) -> list[Path]:
    """The folders that these modules are imported from."""
    depths = {s.path: name.count(".") + (s.path.name == "__init__.py") for name, s in own.items()}
    return sorted({path.parents[depth] for path, depth in depths.items()})


def _name_of(file: Path, own: Sources) -> str:
    """A file beside the code is named from there, so that both can be moved or copied."""
    inside = (file.relative_to(root) for root in _roots(own) if file.is_relative_to(root))
    return str(next(inside, file))
