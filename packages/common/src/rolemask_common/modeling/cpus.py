"""How many threads a process should compute with. No torch is needed."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


def thread_count() -> int:
    """One for each CPU that the process is allowed, or fewer if OMP_NUM_THREADS says so."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP takes a list, whose first number is for the outermost level, and ignores nonsense.
    asked = re.match(r"\s*0*([1-9][0-9]*)\s*(,|$)", os.environ.get("OMP_NUM_THREADS", ""))
    return min([allowed or 1, *_quotas(), *([int(asked[1])] if asked else [])])


def _quotas() -> Iterator[int]:
    """In CPUs, as `docker --cpus` and Kubernetes set them, on a control group or one above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (_GROUPS / controllers / path for path in (group, *group.parents)):
            for files in _QUOTA_FILES:
                # With no limit, the quota is `max` or -1.
                with suppress(OSError, ValueError):
                    numbers = (n for file in files for n in (folder / file).read_text().split())
                    quota, period = map(int, numbers)
                    if quota > 0:
                        yield math.ceil(quota / period)
