"""The LightningCLI behind fit, validate, test and predict."""

import logging
import os
import re
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError
from jsonargparse.typing import NonNegativeFloat
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.cli import ArgsType, LightningArgumentParser, LightningCLI
from lightning.pytorch.strategies import DDPStrategy

from rolemask_common.basics.errors import UserError, require_positive
from rolemask_common.basics.specs import arguments_by_name, with_whole_paths
from rolemask_common.config.command_line import CommandLine
from rolemask_common.config.files import SECTIONS, locate
from rolemask_common.modeling import cluster, hardware
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.provenance import code, plugins
from rolemask_common.training import refusals
from rolemask_common.training.callbacks import Checkpoints, Deadline, ReturnMemory
from rolemask_common.training.lightning_internals import without_requeue_checkpoints
from rolemask_common.training.pipeline import SomePipeline
from rolemask_common.training.program import Program

_PLACEMENT = ("accelerator", "precision", "devices", "num_nodes", "plugins", "max_time")
"""The Trainer's options that `plain_trainer` works out."""
_TRAINER_DEFAULTS = {
    "devices": 1,
    "max_epochs": 3,
    "num_sanity_val_steps": 0,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}
_NOT_SETTINGS = re.compile(
    r"trainer\.(accelerator|strategy|devices|num_nodes|logger|profiler|default_root_dir"
    r"|enable_\w+|log_every_n_steps|max_time)|model\.(backbone|revision|compile)"
)


def quieten_lightning() -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", "predict returned None")
    warnings.filterwarnings("ignore", module=r"lightning\.pytorch\.utilities\._pytree")


class Configuration(LightningCLI):
    """Parses a configuration and builds its pipeline. No weights or data are touched yet."""

    pipeline: SomePipeline

    def __init__(
        self, program: Program, command: str, arguments: Sequence[str] | dict[str, object]
    ) -> None:
        self.program, self.command = program, command
        quieten_lightning()
        # Texts are tokenised one at a time, and a loader's worker would warn about the threads.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        super().__init__(
            save_config_callback=None,
            trainer_defaults=_TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_kwargs={
                "prog": f"{program.name} {command}",
                "usage": "%(prog)s [--config FILE] [--OPTION VALUE ...]",
                "description": "The options of the run, the model and the data; then Lightning's.",
                "exit_on_error": False,
                "allow_abbrev": False,
            },
            args=arguments if isinstance(arguments, dict) else list(arguments),
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """`model` and `data` are plain settings. The modules are built later, in `assemble`."""
        pipeline = self.program.pipeline()
        parser.add_class_arguments(pipeline.model_class, "model", sub_configs=True)
        parser.add_class_arguments(pipeline.data_class, "data", sub_configs=True)
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{name}": v for name, v in self.trainer_defaults.items()})

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        def add(name: str, kind: object, default: object, *, help: str) -> None:
            parser.add_argument(f"--{name}", type=kind, default=default, help=help)

        add(
            "output",
            str | None,
            None,
            help="The run folder. By default it is named by the settings.",
        )
        add("overwrite", bool, False, help="Replace a run that has other settings.")
        add("run_test", bool, True, help="Whether fit scores the test split. test can do it later.")
        add(
            "checkpoint_minutes",
            NonNegativeFloat | None,
            None,
            help="The time between checkpoints. By default 5, and on a CPU each epoch's end too.",
        )
        add(
            "model_dir",
            str | None,
            None,
            help="The model to evaluate. By default, the one in output.",
        )
        add("ckpt_path", str | None, None, help="A checkpoint to resume from or to evaluate.")
        add("backbone", str | None, None, help="Where the evaluated model's backbone has moved to.")
        add("encoding", str | None, None, help="Short for --data.encoding.")
        add("sweep", dict | None, None, help="An experiment's conditions. Only sweep reads them.")

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        line = CommandLine.read(args if isinstance(args, list) else [])
        try:
            self.config = (
                parser.parse_object(args) if isinstance(args, dict) else line.parse(parser)
            )
        except ArgumentError as error:
            refusals.refuse_sections(str(error))
            raise UserError(locate(str(error), line.files)) from None
        if line.run_folder:
            # The folder may have moved since its config.yaml named it.
            self.config.output = str(line.run_folder)
        seed = self.config.seed_everything
        if not 0 <= seed < 2**32:
            raise UserError(f"seed_everything must be from 0 to {2**32 - 1}, not {seed}")
        if self.config.backbone and self.command == "fit":
            raise UserError("--backbone is for a trained model. To train, use --model.backbone")
        if self.config.model_dir and self.command == "fit":
            raise UserError(
                "--model_dir names a model for validate, test or predict. "
                "fit starts from --model.backbone, or goes on from --ckpt_path"
            )
        if self.config.encoding:
            self.config.data.encoding = self.config.encoding
        self.config.sweep = self.config.encoding = None

    def instantiate_classes(self) -> None:
        tests = self.command == "fit" and self.config.run_test
        refusals.refuse_options(self.config.trainer, self.parser.get_defaults().trainer, tests)
        if self.config.trainer.max_steps < 1 and (self.config.trainer.max_epochs or 0) < 1:
            raise UserError("trainer.max_epochs or trainer.max_steps must be above 0")
        require_positive(
            "trainer", check_val_every_n_epoch=self.config.trainer.check_val_every_n_epoch
        )
        for callback in _listed(self.config.trainer.callbacks):
            code.watch(callback["class_path"].rpartition(".")[0])
        self.config_init = self.parser.instantiate(self.config)
        self.seed = int(self.config.seed_everything)
        sections = self.config_init.model, self.config_init.data
        self.pipeline = self.program.pipeline()(*sections, self.seed)
        refusals.vet_callbacks(_listed(self.config_init.trainer.callbacks), self.pipeline.scores)

    def plain(self) -> dict[str, Any]:
        """The whole configuration, as `fit --config` reads it."""
        config = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        once = ("overwrite", "model_dir", "ckpt_path", "backbone", "encoding", "sweep")
        return {key: value for key, value in config.items() if key not in once}

    def portable(self) -> dict[str, Any]:
        """The same with the backbone's revision and whole paths, for any folder and any day."""
        config, pipeline = self.plain(), self.pipeline
        model, data, backbone = config["model"], config["data"], pipeline.backbone()
        model |= {name: with_whole_paths(value) for name, value in model.items()}
        model |= {"backbone": backbone.name, "revision": backbone.revision, **pipeline.model.paths}
        for name in ("corpus", "train", "validation", "test", "unlabelled"):
            if isinstance(value := data.get(name), list):
                data[name] = list(map(pipeline.data.whole_path, value))
            elif value:
                data[name] = pipeline.data.whole_path(value)
        return config | {"output": os.path.abspath(config["output"])}

    @cached_property
    def plug_ins(self) -> list[str]:
        """The class paths of the user's own code."""
        specs = [spec for own in self.pipeline.plug_ins().values() for spec in _listed(own)]
        callbacks = [one["class_path"] for one in _listed(self.config.trainer.callbacks)]
        return plugins.outside([*specs, *callbacks])

    def settings(self) -> dict[str, object]:
        """The options that decide a run's result, by dotted name, and their plug-ins' arguments."""
        config = self.plain()
        flat = {
            f"{group}.{name}": value
            for group in SECTIONS
            for name, value in config[group].items()
            if not (group == "data" and name in self.pipeline.data.incidental)
        }
        for option, specs in self.pipeline.plug_ins().items():
            flat |= arguments_by_name(option, specs)
        return {name: value for name, value in flat.items() if not _NOT_SETTINGS.fullmatch(name)}

    def trainer_options(self) -> dict[str, object]:
        """Their defaults. A newer Lightning may have options that a stored run could not set."""
        return {f"trainer.{n}": v for n, v in self.parser.get_defaults().trainer.items()}

    @cached_property
    def runtime(self) -> Runtime:
        """The device and the precision, before any rank is started."""
        device = hardware.pick_device(self.config.trainer.accelerator)
        precision = str(self.config.trainer.precision or hardware.suited_precision(device))
        named = [p for p in hardware.PRECISIONS if precision in (p, p.partition("-")[0])]
        if not named:
            raise UserError(f"trainer.precision must be one of {', '.join(hardware.PRECISIONS)}")
        packing = self.pipeline.data.packing
        return Runtime(
            device, named[0], packing=device.type == "cuda" if packing is None else packing
        )

    def checkpoints(self, path: Path) -> Checkpoints:
        if (minutes := self.config.checkpoint_minutes) is not None:
            return Checkpoints(path, 60 * minutes)
        # On a GPU, writing a checkpoint can take longer than an epoch does.
        return Checkpoints(path, each_epoch=self.runtime.device.type == "cpu")

    @cached_property
    def devices(self) -> int:
        """How many devices a run takes on each machine."""
        asked, device = self.config.trainer.devices, self.runtime.device
        if asked in ("auto", -1, "-1"):
            return torch.cuda.device_count() if device.type == "cuda" else 1
        if not str(asked).isdecimal() or int(asked) < 1:
            raise UserError("trainer.devices is a count. Choose GPUs with CUDA_VISIBLE_DEVICES")
        hardware.check_count(device, int(asked))
        return int(asked)

    @cached_property
    def _deadline(self) -> list[Deadline]:
        try:
            seconds = Timer(self.config_init.trainer.max_time).time_remaining()
        except MisconfigurationException as error:
            raise UserError(f"trainer.max_time: {error}") from error
        return [] if seconds is None else [Deadline(seconds)]

    def make_trainer(self, callbacks: list[Callback], **options: Any) -> Trainer:
        own = self.config_init.trainer
        arguments: dict[str, Any] = {
            **{name: value for name, value in own.items() if name not in _PLACEMENT},
            "max_epochs": own.max_epochs or -1,
            "callbacks": [*_listed(own.callbacks), *callbacks],
        }
        return self.plain_trainer(**arguments | options)

    def plain_trainer(self, *, alone: bool = False, **options: Any) -> Trainer:
        """One with the run's precision and, unless it is `alone`, its devices, but no more."""
        config = self.config.trainer
        launched = hardware.launched_ranks()
        nodes, devices = (1, 1) if alone else launched or (config.num_nodes, self.devices)
        if launched and str(config.devices) not in ("auto", "-1", "1", str(devices)):
            raise UserError(
                f"trainer.devices is {config.devices}; {devices} ranks a node were started"
            )
        if config.strategy not in ("auto", "ddp"):
            raise UserError("trainer.strategy must be auto or ddp")
        options["strategy"] = "auto"
        if launched or nodes * devices > 1:
            # No buffer changes in training, and ranks must not meet in each forward pass.
            options["strategy"] = DDPStrategy(forward_sync_buffers=False)
            if "OMP_NUM_THREADS" not in os.environ:
                os.environ["OMP_NUM_THREADS"] = str(max(1, hardware.cores() // devices))
                torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
        trims = [ReturnMemory()] if self.runtime.device.type == "cpu" else []
        options["callbacks"] = [*self._deadline, *trims, *_listed(options.get("callbacks"))]
        placed = cluster.place(nodes, devices, self.runtime.device)
        arguments: dict[str, Any] = {
            **_TRAINER_DEFAULTS,
            "accelerator": self.runtime.device.type,
            "precision": self.runtime.precision,
            "devices": placed.devices,
            "num_nodes": placed.nodes,
            "plugins": [*_listed(self.config_init.trainer.plugins), placed.environment],
            **options,
        }
        try:
            return without_requeue_checkpoints(Trainer(**arguments))
        except (MisconfigurationException, ValueError) as error:
            raise UserError(str(error)) from error


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
