"""W&B, as a mirror of the run and sweep folders that a run never depends on."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning.pytorch.loggers import WandbLogger

from rolemask_common.basics.errors import note
from rolemask_common.reporting.document import Document, Figure, Table
from rolemask_common.reporting.numbers import as_key, with_numbers
from rolemask_common.storage.files import digest
from rolemask_common.training.lightning_internals import drop_anonymous_option

if TYPE_CHECKING:
    from wandb import Settings

DEFAULT_PROJECT = "rolemask"
_GROUP_CHARACTERS = 120
_CONNECT_SECONDS = 20
_UPLOAD_SECONDS = 60


def _own_settings() -> "Settings":
    """What the client makes of the user's variables, and of `wandb offline` and its like."""
    import wandb

    folder = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    settings = wandb.Settings(settings_system=str(folder / "settings"), silent=True)
    settings.root_dir = os.environ.get("WANDB_DIR") or os.getcwd()
    settings.update_from_system_settings()
    settings.update_from_env_vars({name: value for name, value in os.environ.items() if value})
    return settings


def project_name() -> str:
    return _own_settings().project or DEFAULT_PROJECT


def group_name(names: Mapping[str, str], data_title: str, settings: object) -> str:
    """Runs share a group only if they differ in nothing but their seed."""
    parts = (names.get("experiment"), data_title.partition(" (")[0], names["group"])
    readable = "/".join([*filter(None, parts), names["condition"]])
    return f"{readable[-_GROUP_CHARACTERS:]}-{digest([readable, settings])[:6]}"


def has_key() -> bool:
    settings = _own_settings()
    if settings.api_key or settings.identity_token_file:
        return True
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import read_netrc_auth

    try:
        return bool(read_netrc_auth(host=settings.base_url))
    except AuthenticationError:
        return False


def choose_mode() -> str:
    if os.environ.get("WANDB_MODE") == "disabled":
        return "disabled"
    try:
        mode = _own_settings().mode
    except Exception as error:
        note(f"W&B's settings cannot be read ({type(error).__name__}); the run goes on without it")
        return "disabled"
    return "offline" if mode == "dryrun" or (mode == "online" and not has_key()) else mode


@contextmanager
def offline_unless_asked() -> Iterator[None]:
    """For private data: having logged in once is no request to send it. WANDB_MODE is one."""
    goes_online = not os.environ.get("WANDB_MODE") and choose_mode() not in ("offline", "disabled")
    if goes_online:
        os.environ["WANDB_MODE"] = "offline"
    try:
        yield
    finally:
        if goes_online:
            del os.environ["WANDB_MODE"]


class Mirror(WandbLogger):
    """A logger that falls silent when the client fails."""

    failed = False

    @property
    def resumed(self) -> bool:
        return bool(self.experiment.resumed)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        named = {as_key(name): value for name, value in metrics.items()}
        self.attempt(partial(super().log_metrics, named, step))

    def log_summary(self, values: Mapping[str, float]) -> None:
        self.attempt(lambda: self.experiment.summary.update(values))

    def attempt(self, call: Callable[[], object]) -> None:
        try:
            if not self.failed:
                call()
        except Exception as error:
            self.failed = True
            note(f"W&B has failed ({type(error).__name__}); the run goes on without it")


def _teardown() -> None:
    import wandb

    with suppress(Exception):
        wandb.teardown()
    # A run that could not finish would be taken up by the next logger.
    wandb.run = None


@contextmanager
def tracked(
    folder: Path,
    group: str,
    name: str,
    run_id: str | None,
    config: Mapping[str, object],
    enabled: bool = True,
    job_type: str = "fit",
) -> Iterator[Mirror | None]:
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
        run = logger.experiment
        offline, files = run.offline, Path(run.dir).parent
        try:
            run.finish(exit_code=status)
        except Exception as error:
            note(f"W&B did not finish ({type(error).__name__}); the run's own files are whole")
            offline = True
        _teardown()
        if offline:
            note(f"To send this to W&B: wandb sync {shlex.quote(str(files))}")


def _start(mode: str, folder: Path, options: dict[str, Any]) -> Mirror | None:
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
            logger = Mirror(
                save_dir=folder,
                project=project_name(),
                mode=attempt,
                resume=None if attempt == "offline" else "allow",
                settings=settings,
                **options,
            )
            drop_anonymous_option(logger)
            logger.experiment  # noqa: B018 (starts the run)
            return logger
        except Exception as error:
            # The error's text is left out, because it can quote the key.
            note(f"W&B could not start {attempt} ({type(error).__name__}); the run goes on")
            _teardown()
    return None


def log_summary(
    document: Document, folder: Path, experiment: str, config: Mapping[str, object]
) -> None:
    """One run for a whole sweep, with its report's tables and figures."""
    name = f"summary of {document.title}"
    group = f"{experiment[-_GROUP_CHARACTERS:]}/summary"
    with tracked(folder, group, name, None, config, job_type="summary") as logger:
        if logger is None:
            return
        for part in document.parts:
            if isinstance(part, Table) and not part.quotes_texts:
                logger.attempt(partial(logger.log_table, part.key, *with_numbers(part)))
            elif isinstance(part, Figure):
                image = [str(part.save(folder, "png"))]
                logger.attempt(partial(logger.log_image, part.key, image, caption=[part.title]))
