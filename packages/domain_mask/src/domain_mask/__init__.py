"""Domain adaptation by token pseudo-likelihood masking. The names here are the public API."""

from typing import TYPE_CHECKING

from rolemask_common.basics.errors import UserError
from rolemask_common.basics.lazy_names import lazy_names

if TYPE_CHECKING:
    from domain_mask.from_python import evaluate, suggest, topics, train
    from domain_mask.inference.classifier import Classifier, Prediction
    from domain_mask.inference.explanations import Explanation
    from domain_mask.inference.scorer import ScoredText, Scorer
    from domain_mask.inference.trainer_support import MaskingCollator, add_mask_probabilities
    from domain_mask.linear.topics import Topic
    from domain_mask.methods.objectives import Objective
    from domain_mask.methods.regimes import Regime, Stage
    from domain_mask.methods.strategies import Strategy
    from domain_mask.methods.weightings import Weighting

__all__ = [
    "Classifier",
    "Explanation",
    "MaskingCollator",
    "Objective",
    "Prediction",
    "Regime",
    "ScoredText",
    "Scorer",
    "Stage",
    "Strategy",
    "Topic",
    "UserError",
    "Weighting",
    "add_mask_probabilities",
    "evaluate",
    "suggest",
    "topics",
    "train",
]
__getattr__ = lazy_names(
    __name__,
    {
        **dict.fromkeys(["train", "suggest", "topics", "evaluate"], "from_python"),
        "Topic": "linear.topics",
        "Explanation": "inference.explanations",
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
