"""All that a labeller is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rolemask_common.modeling.batching import Batching
from srl_decoder.events.conventions import Rules
from srl_decoder.features.calibration import Calibrations
from srl_decoder.features.decoder import Decoder
from srl_decoder.features.examples import ExampleMaker
from srl_decoder.features.seams import EncoderNetwork, FinderNetwork, ResolverNetwork, TaggerNetwork
from srl_decoder.features.tokens import Tokenizer

PROGRAM = "srl-decoder"
SHIPPED = Path(__file__).parents[1] / "shipped"
INT8 = "int8.safetensors"
"""The frozen layers' statistics. `finish` stores them only if the scores hold in 8 bits."""


@dataclass
class Parts:
    tokenizer: Tokenizer
    example: ExampleMaker
    encoder: EncoderNetwork
    finder: FinderNetwork | None
    """Without one, rules find the predicates."""
    tagger: TaggerNetwork
    decoder: Decoder
    batching: Batching
    threshold: float | None = None
    """The probability that an argument must exceed. Without one, the best path decides."""
    propbank_folder: Path = SHIPPED
    calibration: Calibrations = field(default_factory=Calibrations)
    resolver: ResolverNetwork | None = None
    """For omitted arguments."""
    flags: Sequence[str] = ()
    """The names of those that the resolver was trained with, in its order."""
    conventions: Sequence[Rules] = ()

    @cached_property
    def roles(self) -> set[str]:
        return {tag[2:] for tag in self.decoder.tags[1:]}

    @property
    def has_functions(self) -> bool:
        """Whether its roles are Keyaki's grammatical functions, which the rules of grammar read."""
        return "SBJ" in self.roles
