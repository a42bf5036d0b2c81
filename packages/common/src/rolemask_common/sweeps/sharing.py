"""How a sweep's runs share the machine's GPUs, cores and memory."""

import math
import os

import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.progress import human_size
from rolemask_common.modeling import hardware
from rolemask_common.training.pipeline import Memory

_HOST = torch.device("cpu")
_PROCESS_BYTES = 3 * 10**9
"""What a run's libraries, examples and best weights take of the host's memory."""
_CUDA_BYTES = 10**9
"""What a process takes of a GPU before it has any tensor."""


def runs_that_fit(needed: Memory, device: torch.device, devices: int) -> int:
    """How many runs can go at once with room to spare, if each has `devices` ranks."""
    room = hardware.memory(device) * (0.95 - hardware.STATES_SHARE)
    limits = [hardware.cores() // devices]
    if device.type == "cuda":
        groups = torch.cuda.device_count() // devices
        limits.append(groups * max(1, int(room / (needed.device + _CUDA_BYTES))))
        limits.append(hardware.memory(_HOST) // ((needed.loading + _PROCESS_BYTES) * devices))
    else:
        limits.append(int(room / ((needed.device + _PROCESS_BYTES) * devices)))
    return max(1, min(limits))


def check_runs_fit(runs: int, needed: Memory, device: torch.device, devices: int) -> None:
    """Refuse a number of runs at once that is sure to be too many."""
    sizes = {_HOST: runs * devices * needed.device}
    if device.type == "cuda":
        on_a_card = math.ceil(runs / (torch.cuda.device_count() // devices))
        sizes = {_HOST: runs * devices * needed.loading}
        if on_a_card > 1:
            sizes[device] = on_a_card * (needed.device + _CUDA_BYTES)
    for place, size in sizes.items():
        if size > hardware.memory(place):
            where = "a GPU's memory" if place.type == "cuda" else "this job's main memory"
            raise UserError(
                f"--jobs {runs} needs about {human_size(size)} of {where}, which is "
                f"{human_size(hardware.memory(place))}. Use fewer, or --jobs auto"
            )


def environments(slot: int, slots: int, devices: int, on_gpu: bool) -> list[dict[str, str]]:
    """The environment of each rank of a run. Slots go round the GPUs, `devices` at a time."""
    shared = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    if slots * devices > 1:
        shared.setdefault("OMP_NUM_THREADS", str(max(1, hardware.cores() // (slots * devices))))
    groups = 1
    if on_gpu:
        every = ",".join(map(str, range(torch.cuda.device_count())))
        visible = shared.get("CUDA_VISIBLE_DEVICES", every).split(",")
        groups = len(visible) // devices
        shared["CUDA_VISIBLE_DEVICES"] = ",".join(visible[slot % groups * devices :][:devices])
    shared[hardware.RUNS_PER_DEVICE] = str(math.ceil(slots / groups))
    if devices == 1:
        return [shared]
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port())}
    shared |= {"NODE_RANK": "0", "WORLD_SIZE": str(devices)}
    return [shared | {"LOCAL_RANK": str(rank), "RANK": str(rank)} for rank in range(devices)]
