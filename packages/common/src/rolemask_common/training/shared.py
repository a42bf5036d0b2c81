"""Training that many runs start from. The first to need it does it, and the others wait."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch.distributed as dist
from filelock import FileLock, Timeout

from rolemask_common.basics.errors import note
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.storage.cache import cache_root
from rolemask_common.storage.files import digest, write_json

_POLL_SECONDS = 2


class SharedTraining:
    """A folder in the cache. `identity` names all that its contents depend on."""

    def __init__(self, identity: Mapping[str, object]) -> None:
        self.identity = identity
        self.folder = cache_root() / "pretrainings" / digest(identity)

    @property
    def checkpoint(self) -> Path:
        return self.folder / "last.ckpt"

    @property
    def record(self) -> Path:
        """Written last: the training is finished when it is there."""
        return self.folder / "finished.json"

    @contextmanager
    def claimed(self, runtime: Runtime) -> Iterator[bool]:
        """Whether this run has to do the training. Every rank asks, and gets rank 0's answer."""
        with ExitStack() as held:
            # In short turns, since a rank that waits long for another times out.
            said = False
            while (mine := _from_rank_0(runtime, lambda: self._try(held))) is None:
                if not said:
                    note(f"Another process is pretraining in {self.folder}, and is waited for")
                said = True
                time.sleep(_POLL_SECONDS)
            yield mine
            if runtime.ranks > 1:
                dist.barrier()

    def _try(self, held: ExitStack) -> bool | None:
        if self.record.exists():
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            held.enter_context(FileLock(self.folder / ".lock", timeout=0))
            write_json(self.folder / "about.json", self.identity)
            return not self.record.exists()
        return None


def _from_rank_0(runtime: Runtime, ask: Callable[[], bool | None]) -> bool | None:
    answer = [None if runtime.rank else ask()]
    if runtime.ranks > 1:
        dist.broadcast_object_list(answer)
    return answer[0]
