"""`label` beside GiNZA, as commands: the time to a first answer, the speed and the memory."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.peers import peer_python
from srl_decoder import read_records

_GINZA = ["ja_ginza==5.3.0"]
_ROUNDS = 3


def rows(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    texts = list(dict.fromkeys(record.text for record in read_records(settings["unfiltered"])))
    one, many = (Path(settings["scratch"], name) for name in ("one.txt", "many.txt"))
    one.write_text("母は駅で新聞を買った。\n", encoding="utf-8")
    many.write_text("\n".join(texts) + "\n", encoding="utf-8")
    label = [sys.executable, "-m", "srl_decoder", "label", "--device=cpu"]
    label += [f"--model={settings['labeller']}"] if settings["labeller"] else []
    sides = {
        "default": label,
        "no-omitted": [*label, "--no-omitted"],
        "no-int8": [*label, "--no-int8"],
        "ginza": _ginza(),
    }
    for command in sides.values():
        # This run makes the export, and brings the files into memory.
        _run([*command, str(one)])
    rounds = [
        {
            name: (_run([*command, str(one)])[0], *_run([*command, str(many)]))
            for name, command in sides.items()
        }
        for _ in range(_ROUNDS)
    ]
    for name in sides:
        first, seconds, memory = map(median, zip(*(own[name] for own in rounds), strict=True))
        yield {
            "name": f"start-{name}",
            "ratio": None,
            "first_answer_seconds": round(first, 2),
            "sentences_a_second": round((len(texts) - 1) / (seconds - first), 1),
            "mb": round(memory / 1e6),
        }


def _ginza() -> list[str]:
    python = peer_python(Path(sys.prefix) / "ginza", _GINZA, apart=True)
    return [str(Path(python).with_name("ginza")), "-m", "ja_ginza"]


def _run(command: list[str]) -> tuple[float, int]:
    """Its seconds, and its peak memory in bytes."""
    start = time.perf_counter()
    # A child inherits the peak of its parent, so a small process stands between.
    measure = "import resource, subprocess, sys; "
    measure += "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)"
    measure += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    kilobytes = subprocess.check_output([sys.executable, "-S", "-c", measure, *command])
    return time.perf_counter() - start, 1024 * int(kilobytes)
