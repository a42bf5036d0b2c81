"""Configuration files: YAML, in which a file may start from others."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from rolemask_common.basics.errors import UserError
from rolemask_common.config.plain_yaml import PlainLoader
from rolemask_common.storage.files import location, read_lines, read_text

SECTIONS = ("trainer", "model", "data")
MAX_EXTENDED = 100


def split_configs(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The --config files, and the other arguments."""
    files, flags = [], []
    rest: Iterator[str] = iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if name in ("--config", "-c"):
            files.append(value if equals else next(rest, ""))
        else:
            flags.append(argument)
    return files, flags


def read_yaml(path: str | Path) -> dict[str, Any]:
    try:
        config = yaml.load(read_text(path), PlainLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        if "<stream end>" in str(problem):
            # A bracket or a quote was left open, and that is the line to name.
            mark = getattr(error, "context_mark", None) or mark
        where = location(path, mark.line + 1) if mark else path
        raise UserError(f"{where}: broken YAML: {problem}") from None
    if not isinstance(config, dict):
        raise UserError(f"{path}: expected YAML with keys such as model and data")
    for section, _, name in (key.partition(".") for key in config):
        if name and isinstance(config.get(section), dict) and name in config[section]:
            raise UserError(locate(f"'{section}.{name}' is given twice", [path]))
    return config


def is_read_alike(path: str | Path, config: object) -> bool:
    """Whether PyYAML's own rules give this configuration from the file."""
    return yaml.safe_load(read_text(path)) == config


def shipped() -> Path:
    """The experiments folder: inside an installed package, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    inside = package / "experiments"
    return inside if inside.is_dir() else package.parents[3] / "experiments"


def read_config(path: str | Path) -> tuple[dict[str, Any], list[Path]]:
    """A file with all that it extends, and the files that were read, the strongest last."""
    files: list[Path] = []
    return _resolve(read_yaml(path), [Path(path)], files), files


def _resolve(own: dict[str, Any], chain: list[Path], files: list[Path]) -> dict[str, Any]:
    """`chain` has the files that led to this one, which is its last."""
    config: dict[str, Any] = {}
    for parent in _parents(own, chain, files):
        config = _merge(config, parent)
    sweep = own.get("sweep")
    conditions = sweep.get("conditions") if isinstance(sweep, dict) else None
    if isinstance(conditions, dict):
        for name, condition in conditions.items():
            if isinstance(condition, dict):
                conditions[name] = _resolve_condition(dict(condition), chain, files)
    files.append(chain[-1])
    return _merge(config, own)


def _resolve_condition(
    own: dict[str, object], chain: list[Path], files: list[Path]
) -> dict[str, object]:
    """A condition takes the options of the files that it extends, by their dotted names."""
    options: dict[str, object] = {}
    for parent in _parents(own, chain, files):
        options |= by_dotted_name({key: value for key, value in parent.items() if key != "sweep"})
    return options | by_dotted_name(own)


def by_dotted_name(config: dict[str, object]) -> dict[str, object]:
    options: dict[str, object] = {}
    for key, value in config.items():
        if key in SECTIONS and isinstance(value, dict):
            options |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            options[key] = value
    return options


def _parents(
    own: dict[str, object], chain: list[Path], files: list[Path]
) -> list[dict[str, object]]:
    """Take `extends` out of a mapping, and resolve the files that it names."""
    path, named = chain[-1], own.pop("extends", [])
    parents = []
    for name in named if isinstance(named, list) else [named]:
        if not isinstance(name, str):
            raise UserError(locate("'extends' takes a file's name, or a list of them", [path]))
        # The second lets a copy of a shipped experiment work wherever it is put.
        candidates = (path.resolve().parent / name, shipped() / name.removeprefix("../"))
        found = next((file.resolve() for file in candidates if file.is_file()), None)
        if found is None:
            cause = f"'extends' names {name}, which is neither beside this file nor shipped"
            raise UserError(locate(cause, [path]))
        if found in (file.resolve() for file in chain):
            raise UserError(locate(f"'extends' leads back to {found}", [path]))
        if len(files) + len(chain) > MAX_EXTENDED:
            raise UserError(f"{chain[0]}: it extends more than {MAX_EXTENDED} files")
        parents.append(_resolve(read_yaml(found), [*chain, found], files))
    return parents


def _merge(base: dict[str, Any], over: dict[str, Any], inside: str = "") -> dict[str, Any]:
    """Sections merge by name. An option's value, or a condition, is replaced whole."""
    merged = base | over
    for key in {"": (*SECTIONS, "sweep"), "sweep": ("conditions",)}.get(inside, ()):
        if isinstance(base.get(key), dict) and isinstance(over.get(key), dict):
            merged[key] = _merge(base[key], over[key], key)
    return merged


def locate(message: str, files: Sequence[str | Path]) -> str:
    """Put the file and line in front of a message that quotes a key, where a file has that key."""
    message = " ".join(message.split())
    for key in reversed(re.findall(r"['\"](?:\w+\.)*([\w-]+)['\"]", message)):
        for file in reversed(files):
            for number, line in read_lines(file):
                if re.search(rf"(^|[\s.{{]){re.escape(key)}:", line):
                    return f"{location(file, number)}: {message}"
    return message
