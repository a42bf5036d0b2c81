import argparse
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

from benchmarks.gpu_check import agreement, speed
from rolemask_common.basics.errors import UserError
from rolemask_common.basics.progress import human_time
from rolemask_common.modeling import hardware


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="make gpu-check ARGS=")
    parser.add_argument(
        "--only", nargs="+", default=[], help="cases whose names hold these, or speed"
    )
    parser.add_argument("--compile", action="store_true", help="time our steps with model.compile")
    options = parser.parse_args(arguments)
    started, device = time.monotonic(), hardware.pick_device()
    if device.type == "cuda":
        print(f"On {hardware.describe(device)['device']}.")
    else:
        print("No GPU was found. The checks run on the CPU, with shrunken shapes.")
    failed = []
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, ROLEMASK_CACHE=scratch):
        for name, problem, line in agreement.check(Path(scratch), device, options.only):
            print(line, flush=True)
            if problem:
                failed.append(name)
        if not options.only or "speed" in options.only:
            for line in speed.measure(Path(scratch), device, options.compile):
                print(line, flush=True)
    where = "the GPU" if device.type == "cuda" else "the CPU, which says nothing about a GPU"
    verdict = f"FAILED: {', '.join(failed)}" if failed else f"All passed on {where}"
    print(f"{verdict}. It took {human_time(time.monotonic() - started)}.")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(f"gpu-check: {error}")
