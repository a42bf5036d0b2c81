"""What tells the two programs apart, without importing anything heavy."""

import importlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Program:
    name: str
    package: str
    summary: str

    def part(self, module: str) -> Any:
        return importlib.import_module(f"{self.package}.{module}")

    @property
    def module_class(self) -> Any:
        return self.part("training.module").MODULE

    @property
    def data_class(self) -> Any:
        return self.part("training.data").DATA
