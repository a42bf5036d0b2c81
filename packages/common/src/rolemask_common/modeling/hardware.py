"""What this machine has, and the precision and launcher that suit it."""

import ctypes
import os
import platform
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache

import psutil
import torch

from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.progress import human_size
from rolemask_common.modeling.batching import Batching

RUNS_PER_DEVICE = "ROLEMASK_RUNS_PER_DEVICE"
"""The variable in which a sweep tells a run how many share its device."""
STATES_SHARE = 0.2
"""The share of a device's memory that its runs' cached states may take together."""

_TORCH_BUILDS = "https://download.pytorch.org/whl"
_OLD_DRIVER = (
    "If its driver is too old for this build of torch, mend it with: "
    f"make install TORCH_INDEX={_TORCH_BUILDS}/cu126"
)
_DTYPES = {"16": torch.float16, "bf16": torch.bfloat16, "32": torch.float32, "64": torch.float64}
PRECISIONS = ("32-true", "16-mixed", "bf16-mixed", "64-true")


@dataclass(frozen=True)
class Runtime:
    """This process's device and precision, and its rank among the run's processes."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    precision: str = "32-true"
    rank: int = 0
    ranks: int = 1
    packing: bool = False

    @classmethod
    def suited(cls, device: torch.device) -> "Runtime":
        return cls(device, suited_precision(device), packing=device.type == "cuda")

    @property
    def batch_tokens(self) -> int:
        """A micro-batch's size by default. A CPU is fastest on those that fit its own cache."""
        return 16384 if self.packing else 1024 if self.device.type == "cpu" else 8192

    def autocast(self) -> torch.autocast:
        half = self.dtype.itemsize == 2
        return torch.autocast(self.device.type, self.dtype if half else None, enabled=half)

    @property
    def micro_batches(self) -> Batching:
        return Batching(self.batch_tokens, self.packing)

    @property
    def dtype(self) -> torch.dtype:
        """Frozen layers need no master copy, so they are held in the precision that they run in."""
        return _DTYPES[self.precision.partition("-")[0]]

    @property
    def weight_dtype(self) -> torch.dtype:
        """What trained weights are held in."""
        return torch.promote_types(self.dtype, torch.float32)


def pick_device(name: str | None = None) -> torch.device:
    """The device that was named, else a GPU if there is one."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and torch.cuda.device_count():
            _note_unusable_gpu()
    try:
        device = torch.device("cuda" if name == "gpu" else str(name))
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise UserError(f"device {name!r}: use cpu or cuda")
    if device.type == "cuda":
        check_count(device, (device.index or 0) + 1)
        try:
            capability = torch.cuda.get_device_capability(device)
        except RuntimeError as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise UserError(f"torch cannot use the GPU: {cause}. {_OLD_DRIVER}") from error
        check_kernels(capability, torch.cuda.get_arch_list())
    return device


@cache
def _note_unusable_gpu() -> None:
    note(f"There is a GPU that torch cannot use, so this runs on the CPU. {_OLD_DRIVER}")


def check_count(device: torch.device, wanted: int) -> None:
    if device.type == "cuda" and wanted > torch.cuda.device_count():
        raise UserError(f"{wanted} GPUs are asked for, and torch sees {torch.cuda.device_count()}")
    if device.type == "cpu" and wanted > max(2, cores()):
        raise UserError(f"{wanted} devices are asked for; there is no GPU, and {cores()} cores")


def check_kernels(capability: tuple[int, int], architectures: Collection[str]) -> None:
    """A binary kernel serves later cards of its generation, and PTX serves every later card."""
    card = 10 * capability[0] + capability[1]
    built = [
        (kind, int(number.rstrip("af")))
        for kind, _, number in (name.partition("_") for name in architectures)
        if kind in ("sm", "compute")
    ]
    if built and not any(
        n <= card and (kind == "compute" or n // 10 == card // 10) for kind, n in built
    ):
        index = f"{_TORCH_BUILDS}/{'cu126' if card < 100 else 'cu130'}"
        raise UserError(
            f"this build of torch has no kernels for the GPU (sm_{card}). "
            f"Mend it with: make install TORCH_INDEX={index}"
        )


def suited_precision(device: torch.device) -> str:
    if device.type != "cuda":
        return "32-true"
    return "bf16-mixed" if torch.cuda.get_device_capability(device)[0] >= 8 else "16-mixed"


_inside: list[bool] = []
"""For each block that is open in any thread, the caller's own setting."""
_inside_lock = threading.Lock()


@contextmanager
def attention_without_plans() -> Iterator[None]:
    """On an H100, torch prefers cuDNN's attention, which spends a second on each new shape.

    This leaves it out within a block. Threads share torch's setting, so it is the last to leave
    that gives it back.
    """
    with _inside_lock:
        _inside.append(_inside[0] if _inside else torch.backends.cuda.cudnn_sdp_enabled())
        torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        with _inside_lock:
            torch.backends.cuda.enable_cudnn_sdp(_inside.pop() and not _inside)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return min(psutil.virtual_memory().total, _granted_by_slurm() or sys.maxsize)


def _granted_by_slurm() -> int:
    """The bytes that --mem or --mem-per-cpu gave this job on this machine, or 0 for all."""
    node, cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return 2**20 * (node or cpu * cpus)


def return_free_memory() -> None:
    """glibc keeps the holes that freed tensors leave in its heap, unless it is asked for them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def room_for_states(device: torch.device) -> float:
    on_gpu = device.type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available
    return min(free / 2, STATES_SHARE * memory(device) / int(os.environ.get(RUNS_PER_DEVICE, 1)))


def check_fits(what: str, size: int, device: torch.device) -> None:
    if size > memory(device):
        raise UserError(
            f"{what} needs {human_size(size)} of memory, and the "
            f"{'GPU' if device.type == 'cuda' else 'machine'} has {human_size(memory(device))}. "
            "Choose a smaller model, as SCALE=cpu does"
        )


def launched_ranks() -> tuple[int, int] | None:
    """(nodes, ranks on each) if torchrun or srun started this process as one of several."""
    env = os.environ
    if "TORCHELASTIC_RUN_ID" in env:
        world, nodes = int(env["WORLD_SIZE"]), int(env["GROUP_WORLD_SIZE"])
    elif "SLURM_STEP_NUM_TASKS" in env and not _in_srun_shell():
        world, nodes = int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"])
    else:
        return None
    return (nodes, world // nodes) if world > 1 else None


def _in_srun_shell() -> bool:
    """Whether this was typed in `srun --pty bash`, whose other tasks never hear of it.

    A job that is started from such a shell inherits the variable, but has a task of its own.
    """
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    with suppress(KeyError, ValueError, psutil.Error):
        _, *arguments = psutil.Process(int(os.environ["SLURM_TASK_PID"])).cmdline()
        return all(argument.startswith("-") for argument in arguments)
    return True


def describe(device: torch.device) -> dict[str, str | int]:
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "machine": f"{platform.system()} {platform.machine()}",
        "threads": torch.get_num_threads(),
        "memory": memory(device),
    }
