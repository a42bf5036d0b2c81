"""A command's --config files and flags, in the form that jsonargparse reads rightly."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Self

import yaml
from jsonargparse import ArgumentParser, Namespace

from rolemask_common.basics.errors import UserError
from rolemask_common.config.files import is_read_alike, read_config, split_configs
from rolemask_common.config.plain_yaml import PlainLoader

_DOTTED = re.compile(r"--(model\.\w+)\.(?:init_args\.(\w+)|class_path)")


@dataclass
class CommandLine:
    arguments: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """All that were read, the strongest last."""
    run_folder: Path | None = None
    """The run whose own config.yaml has the last word on `output`."""
    pinned: dict[str, str] = field(default_factory=dict)
    """A commit that a file gives as `model.revision`, with the backbone that it is a commit of."""
    padded: dict[str, int] = field(default_factory=dict)
    """Flags such as `--seed_everything 010`, which jsonargparse takes for octal."""
    inner: list[tuple[str, str, str]] = field(default_factory=list)
    """`--model.method.init_args.token last` as the option, the argument and its value."""

    @classmethod
    def read(cls, arguments: list[str]) -> Self:
        line = cls()
        named, flags = split_configs(arguments)
        for file in named:
            line._add_file(file)
        # Flags go last, because one that stands before --config would lose to the file.
        rest = iter(pairwise([*flags, ""]))
        for flag, following in rest:
            name, equals, value = flag.partition("=")
            if dotted := _DOTTED.fullmatch(name):
                line.inner.append((dotted[1], dotted[2] or "", value if equals else following))
                if not equals:
                    next(rest, None)
            else:
                line._add_flag(name, value if equals else following)
                line.arguments.append(flag)
        return line

    def parse(self, parser: ArgumentParser) -> Namespace:
        config = parser.parse_args(self.arguments)
        for name, number in self.padded.items():
            if type(config.get(name)) is int:
                config[name] = number
        if self.pinned.get(config.model.revision, config.model.backbone) != config.model.backbone:
            config.model.revision = None
        for option, argument, value in self.inner:
            if not (spec := config.get(option)) or not isinstance(spec, str | dict | list):
                raise UserError(f"--{option} names no class here, so it has no init_args")
            config[option] = _changed(spec, argument, value)
        return config

    def _add_file(self, file: str) -> None:
        config, read = read_config(file)
        self.files += read
        if "output" in config:
            folder = Path(file).parent
            is_own = Path(file).name == "config.yaml" and (folder / "run.json").is_file()
            self.run_folder = folder if is_own else None
        model = config.get("model")
        if isinstance(model, dict) and is_pinned(model.get("revision")) and "backbone" in model:
            self.pinned[model["revision"]] = model["backbone"]
        for name, value in model.items() if isinstance(model, dict) else ():
            if isinstance(value, dict) and "class_path" in value:
                self._forget(f"--model.{name}")
        # The file itself is better where it will do, since paths in it then start from its folder.
        plain = len(read) == 1 and is_read_alike(file, config)
        self.arguments.append(
            f"--config={file if plain else yaml.safe_dump(config, sort_keys=False)}"
        )

    def _add_flag(self, name: str, value: str) -> None:
        if name == "--model.revision":
            self.pinned.pop(value, None)
        if name == "--output":
            self.run_folder = None
        if name.startswith("--model.") and value.lstrip().startswith("{") and "class_path" in value:
            self._forget(name)
        self.inner = [entry for entry in self.inner if f"--{entry[0]}" != name]
        self.padded.pop(name[2:], None)
        if name.startswith("--") and re.fullmatch(r"0\d+", value):
            self.padded[name[2:]] = int(value)

    def _forget(self, option: str) -> None:
        """jsonargparse fails where init_args replace others, so a plain name goes between."""
        self.arguments.append(f"{option}=replaced")


def is_pinned(revision: object) -> bool:
    """Whether it is a commit or a folder's hash, and so of one model alone."""
    return isinstance(revision, str) and bool(re.fullmatch("[0-9a-f]{32,40}", revision))


def _changed(spec: object, argument: str, value: str) -> object:
    """With another value for an argument, or with no `argument`, for the class itself."""
    if isinstance(spec, list):
        # As in LightningCLI, it is the last one that is meant.
        return [*spec[:-1], _changed(spec[-1], argument, value)]
    if not argument:
        return value
    whole: dict = spec if isinstance(spec, dict) else {"class_path": spec}
    try:
        given = {argument: yaml.load(value, PlainLoader)}
    except yaml.YAMLError:
        given = {argument: value}
    return whole | {"init_args": (whole.get("init_args") or {}) | given}
