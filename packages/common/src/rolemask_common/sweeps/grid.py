"""An experiment's grid: the settings that `tune` tries for each condition."""

import json
import math
import re
from itertools import product

from rolemask_common.basics.errors import note
from rolemask_common.storage.files import digest
from rolemask_common.sweeps.experiment import Experiment

MAX_POINTS = 1000

Point = dict[str, object]


def points(experiment: Experiment, name: str, overrides: list[str]) -> list[Point]:
    """Every combination for one condition, whose own grid goes over the experiment's.

    An option that a flag sets is not tuned, nor one that the condition sets and its grid lacks.
    """
    shared = _checked(experiment.sweep.get("grid", {}), experiment)
    grid = {option: v for option, v in shared.items() if option not in experiment.overlays[name]}
    grid |= _checked(experiment.grids.get(name, {}), experiment)
    if math.prod(map(len, grid.values())) > MAX_POINTS:
        raise experiment.error(f"the 'grid' has more than {MAX_POINTS:,} combinations")
    free = {option: values for option, values in grid.items() if option not in _flags(overrides)}
    return [dict(zip(free, values, strict=True)) for values in product(*free.values())]


def note_untuned(experiment: Experiment, overrides: list[str]) -> None:
    grids = (experiment.sweep.get("grid", {}), *experiment.grids.values())
    for option in sorted(_flags(overrides) & {option for grid in grids for option in grid}):
        note(f"{option} is given as a flag, so it is not tuned")


def _flags(overrides: list[str]) -> set[str]:
    return {flag.partition("=")[0].removeprefix("--") for flag in overrides}


def _checked(grid: object, experiment: Experiment) -> dict[str, list[object]]:
    if not isinstance(grid, dict):
        raise experiment.error("a 'grid' gives options their values, such as {model.lr: [1.0e-4]}")
    for option, values in grid.items():
        if not re.fullmatch(r"(model|data|trainer)\.[\w.]+", option):
            raise experiment.error(f"the grid's '{option}' is no dotted option, such as model.lr")
        if not isinstance(values, list) or not values:
            raise experiment.error(f"the grid's '{option}' needs a list of values")
        if len(set(map(digest, values))) < len(values):
            raise experiment.error(f"the grid's '{option}' has a value twice")
    return grid


def name_of(condition: str, point: Point) -> str:
    """A folder's name, which stays the same when the grid grows."""
    values = (v if isinstance(v, str) else json.dumps(v) for v in point.values())
    pairs = [f"{key.rpartition('.')[2]}={value}" for key, value in zip(point, values, strict=True)]
    name = "+".join([condition, *pairs])
    plain = re.sub(r"[^\w+=.-]+", "_", name)[:80]
    return name if plain == name else f"{plain}-{digest(point)[:6]}"
