"""What tells the two programs apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rolemask_common.reporting.report import Layout
    from rolemask_common.training.pipeline import SomePipeline


@dataclass(frozen=True)
class Program:
    """Each part is imported when it is called for, so that light commands load no torch."""

    name: str
    summary: str
    pipeline: Callable[[], type[SomePipeline]]
    layout: Callable[[], Layout]
    shipped_model: Path | None = None
