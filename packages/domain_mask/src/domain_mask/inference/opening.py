"""Which of the two runtimes opens a model folder."""

from collections.abc import Sequence

from domain_mask.auto.blend import Blend
from domain_mask.auto.stored_blend import PROGRAM
from domain_mask.inference.with_onnx import open_export
from domain_mask.model.tuned import Tuned
from rolemask_common.basics.errors import needing_training_libraries, note
from rolemask_common.modeling.onnx_networks import refuse_options
from rolemask_common.storage.files import StrPath
from rolemask_common.storage.model_files import is_export, model_folder


def open_model(
    folder: StrPath,
    backbone: str | Sequence[str] | None,
    device: str | None,
    windows: bool,
    cache: bool = False,
) -> Tuned | Blend:
    """With `cache`, a blend in torch keeps its encoders' states, for texts that will come again."""
    own = model_folder(folder)
    if is_export(own, PROGRAM):
        refuse_options(own, backbone, device)
        model = open_export(own)
    else:
        with needing_training_libraries("A classifier that is no export"):
            from domain_mask.inference.with_torch import open_in_torch

            model = open_in_torch(folder, backbone, device, cache)
    if isinstance(model, Blend) and not windows:
        note(f"{own} is a blend, which reads the whole of every text")
    return model
