"""An experiment: a configuration for fit, with a `sweep` section that varies it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from rolemask_common.basics.errors import UserError, note
from rolemask_common.config.files import by_dotted_name, locate, read_config, shipped, split_configs
from rolemask_common.config.seeds import parse_seeds
from rolemask_common.modeling import hardware
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.program import Program
from rolemask_common.training.settings import MAX_FOLDS

_KEYS: dict[str, type | tuple[type, ...]] = {
    "program": str,
    "title": str,
    "seeds": (str, int, list),
    "seeds_of": dict,
    "baseline": str,
    "backbones": list,
    "conditions": dict,
    "published": str,
    "gpu_memory_gb": (int, float),
    "grid": dict,
    "grid_seeds": (str, int, list),
    "sizes": list,
    "folds": int,
}


def find(name: str, scale: str | None) -> Path:
    """A file; or a folder or shipped name, with the scale that was given or that suits."""
    folder = Path(name) if (Path(name) / "cpu.yaml").is_file() else shipped() / name
    if Path(name).is_file():
        return Path(name)
    for path in (folder, folder.with_name(f"{folder.name}.yaml")):
        if path.is_file():
            return path
    if not (folder / "cpu.yaml").is_file():
        names = sorted(path.parent.name for path in shipped().glob("*/cpu.yaml"))
        raise UserError(f"{name}: no such file, and none of the experiments {', '.join(names)}")
    if scale is None:
        device = hardware.pick_device()
        needed = 1e9 * read_config(folder / "paper.yaml")[0]["sweep"].get("gpu_memory_gb", 0)
        scale = "paper" if device.type == "cuda" and hardware.memory(device) >= needed else "cpu"
    note(f"Scale: {scale}")
    return folder / f"{scale}.yaml"


@dataclass(frozen=True)
class Condition:
    group: str
    name: str
    configuration: Configuration
    options: Mapping[str, object]
    """What the experiment sets for it, by dotted name."""
    listed_as: str
    """Its name in the experiment. A point of a grid has that of the condition that it varies."""

    @property
    def label(self) -> str:
        return f"{self.group}/{self.name}"


class Experiment:
    def __init__(self, program: Program, path: Path) -> None:
        self.program, self.path = program, path
        config, self._files = read_config(path)
        self.sweep = config.get("sweep", {})
        if not isinstance(self.sweep, dict) or not self.sweep.get("conditions"):
            raise UserError(f"{path}: an experiment needs a sweep section with conditions")
        for key, value in self.sweep.items():
            if key not in _KEYS:
                raise self.error(f"sweep has no key '{key}'; it has {', '.join(_KEYS)}")
            if not isinstance(value, _KEYS[key]):
                raise self.error(f"'sweep.{key}' has the wrong type")
        if self.sweep.get("program", program.name) != program.name:
            raise self.error(f"its 'program' is {self.sweep['program']}, not {program.name}")
        self.overlays = {str(name): found or {} for name, found in self.sweep["conditions"].items()}
        for name, overlay in self.overlays.items():
            if not re.fullmatch(r"\w[\w+=.-]*", name) or not isinstance(overlay, dict):
                raise self.error(f"condition '{name}' needs a plain name, and options under it")
        self.seeds_of = {
            str(name): parse_seeds(str(seeds))
            for name, seeds in self.sweep.get("seeds_of", {}).items()
        }
        if unknown := [name for name in self.seeds_of if name not in self.overlays]:
            raise self.error(f"'seeds_of' names {unknown[0]}, which is not one of the conditions")
        # These keys of a condition are the sweep's, and no options of a run.
        self.grids = {
            n: overlay.pop("grid") for n, overlay in self.overlays.items() if "grid" in overlay
        }
        self._tuned = {name: overlay.pop("tuned", {}) for name, overlay in self.overlays.items()}
        if not all(isinstance(point, dict) for point in self._tuned.values()):
            raise self.error("'tuned' gives each option one value, such as {model.lr: 1.0e-4}")
        self.against = {
            name: self._other_conditions(name, overlay.pop("against"))
            for name, overlay in self.overlays.items()
            if "against" in overlay
        }
        self.title: str = self.sweep.get("title", path.stem)
        self.baseline: str = self.sweep.get("baseline", next(iter(self.overlays)))
        if self.baseline not in self.overlays:
            raise self.error(f"the 'baseline' {self.baseline} is not one of the conditions")
        self.name = f"{path.resolve().parent.name}/{path.stem}"
        self._data_variants = self._sizes_and_folds()

    def _other_conditions(self, condition: str, named: object) -> list[str]:
        names = [str(name) for name in (named if isinstance(named, list) else [named])]
        if unknown := [name for name in names if name == condition or name not in self.overlays]:
            raise self.error(f"{condition} is 'against' {unknown[0]}, which is no other condition")
        return list(dict.fromkeys(names))

    def _sizes_and_folds(self) -> dict[str, dict[str, object]]:
        """The data options of each size × fold, by what they add to a backbone's name."""
        sizes, folds = self.sweep.get("sizes", []), self.sweep.get("folds")
        if not all(type(size) is int and size > 0 for size in sizes):
            raise self.error("'sizes' lists numbers of training examples, each above 0")
        if folds is not None and not 3 <= folds <= MAX_FOLDS:
            raise self.error(f"'folds' must be from 3 to {MAX_FOLDS}")
        by_size = {f"+size-{size}": {"data.max_train": size} for size in sizes}
        by_fold = {f"+fold-{n}": {"data.folds": folds, "data.fold": n} for n in range(folds or 0)}
        crossed = product((by_size or {"": {}}).items(), (by_fold or {"": {}}).items())
        return {size + fold: {**first, **second} for (size, first), (fold, second) in crossed}

    @property
    def has_grid(self) -> bool:
        return bool(self.sweep.get("grid") or self.grids)

    def error(self, message: str) -> UserError:
        located = locate(message, self._files)
        return UserError(located if located != message else f"{self.path}: {message}")

    def conditions(self, overrides: list[str], only: list[str]) -> list[Condition]:
        """Each backbone × condition. A backbone among the overrides replaces the experiment's."""
        files, flags = split_configs(overrides)
        start = [f"--config={file}" for file in (self.path, *files)]
        own, chosen = (
            Configuration(self.program, "fit", arguments).pipeline.model.backbone
            for arguments in (start[:1], start + flags)
        )
        named = chosen != own or any(flag.startswith("--model.backbone") for flag in flags)
        backbones = [chosen] if named else self.sweep.get("backbones") or [own]
        groups = {Path(str(backbone)).name: str(backbone) for backbone in backbones}
        if len(groups) < len(backbones):
            raise self.error("two of the 'backbones' end in the same name")
        only = [Path(name).name for names in only for name in names.split(",")]
        if unknown := set(only) - {*groups, *self.overlays}:
            raise UserError(
                f"--only {unknown.pop()}: choose among {', '.join([*groups, *self.overlays])}"
            )
        return [
            self._condition(
                group + suffix,
                name,
                {"model.backbone": groups[group], **self.overlays[name], **data},
                overrides,
            )
            for group in [g for g in groups if g in only] or groups
            for suffix, data in self._data_variants.items()
            for name in [c for c in self.overlays if c in only] or self.overlays
        ]

    def varied(
        self, condition: Condition, name: str, values: Mapping[str, object], overrides: list[str]
    ) -> Condition:
        """A condition with some more options set."""
        options = {**condition.options, **values}
        varied = self._condition(condition.group, condition.listed_as, options, overrides)
        return replace(varied, name=name)

    def _condition(
        self, group: str, name: str, options: dict[str, object], overrides: list[str]
    ) -> Condition:
        files, flags = split_configs(overrides)
        files = [str(self.path), *files]
        start = [f"--config={file}" for file in files]
        in_files = {key for file in files for key in by_dotted_name(read_config(file)[0])}
        # A tuned value takes the place of a default alone.
        tuned = {key: value for key, value in self._tuned[name].items() if key not in in_files}
        overlay = tuned | options
        backbone = overlay.pop("model.backbone")
        own = [
            f"--{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in overlay.items()
        ]
        try:
            arguments = [*start, *own, *flags, f"--model.backbone={backbone}"]
            return Condition(
                group, name, Configuration(self.program, "fit", arguments), options, name
            )
        except UserError as error:
            if unknown := [key for key in overlay if f"--{key}=" in str(error)]:
                raise self.error(f"there is no option '{unknown[0]}'") from None
            raise
