"""Source that is read once and then imported from memory, so that a later edit cannot get in.

It imports nothing of ours, because a sweep's processes load it before they have the rest.
"""

import ast
import pickle
import sys
import zipfile
from collections.abc import Collection, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import NamedTuple

OWN_PACKAGES = ("rolemask_common", "srl_decoder", "domain_mask")
LIBRARIES = ("torch", "lightning", "transformers", "tokenizers", "numpy")

_NO_PLUG_INS = {*OWN_PACKAGES, *LIBRARIES, *sys.stdlib_module_names}


class Source(NamedTuple):
    path: Path
    text: bytes


Sources = dict[str, Source]
"""By the module's name."""

pinned: dict[str, Sources] = {}
"""For each plug-in's module and each of our packages, all the source that belongs to it."""


def is_outside(module: str) -> bool:
    return module.partition(".")[0] not in _NO_PLUG_INS


def is_installed(path: Path) -> bool:
    in_python = path.is_relative_to(Path(sys.base_prefix, "lib"))
    return in_python or bool({"site-packages", "dist-packages"} & set(path.parts))


def of_package(package: str) -> Sources:
    """One of ours, whole."""
    if package not in pinned and (opening := _locate(package)):
        root, found = opening.parents[1], {}
        for path in sorted(opening.parent.rglob("*.py")):
            name = ".".join(path.relative_to(root).with_suffix("").parts)
            if path.is_file():
                found[name.removesuffix(".__init__")] = Source(path, path.read_bytes())
        pinned[package] = found
    return pinned.get(package, {})


def of_plug_in(module: str) -> Sources:
    """The module, and all that it imports of its own package or of what is not installed."""
    if module in pinned:
        return pinned[module]
    found: Sources = {}
    waiting, seen = [module], {""}
    while waiting:
        if (name := waiting.pop()) in seen or not is_outside(name):
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        path, is_kin = _locate(name), name.partition(".")[0] == module.partition(".")[0]
        if path and (is_kin or not is_installed(path)):
            found[name] = _pinned(name) or Source(path, _opened(path).read_bytes())
            waiting += imports(name, found[name])
    if found:
        pinned[module] = found
        _install()
    return found


def edited() -> set[str]:
    """The plug-ins' modules whose source on disk is no longer the one that was read."""
    return {
        name
        for module, sources in pinned.items()
        if is_outside(module)
        for name, source in sources.items()
        if _locate(name) != source.path or not _is_on_disk(source)
    }


def forget(modules: Collection[str]) -> set[str]:
    """Have these modules, and all that belong with them, read and imported anew. Gives them all."""
    stale = [module for module, sources in pinned.items() if sources.keys() & modules]
    names = {name for module in stale for name in pinned.pop(module)}
    for name in names - {"__main__"}:
        sys.modules.pop(name, None)
    return names


def run_with(sources: dict[str, Sources], pickled_call: bytes, *arguments: object) -> None:
    """In a new process, make a call under the source that its parent read."""
    pinned.update(sources)
    _install()
    own = {name: s for package in OWN_PACKAGES for name, s in pinned.get(package, {}).items()}
    if not all(map(_is_on_disk, own.values())):
        for name in own.keys() - {__name__}:
            sys.modules.pop(name, None)
    pickle.loads(pickled_call)(*arguments)


def _is_on_disk(source: Source) -> bool:
    file = _opened(source.path)
    return file.is_file() and file.read_bytes() == source.text


def _opened(path: Path) -> Path | zipfile.Path:
    """Python also imports from a path that leads through a zip archive."""
    archive = next((parent for parent in path.parents if parent.is_file()), None)
    return zipfile.Path(archive, path.relative_to(archive).as_posix()) if archive else path


def _pinned(name: str) -> Source | None:
    return next((sources[name] for sources in pinned.values() if name in sources), None)


def _locate(name: str) -> Path | None:
    """A module's file. Nothing is imported, not even the packages around it."""
    top, *inner = name.split(".")
    finders = (finder for finder in sys.meta_path if finder is not _Finder)
    spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
    if spec and inner:
        places = [Path(root, *inner) for root in spec.submodule_search_locations or []]
        files = [f for place in places for f in (place / "__init__.py", place.with_suffix(".py"))]
    else:
        origin = spec.origin if spec else getattr(sys.modules.get(name), "__file__", None)
        files = [Path(origin)] if origin else []
    return next((f.absolute() for f in files if f.suffix == ".py" and _opened(f).is_file()), None)


def imports(name: str, source: Source) -> Iterator[str]:
    """Anywhere in the module. `from a import b` gives a.b, which may be no module."""
    package = name.split(".")[: None if source.path.name == "__init__.py" else -1]
    for node in ast.walk(ast.parse(source.text, source.path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            parts = [*start, *filter(None, [node.module])]
            yield from (".".join([*parts, alias.name]) for alias in node.names)


def _install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if not (source := _pinned(name)):
            return None
        return spec_from_file_location(name, source.path, loader=_Loader(name, str(source.path)))


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        """Never from Python's own cache, which misses an edit within a second of the last."""
        source = _pinned(fullname)
        return self.source_to_code(source.text, self.path) if source else super().get_code(fullname)
