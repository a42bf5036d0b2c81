"""Domain adaptation by token pseudo-likelihood masking. The names here are the public API."""

from typing import TYPE_CHECKING

from rolemask_common.errors import UserError
from rolemask_common.exports import lazy_exports

if TYPE_CHECKING:
    from domain_mask.classifier import Classifier, Prediction
    from domain_mask.scoring import ScoredText, Scorer
    from domain_mask.strategies import Strategy
    from domain_mask.trainer_support import MaskingCollator, add_mask_probabilities

__all__ = [
    "Classifier",
    "MaskingCollator",
    "Prediction",
    "ScoredText",
    "Scorer",
    "Strategy",
    "UserError",
    "add_mask_probabilities",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "Classifier": "classifier",
        "Prediction": "classifier",
        "ScoredText": "scoring",
        "Scorer": "scoring",
        "Strategy": "strategies",
        "MaskingCollator": "trainer_support",
        "add_mask_probabilities": "trainer_support",
    },
)
