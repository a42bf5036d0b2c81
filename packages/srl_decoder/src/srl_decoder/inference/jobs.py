"""Labelling a stream of texts in several processes, with the results in order.

The workers are forked from the process that loaded the labeller, and so share its memory.
"""

import argparse
import gc
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from rolemask_common.basics.errors import UserError, note
from rolemask_common.cli.text_commands import AnsweredRows
from rolemask_common.modeling.batching import in_chunks
from rolemask_common.modeling.cpus import thread_count
from rolemask_common.storage.tables import InputText
from srl_decoder.corpus.records import Record
from srl_decoder.inference.labeller import CHUNK_CHARACTERS, Labeller
from srl_decoder.inference.reading import Request

Results = list[list[Record] | UserError]

_labeller: Labeller
"""In a worker."""


def share_cpus(asked: int, device: str | None) -> int:
    """How many processes to use. A labeller that is loaded later gets its share of threads."""
    if asked == 1:
        return 1
    if device not in (None, "auto", "cpu"):
        raise UserError(f"--jobs is for CPUs. With --device {device}, leave it out")
    count = min(asked, os.cpu_count() or 1)
    if count < asked:
        note(f"--jobs {asked:,} is more than this machine's CPUs, and is taken as {count:,}")
    os.environ["OMP_NUM_THREADS"] = str(max(1, thread_count() // count))
    return count


@contextmanager
def workers(labeller: Labeller, count: int) -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (labeller,))
    try:
        # The first task forks them all, before a thread reads the input.
        pool.submit(int).result()
        yield pool
    except BrokenProcessPool:
        raise UserError("a worker was killed, as when memory runs out. Try fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(labeller: Labeller) -> None:
    global _labeller
    _labeller = labeller
    # A collection would write to the parent's objects, and so copy their pages.
    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _answer(requests: list[Request]) -> Results:
    return _labeller.answer(requests)


class AnsweredByWorkers(AnsweredRows[list[Record]]):
    """Each chunk is shared out evenly, and the next ones are under way while it is printed."""

    def __init__(
        self,
        options: argparse.Namespace,
        texts: Iterator[InputText],
        request: Callable[[InputText], Request],
        pool: ProcessPoolExecutor,
        count: int,
    ) -> None:
        super().__init__(options, texts, lambda _: self._due.result(), count * CHUNK_CHARACTERS)
        self._request, self._pool, self._count = request, pool, count
        self._due = Future[Results]()
        self._chunks = self._shares(self._chunks)

    def _shares(self, chunks: Iterator[list[InputText]]) -> Iterator[list[InputText]]:
        """While one is being answered, `_due` has its results."""
        sent = queue.Queue[tuple[list[InputText], Future[Results]] | Exception | None](self._count)

        def send() -> None:
            try:
                for chunk in chunks:
                    size = -(-sum(len(text.text) for text in chunk) // self._count)
                    for share in in_chunks(chunk, lambda text: len(text.text), size):
                        requests = [self._request(text) for text in share if not text.error]
                        sent.put((share, self._pool.submit(_answer, requests)))
                sent.put(None)
            except Exception as error:
                sent.put(error)

        # Waiting for a pipe's next line must not hold up the results of the last.
        threading.Thread(target=send, daemon=True).start()
        while isinstance(item := sent.get(), tuple):
            share, self._due = item
            yield share
        if item:
            raise item
