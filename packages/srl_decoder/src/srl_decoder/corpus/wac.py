"""The Wikipedia Annotated Corpus of Kyoto University, in its own splits."""

import hashlib
import tarfile
from pathlib import PurePosixPath

from rolemask_common.basics.errors import UserError
from rolemask_common.storage.downloads import fetch
from srl_decoder.corpus.knp import read_knp
from srl_decoder.corpus.records import Record

_ARCHIVE = "7d87af5ebb4ddb5aca5b6b99f00d66cfa239c570.tar.gz"
_URL = f"https://github.com/ku-nlp/WikipediaAnnotatedCorpus/archive/{_ARCHIVE}"
_CONTENTS = "38c31e91d7719fcbdf53e28427f140cecc5ad20366891d9ca1d58da9ca6d4d08"
"""The SHA-256 of the KNP files in order. GitHub does not keep an archive's own bytes stable."""
_SPLITS = {"train": "train.id", "validation": "dev.id", "test": "test.id"}


def read_splits() -> dict[str, list[Record]]:
    path = fetch(f"wac/{_ARCHIVE}", None, _URL)
    try:
        with tarfile.open(path, "r|gz") as archive:
            files = {
                PurePosixPath(member.name).name: file.read()
                for member in archive
                if member.name.endswith((".knp", ".id")) and (file := archive.extractfile(member))
            }
    except (tarfile.TarError, EOFError):
        files = {}
    documents = b"".join(files[name] for name in sorted(files) if name.endswith(".knp"))
    if hashlib.sha256(documents).hexdigest() != _CONTENTS:
        raise UserError(f"{path}: these are not the published documents. Delete it, and try again")
    return {
        split: [
            record
            for name in map("{}.knp".format, files[ids].decode().split())
            for record in read_knp(enumerate(files[name].decode().split("\n"), 1), name)
        ]
        for split, ids in _SPLITS.items()
    }
