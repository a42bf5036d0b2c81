"""Building a method, option, strategy or regime from its YAML line."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TypeVar

from jsonargparse import ArgumentError, ArgumentParser

from rolemask_common.basics.errors import UserError, excerpt, require_not_negative
from rolemask_common.basics.specs import Spec
from rolemask_common.provenance import code, reads, sources
from rolemask_common.storage.migration import short_name

T = TypeVar("T")

_PLAIN = (str, int, float, bool, type(None))


def build(spec: Spec, base: type[T], names: Mapping[str, type[T]]) -> T:
    chosen, arguments = _chosen(spec, base, names)
    return chosen(**arguments)


def resolve(spec: Spec, base: type[T], names: Mapping[str, type[T]]) -> Spec:
    """With its defaults spelt out, and our own class by its short name, so that both may change."""
    name, given = _parts(spec)
    chosen, values = _chosen(spec, base, names)
    name = next((short for short, own in names.items() if own is chosen), name)
    arguments = {n: v for n, v in values.items() if _is_plain(v)} | given
    return {"class_path": name, "init_args": arguments} if arguments else name


def outside(specs: Iterable[Spec]) -> list[str]:
    """The class paths among these that are neither ours nor a library's."""
    names = (_parts(spec)[0] for spec in specs)
    return [name for name in names if "." in name and sources.is_outside(name)]


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if type(value) is list else type(value) in _PLAIN


def _chosen(
    spec: Spec, base: type[T], names: Mapping[str, type[T]]
) -> tuple[type[T], dict[str, object]]:
    kind = base.__name__.lower()
    name, arguments = _parts(spec)
    chosen = names.get(name) or _import(name, kind, list(names))
    # Checked before anything is called, because a spec may come from a model folder.
    if not (inspect.isclass(chosen) and issubclass(chosen, base)):
        raise UserError(f"{kind} {name} is not a subclass of {base.__module__}.{base.__name__}")
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(chosen, fail_untyped=False)
    try:
        values = parser.parse_object(arguments).as_dict()
    except ArgumentError as error:
        raise UserError(f"{kind} {name}: {error}") from error
    # No number that a class of ours takes can be negative or infinite.
    if chosen in names.values():
        numbers = {key: value for key, value in values.items() if isinstance(value, float)}
        require_not_negative(name, **numbers)
    else:
        # A compiled library can read a file without Python's knowing.
        for value in values.values():
            if isinstance(value, str):
                reads.note_read(name.rpartition(".")[0], value)
    return chosen, values


def refuse_code_in(folder: Path, spec: Spec) -> None:
    """A model folder may name an installed class, but never one that it brought along."""
    parts = _parts(spec)[0].split(".")[:-1]
    if not parts:
        return
    if parts[0] in sys.modules:
        # A notebook's or a script's has none.
        found = sys.modules[parts[0]].__spec__
    else:
        found = importlib.util.find_spec(parts[0]) if parts[0].isidentifier() else None
    roots = [found.origin] if found and found.origin else []
    for root in (found and found.submodule_search_locations) or []:
        roots += [str(Path(root, *parts[1:end])) for end in range(1, len(parts) + 1)]
    if "__main__" in parts[1:] or any(
        Path(r).resolve().is_relative_to(folder.resolve()) for r in roots
    ):
        raise UserError(f"{folder}: it names {'.'.join(parts)}, and a model folder may run no code")


class _Guard:
    """A finder that finds nothing, and objects to a module in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.refusal: UserError | None = None

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        found = PathFinder.find_spec(name, path)
        if not (found and found.origin) or name.partition(".")[0] in sources.OWN_PACKAGES:
            return
        file = Path(found.origin).resolve()
        # A project's folder may hold both a run and the environment that runs it.
        if file.is_relative_to(self.folder) and not file.is_relative_to(Path(sys.prefix).resolve()):
            self.refusal = UserError(f"{self.folder}: it names {name}, and a run may bring no code")
            raise self.refusal


@contextmanager
def no_code_from(folder: Path) -> Iterator[None]:
    """A configuration can name a module in many ways, so the import itself is refused."""
    guard = _Guard(folder.resolve())
    sys.meta_path.insert(0, guard)
    try:
        yield
    finally:
        sys.meta_path.remove(guard)
        # The parser may have taken the refusal for a value of the wrong type.
        if guard.refusal:
            raise guard.refusal from None


def _parts(spec: Spec) -> tuple[str, dict[str, object]]:
    if isinstance(spec, str):
        return short_name(spec), {}
    name, arguments = spec.get("class_path"), spec.get("init_args") or {}
    extra = set(spec) - {"class_path", "init_args"}
    if extra or not isinstance(name, str) or not isinstance(arguments, dict):
        raise UserError(f"{excerpt(spec)}: expected a name, or class_path with init_args")
    return short_name(name), arguments


def _import(path: str, kind: str, names: list[str]) -> object:
    module, _, name = path.rpartition(".")
    if not module or module.startswith("."):
        if not names:
            raise UserError(f"{kind} {path!r} is not a class path, such as my_module.MyClass")
        raise UserError(f"{kind} {path!r} is neither a class path nor one of {', '.join(names)}")
    try:
        code.watch(module)
        return getattr(importlib.import_module(module), name)
    except SyntaxError as error:
        raise UserError(f"{error.filename}, line {error.lineno}: {error.msg}") from error
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"{kind} {path}: {error}. Install its module, or put its folder on PYTHONPATH"
        ) from error
