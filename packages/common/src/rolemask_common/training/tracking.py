"""W&B, as a mirror of the run and sweep folders that a run never depends on."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from rolemask_common.errors import note
from rolemask_common.reporting.document import Document, Figure, Table

DEFAULT_PROJECT = "rolemask"
_CONNECT_SECONDS = 20
_UPLOAD_SECONDS = 60


def project_name() -> str:
    return os.environ.get("WANDB_PROJECT") or DEFAULT_PROJECT


def has_key() -> bool:
    from requests.utils import get_netrc_auth

    env = os.environ
    host = env.get("WANDB_BASE_URL") or "https://api.wandb.ai"
    return bool(
        env.get("WANDB_API_KEY") or env.get("WANDB_IDENTITY_TOKEN_FILE") or get_netrc_auth(host)
    )


def choose_mode() -> str:
    mode = os.environ.get("WANDB_MODE") or "online"
    return "offline" if mode == "dryrun" or (mode == "online" and not has_key()) else mode


@contextmanager
def tracked(
    folder: Path,
    group: str,
    name: str,
    run_id: str | None,
    config: Mapping[str, object],
    enabled: bool = True,
    job_type: str = "fit",
) -> Iterator[WandbLogger | None]:
    """A logger whose run has started, or None where W&B is off or cannot start."""
    mode = choose_mode() if enabled else "disabled"
    options = {"group": group, "name": name, "id": run_id, "config": config, "job_type": job_type}
    logger = None if mode == "disabled" else _start(mode, folder, options)
    if logger is None:
        yield None
        return
    status = 1
    try:
        yield logger
        status = 0
    finally:
        import wandb

        run = logger.experiment
        offline, files = run.offline, Path(run.dir).parent
        try:
            run.finish(exit_code=status)
        except Exception as error:
            note(f"W&B did not finish ({type(error).__name__}); the run's own files are whole")
            offline = True
        wandb.teardown()
        if offline:
            note(f"To send this to W&B: wandb sync {shlex.quote(str(files))}")


def _start(mode: str, folder: Path, options: dict[str, Any]) -> WandbLogger | None:
    # The client would otherwise report its own errors to its makers, even when it is offline.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    for attempt in dict.fromkeys([mode, "offline"]):
        try:
            settings = wandb.Settings(
                silent=True,
                console="off",
                init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", _CONNECT_SECONDS)),
                finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT", _UPLOAD_SECONDS)),
                finish_timeout_raises=True,
            )
            logger = WandbLogger(
                save_dir=folder,
                project=project_name(),
                mode=attempt,
                resume=None if attempt == "offline" else "allow",
                settings=settings,
                **options,
            )
            # Lightning passes an option that the client has dropped and warns about.
            logger._wandb_init.pop("anonymous", None)
            logger.experiment  # noqa: B018 (starts the run)
            return logger
        except Exception as error:
            # The error's text is left out, because it can quote the key.
            note(f"W&B could not start {attempt} ({type(error).__name__}); the run goes on")
            wandb.teardown()
    return None


def log_summary(document: Document, folder: Path, config: Mapping[str, object]) -> None:
    """One run for a whole sweep, with its report's tables and figures."""
    name = f"summary of {document.title}"
    with tracked(folder, "summary", name, None, config, job_type="summary") as logger:
        if logger is None:
            return
        for part in document.parts:
            if isinstance(part, Table):
                logger.log_table(part.key, columns=part.header, data=part.rows)
            elif isinstance(part, Figure):
                logger.log_image(part.key, [str(part.save(folder, "png"))], caption=[part.title])
