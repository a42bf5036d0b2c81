"""Networks in ONNX Runtime, and the tokenizer that is stored beside them. No torch is needed."""

import ctypes
import mmap
import os
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from rolemask_common.basics.arrays import length_mask
from rolemask_common.basics.errors import UserError
from rolemask_common.basics.forks import delaying_forks, in_each_child
from rolemask_common.modeling.cpus import thread_count
from rolemask_common.modeling.vocabulary import Vocabulary

REAL_TOKENS = "real_tokens"
"""The name of an encoder's output, if that has no padding and does not depend on any."""

_LENGTH_STEP = 4


class Session:
    """A graph as a function of arrays. Its inputs are numbered, and it may leave some unread."""

    def __init__(self, graph: Path | bytes) -> None:
        self._graph = graph
        try:
            self._session = self._start(graph)
        except Exception as error:
            if isinstance(graph, bytes):
                raise
            raise UserError(f"{graph}: missing or damaged ({error})") from None
        self._names = [node.name for node in self._session.get_inputs()]
        self.output = self._session.get_outputs()[0].name
        if isinstance(graph, Path):
            # An open file outlasts its name, and takes no memory.
            self._file = graph.open("rb")
            self._written = os.fstat(self._file.fileno()).st_mtime_ns
            weakref.finalize(self, self._file.close)

    @delaying_forks()
    def _start(self, graph: Path | bytes) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # With a number of its own choice, it counts the host's cores and pins a thread to each.
        options.intra_op_num_threads = thread_count()
        # Several graphs take turns, so the threads of one must not spin while another runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Each batch has a shape of its own, for which a plan of memory would be kept.
        options.enable_mem_pattern = False
        _share_working_memory()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        if options.intra_op_num_threads > 1:
            _with_threads.add(self)
        return session

    @delaying_forks()
    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        self._session = self._session or self._start(self._content())
        feed = {name: arrays[int(name.removeprefix("input"))] for name in self._names}
        return self._session.run(None, feed)[0]

    def abandon(self) -> None:
        """In a forked child, which lacks the session's threads. The next call starts another."""
        # Freeing it, even at exit, would wait for those threads for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None

    def _content(self) -> bytes:
        if isinstance(self._graph, bytes):
            return self._graph
        if os.fstat(self._file.fileno()).st_mtime_ns != self._written:
            raise UserError(f"{self._graph} was overwritten after it was loaded. Load it again")
        # Forked processes share a file's position, which a map does not use.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content[:]

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._content(),)


@cache
def _share_working_memory() -> None:
    """Each graph would otherwise keep as much as its own largest batch took."""
    arena, usual = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    # It refuses if the user's program has registered one, which then serves.
    with suppress(RuntimeError):
        onnxruntime.create_and_register_allocator(
            onnxruntime.OrtMemoryInfo("Cpu", arena, 0, usual), None
        )


_with_threads = weakref.WeakSet[Session]()


def _abandon_sessions() -> None:
    while _with_threads:
        _with_threads.pop().abandon()


in_each_child(_abandon_sessions)


def by_own_length(
    network: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ids: np.ndarray,
    lengths: np.ndarray,
    vocabulary: Vocabulary,
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Some of the rows, with what the network gives for their ids and their mask.

    Rounding to 8 bits magnifies the last digits of a sum, and those depend on the padding. So a
    row is padded to a width that its own length decides, whatever its neighbours are.
    """
    groups = defaultdict(list)
    for row, length in enumerate(lengths.tolist()):
        groups[min(length + -length % _LENGTH_STEP, max(length, vocabulary.max_tokens))].append(row)
    for width, rows in groups.items():
        mask = length_mask([*lengths[rows], width])[:-1]
        own = np.pad(ids[rows, :width], [(0, 0), (0, max(0, width - ids.shape[1]))])
        yield rows, network(np.where(mask, own, vocabulary.padding), mask)


def states_of(
    network: Session, vocabulary: Vocabulary, ids: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """An encoder's [rows, length, hidden]."""
    if network.output == REAL_TOKENS:
        mask = np.arange(ids.shape[1]) < lengths[:, None]
        real = network(np.where(mask, ids, vocabulary.padding), mask)
        states = np.zeros((*ids.shape, real.shape[1]), np.float32)
        states[mask] = real
        return states
    parts = list(by_own_length(network, ids, lengths, vocabulary))
    states = np.zeros((*ids.shape, parts[0][1].shape[2]), np.float32)
    for rows, own in parts:
        states[rows, : own.shape[1]] = own[:, : ids.shape[1]]
    return states


def save_vocabulary(vocabulary: Vocabulary, file: Path) -> dict[str, object]:
    """Gives what the card must keep."""
    if not isinstance(vocabulary.backend, Tokenizer):
        raise UserError(f"{vocabulary.name}: Japanese BERT's tokenizer cannot be exported")
    vocabulary.backend.save(str(file), pretty=False)
    about = {one.name: getattr(vocabulary, one.name) for one in fields(vocabulary)}
    del about["backend"]
    return about | {"name": Path(vocabulary.name).name, "special": sorted(vocabulary.special)}


def load_vocabulary(about: dict[str, Any], file: Path) -> Vocabulary:
    try:
        backend = Tokenizer.from_file(str(file))
    except Exception as error:
        raise UserError(f"{file}: missing or damaged ({error})") from None
    own: dict[str, Any] = {"ends": tuple(about["ends"]), "opening": tuple(about["opening"])}
    own["special"] = frozenset(about["special"])
    return Vocabulary(backend=backend, **about | own)


def runs_on_cpu(device: str | None) -> bool:
    """Importing torch takes seconds, so it is asked only on a machine with NVIDIA's driver."""
    has_driver = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))
    if device == "cpu" or (
        device in (None, "auto") and not has_driver and "torch" not in sys.modules
    ):
        return True
    from rolemask_common.modeling.hardware import pick_device

    return pick_device(device).type == "cpu"


def refuse_options(folder: Path, backbone: object, device: str | None) -> None:
    if backbone:
        raise UserError(f"{folder} is an export, which holds all that it needs: name no backbone")
    if device not in (None, "auto", "cpu"):
        raise UserError(f"{folder} is an export, which runs on a CPU. For a GPU, use its source")
