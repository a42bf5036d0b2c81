"""Japanese semantic role labelling. The names here are the public API."""

from typing import TYPE_CHECKING

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.lazy_names import lazy_names
from srl_decoder.corpus.readers import read_records
from srl_decoder.corpus.records import Argument, Omitted, Record, Span

if TYPE_CHECKING:
    from srl_decoder.inference.labeller import Labeller
    from srl_decoder.model.methods import Method
    from srl_decoder.model.options import Option

__all__ = [
    "Argument",
    "Labeller",
    "Method",
    "Omitted",
    "Option",
    "Record",
    "Span",
    "UserError",
    "read_records",
]
__getattr__ = lazy_names(
    __name__,
    {"Labeller": "inference.labeller", "Method": "model.methods", "Option": "model.options"},
)
