"""Running a sweep's runs, each in processes of its own."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from rolemask_common.basics.errors import OutOfTimeError, Terminated, explain, note
from rolemask_common.modeling.cpus import thread_count
from rolemask_common.provenance import sources
from rolemask_common.provenance.code import Start
from rolemask_common.storage.formats import read_stamped
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.sweeps.forecast import Forecast, Pace
from rolemask_common.sweeps.sharing import environments
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.program import Program
from rolemask_common.training.runs import Run


@dataclass(frozen=True)
class Job:
    name: str
    names: dict[str, str]
    config: dict[str, Any]
    folder: RunFolder
    said: tuple[str, ...]
    """What the sweep has already said about the data."""

    @property
    def condition(self) -> str:
        return f"{self.names['group']}/{self.names['condition']}"

    @property
    def has_deadline(self) -> bool:
        return self.config["trainer"]["max_time"] is not None

    @property
    def is_finished(self) -> bool:
        return self.folder.is_finished(with_test=bool(self.config["run_test"]))


@dataclass(frozen=True)
class _Running:
    job: Job
    lock: ExitStack
    ranks: list[BaseProcess]
    pace: Connection
    started: float


def launch(
    program: Program, started: Start, jobs: list[Job], slots: int, devices: int, on_gpu: bool
) -> list[tuple[Job, str]]:
    """Keep `slots` runs going, and give those that failed, each with its error.

    One that fails leaves failure.json, and the others go on. One that another process is running
    is put off, and is skipped if that process finishes it.
    All of them run the source that this process read.
    """
    # Forking from a server that has done the imports saves seconds a run, but CUDA forbids it.
    forking = sys.platform == "linux" and not torch.cuda.is_available()
    context = get_context("forkserver") if forking else get_context("spawn")
    context.set_forkserver_preload([__name__, program.pipeline().__module__])
    slots = min(slots, len(jobs))
    forecast = Forecast([job.condition for job in jobs], slots)
    waiting, failed = _Queue(jobs), []
    running: dict[int, _Running] = {}
    try:
        while waiting.jobs or running:
            for slot in (s for s in range(slots) if s not in running):
                if not (locked := waiting.lock_next()):
                    break
                job, lock = locked
                job.folder.failure.unlink(missing_ok=True)
                pace, sender = context.Pipe(duplex=False)
                run = running[slot] = _Running(job, lock, [], pace, time.monotonic())
                for environment in environments(slot, slots, devices, on_gpu):
                    call = pickle.dumps(partial(_work, program, started, job, environment))
                    arguments = (sources.pinned, call, sender)
                    process = context.Process(target=sources.run_with, args=arguments)
                    process.start()
                    run.ranks.append(process)
            alive = [p.sentinel for run in running.values() for p in run.ranks if p.is_alive()]
            wait(alive, timeout=1 if alive or (waiting.jobs and not running) else 0)
            for slot, run in list(running.items()):
                if _has_ended(run, forecast):
                    if run.job.folder.failure.exists():
                        error = read_stamped(run.job.folder.failure, program.name)["error"]
                        failed.append((run.job, error))
                    running.pop(slot).lock.close()
    finally:
        for run in running.values():
            _stop(run.ranks)
            run.lock.close()
    return failed


class _Queue:
    """The runs that are still to be started, here or by another sweep on the same folder."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs, self.total = list(jobs), len(jobs)
        self._put_off: set[str] = set()

    def lock_next(self) -> tuple[Job, ExitStack] | None:
        for job in list(self.jobs):
            if (lock := job.folder.lock_for_sweep()) is None:
                if job.name not in self._put_off:
                    self._put_off.add(job.name)
                    note(f"{job.name} is being run by another process, which is waited for")
                continue
            self.jobs.remove(job)
            title = f"[{self.total - len(self.jobs)}/{self.total}] {job.name}"
            if not job.is_finished:
                note(title)
                return job, lock
            note(f"{title} was finished by another process")
            lock.close()
        return None


def _has_ended(run: _Running, forecast: Forecast) -> bool:
    folder, codes = run.job.folder, [process.exitcode for process in run.ranks]
    with suppress(EOFError):
        if run.pace.poll():
            forecast.paced(run.job.condition, run.pace.recv())
    if None in codes and not any(codes):
        return False
    _stop(run.ranks)
    if run.job.is_finished:
        folder.failure.unlink(missing_ok=True)
        forecast.finished(run.job.condition, time.monotonic() - run.started)
    elif not folder.failure.exists() and (any(codes) or not run.job.has_deadline):
        folder.record_failure(_ending(next(filter(None, codes), 0)))
    return True


def _stop(ranks: list[BaseProcess]) -> None:
    for process in ranks:
        process.kill()
        process.join()


def _ending(code: int) -> str:
    if code < 0:
        return f"killed by {signal.Signals(-code).name}, as happens when memory or time runs out"
    return f"ended with status {code} and no result"


def _work(
    program: Program, started: Start, job: Job, environment: dict[str, str], pace: Connection
) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    if environment.get("OMP_NUM_THREADS"):
        torch.set_num_threads(thread_count())
    try:
        Run(Configuration(program, "fit", job.config), job.names, job.said, started).fit(
            Pace(pace.send)
        )
    except OutOfTimeError as ending:
        note(str(ending))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Terminated:
        sys.exit(128 + signal.SIGTERM)
    except Exception as error:
        # When one rank fails, the others fail too, with less to say.
        if not job.folder.failure.exists():
            message = explain(error, has_batch_tokens=True) or f"{type(error).__name__}: {error}"
            job.folder.record_failure(message, traceback.format_exc())
        sys.exit(1)


def _end_with_parent() -> None:
    parent = parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
