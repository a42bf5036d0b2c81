"""Two sides take turns, each in its own process, so that each has its own peak memory.

A side is a function that takes the settings and returns `run(round) -> values`. Only `run` is
timed, and both sides' values must agree in every round.
"""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Side:
    name: str
    process: subprocess.Popen[str]
    seconds: list[float] = field(default_factory=list)
    values: list[list[float]] = field(default_factory=list)
    last: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def start(cls, name: str, settings: dict[str, Any], python: str = sys.executable) -> "Side":
        command = [python, "-m", "benchmarks.race", name, json.dumps(settings)]
        side = cls(
            name,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True),
        )
        side._answer()
        return side

    def run(self, number: int) -> list[float]:
        print(number, file=self.process.stdin, flush=True)
        self.last = self._answer()
        self.seconds.append(self.last["seconds"])
        self.values.append(self.last["values"])
        return self.values[-1]

    def _answer(self) -> dict[str, Any]:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"{self.name} failed")
        return json.loads(line)

    def __enter__(self) -> "Side":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


def race(ours: Side, baseline: Side, rounds: int, tolerance: float) -> dict[str, Any]:
    for number in range(rounds):
        values = [side.run(number) for side in (ours, baseline)[:: -1 if number % 2 else 1]]
        np.testing.assert_allclose(
            values[0], values[1], rtol=tolerance, atol=tolerance, err_msg="the sides disagree"
        )
    return summary(ours, baseline)


def summary(ours: Side, baseline: Side) -> dict[str, Any]:
    ratios = [b / a for a, b in zip(ours.seconds, baseline.seconds, strict=True)]
    return {
        "ratio": round(sum(baseline.seconds) / sum(ours.seconds), 2),
        "spread": [round(min(ratios), 2), round(max(ratios), 2)],
        "seconds": [round(float(np.mean(side.seconds)), 3) for side in (ours, baseline)],
        "peak_mb": [round(side.last["peak"] / 1e6) for side in (ours, baseline)],
    }


def peak_resident() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage would also count the parent that this process was forked from.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _serve(name: str, settings: dict[str, Any]) -> None:
    import torch

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    module, function = name.split(".")
    run = getattr(importlib.import_module(f"benchmarks.{module}"), function)(settings)
    print("{}", file=answers, flush=True)
    on_gpu = settings["device"] == "cuda"
    for line in sys.stdin:
        start = time.perf_counter()
        values = run(int(line))
        if on_gpu:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        peak = torch.cuda.max_memory_allocated() if on_gpu else peak_resident()
        print(
            json.dumps({"seconds": seconds, "values": values, "peak": peak}),
            file=answers,
            flush=True,
        )


if __name__ == "__main__":
    _serve(sys.argv[1], json.loads(sys.argv[2]))
