"""What decides a run's result, and how a stored run differs from the one that is asked for."""

from rolemask_common.basics.errors import UserError
from rolemask_common.config.command_line import is_pinned
from rolemask_common.provenance import code
from rolemask_common.storage.run_folder import RunFolder
from rolemask_common.training.configuration import Configuration
from rolemask_common.training.pipeline import SomeCorpus


def identify(configuration: Configuration, corpus: SomeCorpus) -> dict[str, object]:
    """All that decides a run's result, besides the code."""
    backbone, asked = configuration.pipeline.backbone(), configuration.pipeline.model.revision
    if is_pinned(asked) and asked != backbone.revision:
        raise UserError(
            f"the backbone {backbone.name} is no longer the one that model.revision names. "
            "To train on it anyway, add --model.revision null"
        )
    return {
        **configuration.settings(),
        "the seed": configuration.seed,
        "the data's hash": corpus.summary["hash"],
        "the backbone's revision": backbone.revision,
        **input_hashes(configuration, corpus),
    }


def input_hashes(configuration: Configuration, corpus: SomeCorpus) -> dict[str, str]:
    own = {"the hash of the data's own keys": corpus.extra_hash} if configuration.plug_ins else {}
    return configuration.pipeline.input_hashes(corpus) | own


def code_of(configuration: Configuration, start: code.Start) -> code.Code:
    return start.code | code.of_plug_ins(configuration.plug_ins)


def edits(folder: RunFolder, configuration: Configuration) -> list[str]:
    """What has changed in the stored run's plug-ins, or in the files that they read."""
    classes = configuration.plug_ins
    return code.plug_in_changes(folder.code(), classes) if classes else []
