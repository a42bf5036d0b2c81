"""What a run settles before it builds its data module and its LightningModule."""

from dataclasses import dataclass

from rolemask_common.modeling.hardware import Runtime
from rolemask_common.training.schedule import Timetable


@dataclass(frozen=True)
class Context:
    seed: int
    runtime: Runtime
    timetable: Timetable
