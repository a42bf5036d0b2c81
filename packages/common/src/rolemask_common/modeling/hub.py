"""A model's files from the hub. A copy that is already here is used without asking."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    RemoteEntryNotFoundError,
)
from huggingface_hub.file_download import repo_folder_name

from rolemask_common.basics.errors import UserError

_SILENT_SECONDS = 30


def snapshot(
    name: str,
    revision: str | None,
    patterns: list[str],
    complete: Callable[[Path], bool],
    online: bool = True,
) -> Path:
    fetch = partial(snapshot_download, name, allow_patterns=patterns, ignore_patterns=["*/*"])
    with _explained(name), suppress(FileNotFoundError):
        if complete(folder := Path(fetch(revision=revision, local_files_only=True))):
            return folder
    try:
        with _explained(name):
            if not online:
                raise FileNotFoundError(name)
            return Path(fetch(revision=revision or _latest_commit(name)))
    except UserError:
        # A download by commit leaves no trace of which commit the name alone stands for.
        cached = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"))
        here = [folder for folder in cached.glob("snapshots/*") if complete(folder)]
        if revision or not here:
            raise
        if len(here) > 1:
            commits = ", ".join(sorted(folder.name for folder in here))
            raise UserError(
                f"model {name}: the hub cannot be asked which of the commits here is the latest. "
                f"Name one with model.revision: {commits}"
            ) from None
        return here[0]


def _latest_commit(name: str) -> str:
    """The one that serves its configuration. A mirror's API may name one that the mirror lacks."""
    # This asks once, where the download would go on asking a silent hub for minutes.
    get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=_SILENT_SECONDS)
    return Path(hf_hub_download(name, "config.json")).parent.name


def optional_file(name: str, commit: str, file: str, online: bool = True) -> Path | None:
    """A file that the model may not have. Another program's copy of it may merely lack it."""
    if cached := try_to_load_from_cache(name, file, revision=commit):
        return Path(cached) if isinstance(cached, str) else None
    with _explained(name), suppress(RemoteEntryNotFoundError):
        return Path(hf_hub_download(name, file, revision=commit, local_files_only=not online))
    return None


def _bound_waiting(request: Any) -> None:
    limits = request.extensions["timeout"].items()
    request.extensions["timeout"] = {kind: limit or _SILENT_SECONDS for kind, limit in limits}


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Within this block the client gives up on a silent server, and a failure gets its cause."""
    hooks = get_session().event_hooks["request"]
    hooks.append(_bound_waiting)
    try:
        yield
    except HFValidationError as error:
        raise UserError(f"model {name}: no such folder, and not a hub name") from error
    except Exception as error:
        if (cause := _hub_failure(error)) is None:
            raise
        raise UserError(f"model {name}: {cause}") from error
    finally:
        hooks.remove(_bound_waiting)


def _hub_failure(error: BaseException) -> str | None:
    """The client wraps the real cause in others, which all say that there is no network."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, GatedRepoError):
            return "it is gated. Accept its terms on its page of the hub, and run hf auth login"
        if isinstance(cause, RemoteEntryNotFoundError):
            return "not a transformers model, since it has no config.json"
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code == 429:
            wait = cause.response.headers.get("Retry-After", "")
            when = f"in {wait} seconds" if wait.isdecimal() else "later"
            return f"the hub limits the rate of requests (HTTP 429). Try again {when}, or log in"
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            if status == 401 and "authorization" in cause.response.request.headers:
                return "the hub refuses your token (HTTP 401). Check HF_TOKEN, or run hf auth login"
            if status >= 500:
                return f"the hub is failing (HTTP {status}). Try again later"
            return (
                f"no such folder, and the hub has no such model or revision for you (HTTP {status})"
            )
    names = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    if names & {"RemoteProtocolError", "ReadError"} or "Consistency check failed" in str(error):
        return "the download was cut short. Type the command again"
    unanswered = {"TransportError", "TimeoutError", "OfflineModeIsEnabled"}
    if isinstance(error, FileNotFoundError) or names & unanswered:
        return (
            "not a folder, not downloaded yet, and the hub did not give it. "
            "Check the name and the network, or run the download command where there is one"
        )
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
