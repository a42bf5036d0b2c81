"""The public corpora: from the mirror if there is one, else downloaded. Always checked."""

import csv
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rolemask_common.basics.errors import UserError, note
from rolemask_common.basics.progress import progress
from rolemask_common.storage.cache import cache_root
from rolemask_common.storage.files import file_digest

if TYPE_CHECKING:
    from requests import RequestException

MANIFEST = Path(__file__).parents[1] / "manifest.tsv"
ATTEMPTS = 4
MAX_WAIT = 300
"""The most seconds that a server may ask us to wait."""


def fetch_corpus(name: str) -> list[Path]:
    with MANIFEST.open(encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file, delimiter="\t") if r["path"].startswith(f"{name}/")]
    paths = []
    with progress(f"Fetching {name}", len(rows)) as bar:
        for row in rows:
            paths.append(fetch(**row))
            bar.update()
    return paths


def fetch(path: str, sha256: str | None, url: str) -> Path:
    """With no checksum, the caller checks the file's contents."""
    mirror = os.environ.get("ROLEMASK_DATA")
    if mirror and (mirrored := Path(mirror, path)).is_file():
        if sha256 not in (None, file_digest(mirrored)):
            raise UserError(f"{mirrored}: its checksum is not that of the published file")
        return mirrored
    target = cache_root() / "downloads" / path
    if target.is_file() and sha256 in (None, file_digest(target)):
        return target

    try:
        _download(url, sha256, target)
    except UserError:
        if mirror:
            note(f"ROLEMASK_DATA is {mirror}, which has no {path}")
        raise
    return target


def _download(url: str, sha256: str | None, target: Path) -> None:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    for attempt in range(1, ATTEMPTS + 1):
        try:
            pooch.retrieve(url, sha256, fname=target.name, path=target.parent)
            return
        except requests.RequestException as error:
            cause, advice, wait = _diagnose(error, attempt)
            if wait is None or wait > MAX_WAIT or attempt == ATTEMPTS:
                raise UserError(f"{url} could not be downloaded: {cause}. {advice}") from None
            note(f"{url}: {cause}. Trying again in {wait:.0f} seconds")
            time.sleep(wait)
        except ValueError as error:
            raise UserError(f"{url}: the download has the wrong checksum; try again") from error


def _diagnose(error: "RequestException", attempt: int) -> tuple[str, str, float | None]:
    """A failure's cause, what to do about it, and how long to wait if another try may work."""
    from requests.exceptions import ChunkedEncodingError
    from urllib3.exceptions import InvalidHeader, ProtocolError, ReadTimeoutError
    from urllib3.util import Retry

    wait: float = 2 ** (attempt - 1)
    again = "Type the command again later. The files that arrived are kept"
    if (response := error.response) is not None:
        status = response.status_code
        with suppress(InvalidHeader, KeyError):
            wait = Retry().parse_retry_after(response.headers["Retry-After"])
        if status == 429:
            cause = f"the server limits the rate of requests (HTTP 429), and asks for {wait:.0f} s"
            return cause, again, wait
        return f"the server answered HTTP {status}", again, wait if status >= 500 else None
    broken = any(isinstance(part, ProtocolError | ReadTimeoutError) for part in error.args)
    if broken or isinstance(error, ChunkedEncodingError):
        return "the download was cut short", again, wait
    advice = "Run the download command where there is a network, or name a mirror in ROLEMASK_DATA"
    return f"the server cannot be reached ({type(error).__name__})", advice, None
