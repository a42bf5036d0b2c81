"""An experiment: a configuration for fit, with a `sweep` section that varies it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from rolemask_common.errors import UserError, note
from rolemask_common.modeling import hardware
from rolemask_common.program import Program
from rolemask_common.storage.config_files import locate, read_config, shipped, split_configs
from rolemask_common.training.configuration import Configuration

_KEYS: dict[str, type | tuple[type, ...]] = {
    "program": str,
    "title": str,
    "seeds": (str, int, list),
    "baseline": str,
    "backbones": list,
    "conditions": dict,
    "published": str,
    "gpu_memory_gb": (int, float),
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
                raise self._error(f"sweep has no key '{key}'; it has {', '.join(_KEYS)}")
            if not isinstance(value, _KEYS[key]):
                raise self._error(f"'sweep.{key}' has the wrong type")
        if self.sweep.get("program", program.name) != program.name:
            raise self._error(f"its 'program' is {self.sweep['program']}, not {program.name}")
        self.overlays = {str(name): found or {} for name, found in self.sweep["conditions"].items()}
        for name, overlay in self.overlays.items():
            if not re.fullmatch(r"\w[\w+=.-]*", name) or not isinstance(overlay, dict):
                raise self._error(f"condition '{name}' needs a plain name, and options under it")
        self.title: str = self.sweep.get("title", path.stem)
        self.baseline: str = self.sweep.get("baseline", next(iter(self.overlays)))
        if self.baseline not in self.overlays:
            raise self._error(f"the 'baseline' {self.baseline} is not one of the conditions")

    def _error(self, message: str) -> UserError:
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
            raise self._error("two of the 'backbones' end in the same name")
        only = [Path(name).name for names in only for name in names.split(",")]
        if unknown := set(only) - {*groups, *self.overlays}:
            raise UserError(
                f"--only {unknown.pop()}: choose among {', '.join([*groups, *self.overlays])}"
            )
        return [
            Condition(group, name, self._parse(start, groups[group], name, flags))
            for group in [g for g in groups if g in only] or groups
            for name in [c for c in self.overlays if c in only] or self.overlays
        ]

    def _parse(self, start: list[str], backbone: str, name: str, flags: list[str]) -> Configuration:
        overlay = dict(self.overlays[name])
        backbone = str(overlay.pop("model.backbone", backbone))
        own = [
            f"--{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in overlay.items()
        ]
        try:
            return Configuration(
                self.program, "fit", [*start, *own, *flags, f"--model.backbone={backbone}"]
            )
        except UserError as error:
            if unknown := [key for key in overlay if f"--{key}=" in str(error)]:
                raise self._error(f"there is no option '{unknown[0]}'") from None
            raise
