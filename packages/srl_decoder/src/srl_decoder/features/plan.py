"""How a labeller uses its backbone."""

from dataclasses import dataclass


@dataclass
class Plan:
    """How the backbone is used. It starts as in the paper, and options change it."""

    layers: int
    encoder: bool = False
    trained: int = 1
    lora_rank: int | None = None
    bidirectional: bool = False
    repeat: bool = False
    words: bool = False
    window: tuple[int, int] | None = None
    """How many words before the predicate's first, and after it, the trained part sees."""
    morphology: bool = False
    """Whether the trained part reads what UniDic says of each word."""

    @classmethod
    def start(cls, layers: int, encoder: bool) -> "Plan":
        return cls(layers, encoder, bidirectional=encoder, words=encoder)

    @property
    def frozen(self) -> int:
        return self.layers - self.trained
