"""Both models in a server's workers: their threads, and forking them."""

import os
import pickle
import shutil
import subprocess
import sys

import pytest

from domain_mask import Classifier, UserError
from rolemask_common.modeling import cpus
from support import TESTS, finish

EXPORTS = {
    "from srl_decoder import Labeller as Model": TESTS / "stored/4/labeller-export",
    "from domain_mask import Classifier as Model": TESTS / "stored/4/classifier-export",
}
FORKING = """
import os, signal, sys, threading
os.sched_getaffinity = lambda _: {0, 1, 2}
model, texts = Model.load(sys.argv[1]), ["母は駅で新聞を買った。 An owl."] * 30
expected, working, done = model(texts), threading.Event(), threading.Event()

def work():
    while not done.is_set():
        working.set()
        model(texts)

thread = threading.Thread(target=work, daemon=True)
if sys.argv[2] == "busy":
    thread.start()
    working.wait()
for _ in range(3):
    if not (child := os.fork()):
        signal.alarm(60)
        # It ends as a worker does, with Python's own clearing up.
        answers = model(texts)
        del model
        sys.exit(answers != expected)
    assert os.waitpid(child, 0)[1] == 0
done.set()
if thread.is_alive():
    thread.join()
"""


def run(script, *arguments, threads=""):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
    return finish(subprocess.Popen(command, env=environment, **pipes))


@pytest.mark.parametrize(("state", "threads"), [("idle", "2"), ("busy", "2"), ("busy", "1,1")])
@pytest.mark.parametrize("line", EXPORTS, ids=["labeller", "classifier"])
def test_a_forked_worker_answers_and_ends(line, state, threads):
    run(line + FORKING, EXPORTS[line], state, threads=threads)


@pytest.mark.slow
def test_so_does_one_whose_model_runs_in_torch(run_with_functions):
    script = "import torch; torch.ones(999, 999).exp()\n" + next(iter(EXPORTS)) + FORKING
    run(script, run_with_functions, "busy", threads="2")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("line", EXPORTS, ids=["labeller", "classifier"])
def test_a_process_that_is_allowed_one_cpu_starts_no_thread(line):
    script = f"""
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
{line}
before = os.listdir("/proc/self/task")
model = Model.load(sys.argv[1])
assert os.listdir("/proc/self/task") == before
"""
    run(script, EXPORTS[line], threads="4")


@pytest.mark.parametrize(
    ("variable", "files", "expected"),
    [
        ("", {}, 8),
        ("3,1", {}, 3),
        (" 2 ", {}, 2),
        *((nonsense, {}, 8) for nonsense in ("0", "-1", "auto", "1.5")),
        ("", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "150000 100000"}, 2),
        ("", {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ("", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_threads_follow_the_variable_and_the_quota(
    tmp_path, monkeypatch, variable, files, expected
):
    for name, text in (files | {"membership": "3:cpu:/docker/a\n0::/pod/box\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cpus, "_GROUPS", tmp_path)
    monkeypatch.setattr(cpus, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert cpus.thread_count() == expected


def test_a_worker_gets_the_networks_that_were_loaded(tmp_path):
    copy = shutil.copytree(TESTS / "stored/4/classifier-export", tmp_path / "copy")
    first = Classifier.load(copy)
    (copy / "encoder-1.onnx").rename(tmp_path / "moved")
    assert pickle.loads(pickle.dumps(first))(["An owl."]) == first(["An owl."])
    (tmp_path / "moved").write_bytes(b"another network")
    with pytest.raises(UserError, match="overwritten after it was loaded"):
        pickle.dumps(first)
