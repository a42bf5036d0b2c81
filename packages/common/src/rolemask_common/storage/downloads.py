"""The public corpora: from the mirror if there is one, else downloaded. Always checked."""

import csv
import os
from pathlib import Path

from rolemask_common.errors import UserError, note
from rolemask_common.progress import progress
from rolemask_common.storage.cache import cache_root
from rolemask_common.storage.files import file_digest

MANIFEST = Path(__file__).parents[1] / "manifest.tsv"


def fetch_corpus(name: str) -> list[Path]:
    with MANIFEST.open(encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file, delimiter="\t") if r["path"].startswith(f"{name}/")]
    paths = []
    with progress(f"Fetching {name}", len(rows)) as bar:
        for row in rows:
            paths.append(fetch(**row))
            bar.update()
    return paths


def fetch(path: str, sha256: str, url: str) -> Path:
    mirror = os.environ.get("ROLEMASK_DATA")
    if mirror and (mirrored := Path(mirror, path)).is_file():
        if file_digest(mirrored) != sha256:
            raise UserError(f"{mirrored}: its checksum is not that of the published file")
        return mirrored
    target = cache_root() / "downloads" / path
    if target.is_file() and file_digest(target) == sha256:
        return target

    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, f"sha256:{sha256}", fname=target.name, path=target.parent)
    except requests.RequestException as error:
        if mirror:
            note(f"ROLEMASK_DATA is {mirror}, which has no {path}")
        raise UserError(
            f"{url} could not be downloaded ({type(error).__name__}). Run the download command "
            "where there is a network, or name a mirror in ROLEMASK_DATA"
        ) from error
    except ValueError as error:
        raise UserError(f"{url}: the download has the wrong checksum; try again") from error
    return target
