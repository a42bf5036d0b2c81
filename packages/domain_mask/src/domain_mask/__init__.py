"""Domain adaptation by token pseudo-likelihood masking. The names here are the public API."""

from typing import TYPE_CHECKING

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.lazy_names import lazy_names

if TYPE_CHECKING:
    from domain_mask.from_python import train
    from domain_mask.inference.classifier import Classifier, Prediction
    from domain_mask.inference.scorer import ScoredText, Scorer
    from domain_mask.inference.trainer_support import MaskingCollator, add_mask_probabilities
    from domain_mask.methods.objectives import Objective
    from domain_mask.methods.regimes import Regime, Stage
    from domain_mask.methods.strategies import Strategy
    from domain_mask.methods.weightings import Weighting

__all__ = [
    "Classifier",
    "MaskingCollator",
    "Objective",
    "Prediction",
    "Regime",
    "ScoredText",
    "Scorer",
    "Stage",
    "Strategy",
    "UserError",
    "Weighting",
    "add_mask_probabilities",
    "train",
]
__getattr__ = lazy_names(
    __name__,
    {
        "train": "from_python",
        "Classifier": "inference.classifier",
        "Prediction": "inference.classifier",
        "ScoredText": "inference.scorer",
        "Scorer": "inference.scorer",
        "Strategy": "methods.strategies",
        "Objective": "methods.objectives",
        "Weighting": "methods.weightings",
        "Regime": "methods.regimes",
        "Stage": "methods.regimes",
        "MaskingCollator": "inference.trainer_support",
        "add_mask_probabilities": "inference.trainer_support",
    },
)
