"""Labelling a stream: in several processes, through a pipe, and inside Dask."""

import csv
import io
import os
import re
import select
import subprocess
import sys
import time
from argparse import Namespace

import psutil
import pytest

from rolemask_common.storage.tables import InputText
from srl_decoder import Labeller, read_records
from srl_decoder.inference import jobs
from srl_decoder.inference.reading import Request
from support import ROOT, TESTS, finish, read_lines, write_lines

EXPORT = TESTS / "stored/4/labeller-export"
TEXTS = list(dict.fromkeys(record.text for record in read_records("sample")))
WITHOUT_TORCH = """
import sys
for name in ("torch", "transformers", "onnx", "sklearn", "scipy", "rich", "psutil"):
    sys.modules[name] = None
from srl_decoder.inference import jobs
jobs.CHUNK_CHARACTERS, jobs.os.cpu_count = 100, lambda: 3
from srl_decoder.cli import main
sys.exit(main(sys.argv[1:]))
"""


def run(*arguments):
    """As rolemask-lite would, and in many small chunks."""
    command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments), "--model", EXPORT]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=200)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("on_error", ["skip", "stop"])
def test_jobs_give_what_one_process_does_with_conversations_and_a_bad_row(tmp_path, on_error):
    rows = [f"{n // 7},{'AB'[n % 2]},{'' if n == 50 else text}" for n, text in enumerate(TEXTS)]
    (file := tmp_path / "talk.csv").write_text("\n".join(["talk,who,text", *rows]), "utf-8")
    command = ["label", file, "--on-error", on_error]
    command += ["--speaker-column", "who", "--conversation-column", "talk"]
    status, printed, notes = alone = run(*command)
    assert (status, "line 52" in notes) == ({"skip": 1, "stop": 2}[on_error], True)
    assert printed.count("\n") >= 50
    assert run(*command, "--jobs", 3) == alone


def test_only_a_few_chunks_are_read_ahead_of_the_one_that_is_printed(monkeypatch):
    monkeypatch.setattr(jobs, "CHUNK_CHARACTERS", 60)
    read, labeller = [], Labeller.load(EXPORT)

    def texts():
        for line in range(1, 301):
            read.append(line)
            yield InputText("猫が走る。", line, "", {})

    def request(text):
        return Request(text.text, "", text.line)

    with jobs.workers(labeller, 2) as pool:
        options = Namespace(file=__file__, on_error="stop")
        answers = jobs.AnsweredByWorkers(options, texts(), request, pool, 2)
        seen = [(records[0].line, len(read)) for _, records in answers]
    assert [line for line, _ in seen] == read
    assert max(ahead - line for line, ahead in seen) <= 60


def next_line(process):
    assert select.select([process.stdout], [], [], 120)[0], "nothing came"
    return process.stdout.readline().decode()


def start(srl, count):
    flags = ["--model", EXPORT, "--format", "csv", "--jobs", count]
    return srl.start("label", "-", *flags, stdin=subprocess.PIPE, encoding=None, bufsize=0)


@pytest.mark.parametrize("count", [1, 2])
def test_a_tables_rows_come_out_of_a_pipe_before_its_input_ends(srl, count):
    with start(srl, count) as process:
        printed = ""
        for text, lines in (("猫が走る。", 2), ("犬が鳴いた。", 1)):
            process.stdin.write(f"{text}\n".encode())
            printed += "".join(next_line(process) for _ in range(lines))
        assert finish(process) == b""
    rows = csv.DictReader(io.StringIO(printed))
    assert [(row["line"], row["normal_form"]) for row in rows] == [("1", "走る"), ("2", "鳴く")]


@pytest.mark.skipif(os.cpu_count() < 2, reason="one CPU gets no workers")
@pytest.mark.parametrize("killed", ["worker", "parent"])
def test_a_killed_process_leaves_none_waiting(srl, killed):
    with start(srl, 2) as process:
        process.stdin.write("猫が走る。\n".encode())
        next_line(process)
        workers = psutil.Process(process.pid).children()
        assert len(workers) == 2
        (workers[0] if killed == "worker" else process).kill()
        while killed == "worker" and workers[0].is_running():
            time.sleep(0.05)
        # This returns only when every process has let go of the pipes.
        _, notes = process.communicate("犬が鳴いた。\n".encode(), timeout=120)
    if killed == "worker":
        assert (process.returncode, b"fewer --jobs" in notes) == (2, True)


def test_jobs_are_not_for_a_gpu(srl, tmp_path):
    (file := tmp_path / "a.txt").write_text("猫が走る。", "utf-8")
    assert "for CPUs" in srl.refuses("label", file, "--jobs", 2, "--device", "cuda")
    assert "above 0" in srl.refuses("label", file, "--jobs", 0)


@pytest.mark.slow
def test_the_manuals_dask_example(tmp_path):
    manual = (ROOT / "docs/production.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python3\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "label_all.py").write_text(example, "utf-8")
    (tmp_path / "labeller").symlink_to(EXPORT)
    (tmp_path / "texts").mkdir()
    posts = [{"id": number, "text": text} for number, text in enumerate(TEXTS, 1)]
    write_lines(tmp_path / "texts/a.jsonl", posts[:30])
    write_lines(tmp_path / "texts/b.jsonl", posts[30:])
    subprocess.run([sys.executable, "label_all.py"], cwd=tmp_path, check=True, timeout=240)
    found = [row for file in sorted(tmp_path.glob("events/*")) for row in read_lines(file)]
    expected = Labeller.load(EXPORT).events(TEXTS)
    for row in expected:
        row["id"] = row.pop("line")
    assert found == expected
