"""What a killed writer leaves goes with the next write beside it, and nothing else does."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from rolemask_common.storage.files import write_text

WRITER = """
import sys
from pathlib import Path
from rolemask_common.storage.ownership import replacing
with replacing(Path(sys.argv[1])) as scratch:
    (scratch / "half").write_text("written")
    print(flush=True)
    input()
"""


@contextmanager
def writing(folder):
    command, pipe = [sys.executable, "-c", WRITER, str(folder)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


def age(path):
    for part in (path, *path.rglob("*")):
        os.utime(part, (0, 0))


@pytest.mark.parametrize("name", ["new-folder", "."])
def test_a_writers_folder_stays_while_it_lives_and_goes_when_it_is_killed(tmp_path, name):
    with writing(tmp_path / name):
        (partial,) = tmp_path.iterdir()
        age(partial)
        write_text(tmp_path / "a", "")
        assert list(partial.rglob("half"))
        partial.touch()
    write_text(tmp_path / "a", "")
    assert os.listdir(tmp_path) == ["a"]


def test_with_no_lock_to_ask_it_goes_after_a_day(tmp_path, monkeypatch):
    with writing(tmp_path):
        (tmp_path / f".{'0' * 32}.partial").write_text("from a release that took no lock")
    monkeypatch.setattr("socket.gethostname", lambda: "another-node")
    (tmp_path / ".notes.partial").write_text("a user's")
    write_text(tmp_path / "a", "")
    assert len(os.listdir(tmp_path)) == 4
    age(tmp_path)
    write_text(tmp_path / "a", "")
    assert sorted(os.listdir(tmp_path)) == [".notes.partial", "a"]
