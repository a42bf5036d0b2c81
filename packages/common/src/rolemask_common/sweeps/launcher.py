"""Running a sweep's runs, each in processes of its own."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port

from rolemask_common.errors import explain, note
from rolemask_common.modeling import hardware
from rolemask_common.program import Program
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.runs import Run


@dataclass(frozen=True)
class Job:
    name: str
    names: dict[str, str]
    config: dict[str, object]
    folder: RunFolder
    said: tuple[str, ...]
    """What the sweep has already said about the data."""


def launch(program: Program, jobs: list[Job], slots: int, devices: int, on_gpu: bool) -> None:
    """Keep `slots` runs going. One that fails leaves failure.json, and the others go on."""
    # Forking from a server that has done the imports saves seconds a run, but CUDA forbids it.
    forking = sys.platform == "linux" and not torch.cuda.is_available()
    context = (
        multiprocessing.get_context("forkserver")
        if forking
        else multiprocessing.get_context("spawn")
    )
    context.set_forkserver_preload([__name__, program.pipeline().__module__])
    waiting = list(enumerate(jobs, 1))
    running: dict[int, tuple[Job, list[BaseProcess]]] = {}
    try:
        while waiting or running:
            for slot in [s for s in range(slots) if s not in running][: len(waiting)]:
                number, job = waiting.pop(0)
                note(f"[{number}/{len(jobs)}] {job.name}")
                job.folder.failure.unlink(missing_ok=True)
                running[slot] = (job, [])
                for environment in _environments(slot, slots, devices, on_gpu):
                    process = context.Process(target=_work, args=(program, job, environment))
                    process.start()
                    running[slot][1].append(process)
            alive = [p.sentinel for _, ranks in running.values() for p in ranks if p.is_alive()]
            wait(alive, timeout=1 if alive else 0)
            for slot, (job, ranks) in list(running.items()):
                codes = [process.exitcode for process in ranks]
                if any(codes) or None not in codes:
                    _stop(running.pop(slot)[1])
                    if not job.folder.result.exists() and not job.folder.failure.exists():
                        job.folder.record_failure(_ending(next(filter(None, codes), 0)))
    finally:
        for _, ranks in running.values():
            _stop(ranks)


def _environments(slot: int, slots: int, devices: int, on_gpu: bool) -> list[dict[str, str]]:
    shared = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    if slots * devices > 1:
        shared.setdefault("OMP_NUM_THREADS", str(max(1, hardware.cores() // (slots * devices))))
    if on_gpu:
        every = ",".join(map(str, range(slots * devices)))
        visible = shared.get("CUDA_VISIBLE_DEVICES", every).split(",")
        shared["CUDA_VISIBLE_DEVICES"] = ",".join(visible[slot * devices :][:devices])
    if devices == 1:
        return [shared]
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port())}
    shared |= {"NODE_RANK": "0", "WORLD_SIZE": str(devices)}
    return [shared | {"LOCAL_RANK": str(rank), "RANK": str(rank)} for rank in range(devices)]


def _stop(ranks: list[BaseProcess]) -> None:
    for process in ranks:
        process.kill()
        process.join()


def _ending(code: int) -> str:
    if code < 0:
        return f"killed by {signal.Signals(-code).name}, as happens when memory or time runs out"
    return f"ended with status {code} and no result"


def _work(program: Program, job: Job, environment: dict[str, str]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    if threads := environment.get("OMP_NUM_THREADS"):
        torch.set_num_threads(int(threads))
    try:
        Run(Configuration(program, "fit", job.config), job.names, job.said).fit()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        # When one rank fails, the others fail too, with less to say.
        if not job.folder.failure.exists():
            message = explain(error) or f"{type(error).__name__}: {error}"
            job.folder.record_failure(message, traceback.format_exc())
        sys.exit(1)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
