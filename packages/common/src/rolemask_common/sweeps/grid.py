"""An experiment's grid: the settings that `tune` tries for each condition."""

import json
import math
import re
from collections.abc import Mapping
from itertools import product

from rolemask_common.errors import note
from rolemask_common.storage.files import digest
from rolemask_common.sweeps.experiment import Condition, Experiment

MAX_POINTS = 1000

Point = dict[str, object]


def read_grid(experiment: Experiment, overrides: list[str]) -> dict[str, list[object]]:
    """Each option's values. One that a flag sets is not tuned."""
    grid = experiment.sweep.get("grid")
    if not grid:
        raise experiment.error("tune needs sweep.grid, such as {model.lr: [1.0e-4, 3.0e-4]}")
    for option, values in grid.items():
        if not re.fullmatch(r"(model|data|trainer)\.[\w.]+", option):
            raise experiment.error(f"the grid's '{option}' is no dotted option, such as model.lr")
        if not isinstance(values, list) or not values:
            raise experiment.error(f"the grid's '{option}' needs a list of values")
        if len(set(map(digest, values))) < len(values):
            raise experiment.error(f"the grid's '{option}' has a value twice")
    if math.prod(map(len, grid.values())) > MAX_POINTS:
        raise experiment.error(f"the 'grid' has more than {MAX_POINTS:,} combinations")
    flags = {flag.partition("=")[0].removeprefix("--") for flag in overrides}
    for option in flags & grid.keys():
        note(f"{option} is given as a flag, so it is not tuned")
    return {option: values for option, values in grid.items() if option not in flags}


def points(
    grid: Mapping[str, list[object]], experiment: Experiment, condition: Condition
) -> list[Point]:
    """Every combination. An option that the condition sets itself stays as it is."""
    own = experiment.overlays[condition.name]
    free = {option: values for option, values in grid.items() if option not in own}
    return [dict(zip(free, values, strict=True)) for values in product(*free.values())]


def name_of(condition: str, point: Point) -> str:
    """A folder's name, which stays the same when the grid grows."""
    values = (v if isinstance(v, str) else json.dumps(v) for v in point.values())
    pairs = [f"{key.rpartition('.')[2]}={value}" for key, value in zip(point, values, strict=True)]
    name = "+".join([condition, *pairs])
    plain = re.sub(r"[^\w+=.-]+", "_", name)[:80]
    return name if plain == name else f"{plain}-{digest(point)[:6]}"
