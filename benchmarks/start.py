"""`label` beside GiNZA, as commands: the time to a first answer, the speed and the memory.

Each is held to one core and then to two, which needs Linux.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.peers import peer_python
from srl_decoder import read_records

_GINZA = ["ja_ginza==5.3.0"]
_ROUNDS = 3
_THREADED = ("OMP", "OPENBLAS", "MKL")


class _Side(NamedTuple):
    name: str
    command: list[str]
    texts: Path
    cores: int


def rows(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    one = Path(settings["scratch"], "one.txt")
    one.write_text("母は駅で新聞を買った。\n", encoding="utf-8")
    sides = _sides(settings)
    for side in sides:
        # This run makes the export, and brings the files into memory.
        _run(side, one)
    rounds = [
        [(_run(side, one)[0], *_run(side, side.texts)) for side in sides] for _ in range(_ROUNDS)
    ]
    for side, own in zip(sides, zip(*rounds, strict=True), strict=True):
        first, seconds, memory = map(median, zip(*own, strict=True))
        count = side.texts.read_bytes().count(b"\n")
        yield {
            "name": f"start-{side.name}",
            "ratio": None,
            "cores": side.cores,
            "first_answer_seconds": round(first, 2),
            "sentences_a_second": round((count - 1) / (seconds - first), 1),
            "mb": round(memory / 1e6),
        }


def _sides(settings: dict[str, Any]) -> list[_Side]:
    label = [sys.executable, "-m", "srl_decoder", "label", "--device=cpu"]
    label += [f"--model={settings['labeller']}"] if settings["labeller"] else []
    commands = {
        "default": label,
        "ginza": _ginza(),
        "no-omitted": [*label, "--no-omitted"],
        "no-int8": [*label, "--no-int8"],
    }
    usual, large = (_as_lines(Path(settings[name])) for name in ("unfiltered", "records"))
    jobs = [*label, "--jobs=2"]
    sides = [_Side(*pair, usual, cores) for cores in (1, 2) for pair in commands.items()]
    sides += [_Side("jobs-2", jobs, usual, 2)]
    sides += [_Side("large", label, large, 1), _Side("large-jobs-2", jobs, large, 2)]
    return [side for side in sides if side.cores <= len(os.sched_getaffinity(0))]


def _as_lines(records: Path) -> Path:
    texts = dict.fromkeys(record.text for record in read_records(records))
    file = records.with_suffix(".txt")
    file.write_text("\n".join(texts) + "\n", encoding="utf-8")
    return file


def _ginza() -> list[str]:
    python = peer_python(Path(sys.prefix) / "ginza", _GINZA, apart=True)
    return [str(Path(python).with_name("ginza")), "-m", "ja_ginza"]


def _run(side: _Side, file: Path) -> tuple[float, int]:
    """Its seconds, and the peak memory of its largest process in bytes."""
    cores = sorted(os.sched_getaffinity(0))[: side.cores]
    # A child inherits the peak of its parent, so a small process stands between.
    measure = f"import os, resource, subprocess, sys; os.sched_setaffinity(0, {cores}); "
    measure += "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)"
    measure += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    start = time.perf_counter()
    kilobytes = subprocess.check_output(
        [sys.executable, "-S", "-c", measure, *side.command, file],
        env=os.environ | {f"{name}_NUM_THREADS": str(side.cores) for name in _THREADED},
    )
    return time.perf_counter() - start, 1024 * int(kilobytes)
