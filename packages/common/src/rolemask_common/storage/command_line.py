"""A command's --config files and flags, in the form that jsonargparse reads rightly."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Self

import yaml
from jsonargparse import ArgumentParser, Namespace

from rolemask_common.storage.config_files import is_read_alike, read_config, split_configs


@dataclass
class CommandLine:
    arguments: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """All that were read, the strongest last."""
    run_folder: Path | None = None
    """The run whose own config.yaml has the last word on `output`."""
    padded: dict[str, int] = field(default_factory=dict)
    """Flags such as `--seed_everything 010`, which jsonargparse takes for octal."""

    @classmethod
    def read(cls, arguments: list[str]) -> Self:
        line = cls()
        named, flags = split_configs(arguments)
        for file in named:
            line._add_file(file)
        # Flags go last, because one that stands before --config would lose to the file.
        for flag, following in pairwise([*flags, ""]):
            name, equals, value = flag.partition("=")
            line._add_flag(name, value if equals else following)
            line.arguments.append(flag)
        return line

    def parse(self, parser: ArgumentParser) -> Namespace:
        config = parser.parse_args(self.arguments)
        for name, number in self.padded.items():
            if type(config.get(name)) is int:
                config[name] = number
        return config

    def _add_file(self, file: str) -> None:
        config, read = read_config(file)
        self.files += read
        if "output" in config:
            folder = Path(file).parent
            is_own = Path(file).name == "config.yaml" and (folder / "run.json").is_file()
            self.run_folder = folder if is_own else None
        model = config.get("model")
        for name, value in model.items() if isinstance(model, dict) else ():
            if isinstance(value, dict) and "class_path" in value:
                self._forget(f"--model.{name}")
        # The file itself is better where it will do, since paths in it then start from its folder.
        plain = len(read) == 1 and is_read_alike(file, config)
        self.arguments.append(
            f"--config={file if plain else yaml.safe_dump(config, sort_keys=False)}"
        )

    def _add_flag(self, name: str, value: str) -> None:
        if name == "--output":
            self.run_folder = None
        if name.startswith("--model.") and value.lstrip().startswith("{") and "class_path" in value:
            self._forget(name)
        self.padded.pop(name[2:], None)
        if name.startswith("--") and re.fullmatch(r"0\d+", value):
            self.padded[name[2:]] = int(value)

    def _forget(self, option: str) -> None:
        """jsonargparse fails where init_args replace others, so a plain name goes between."""
        self.arguments.append(f"{option}=replaced")
