"""Environments for the libraries that we are compared with."""

import site
import subprocess
import sys
import venv
from pathlib import Path


def peer_python(folder: Path, requirements: list[str], apart: bool = False) -> str:
    """Unless it is `apart`, it sees this one's packages, so that both sides use the same torch."""
    python, done = folder / "bin" / "python", folder / ".installed"
    if not done.exists():
        venv.create(folder, clear=True, with_pip=True)
        if not apart:
            packages = next(folder.glob("lib/*/site-packages"))
            (packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
        install = [str(python), "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        subprocess.run([*install, *requirements], check=True, stdout=sys.stderr)
        done.touch()
    return str(python)
