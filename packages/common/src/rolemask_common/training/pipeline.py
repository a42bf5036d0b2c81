"""The steps of a run, which each program fills in. `assemble` shows their order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import torch
from lightning import Trainer

from rolemask_common.basics.specs import Spec
from rolemask_common.modeling.hardware import Runtime
from rolemask_common.modeling.network import Network
from rolemask_common.modeling.pretrained import Pretrained
from rolemask_common.reporting.run_result import Scores, SharedPretraining
from rolemask_common.training.corpus import Corpus
from rolemask_common.training.data import Context, Data
from rolemask_common.training.schedule import Period, Timetable
from rolemask_common.training.settings import SPLITS, DataSettings, ModelSettings
from rolemask_common.training.task import Prediction, SomeTask


class Noted(Protocol):
    @property
    def notes(self) -> list[str]:
        """What the user should know. It is said at once, and again in the report."""


class Designed(Protocol):
    @property
    def design(self) -> Mapping[str, object]:
        """The network, as its model folder will describe it."""


SomeCorpus = Corpus[Any]
T = TypeVar("T")
CorpusT = TypeVar("CorpusT", bound=SomeCorpus)
RecipeT = TypeVar("RecipeT", bound=Designed)
ExamplesT = TypeVar("ExamplesT", bound=Noted)
CachesT = TypeVar("CachesT")
NetworkT = TypeVar("NetworkT", bound=Network)
SomeData = Data[Any, Any]
NewTrainer = Callable[..., Trainer]
"""Takes a Trainer's options, and gives one on the run's devices and in its precision."""
Begun = Mapping[str, Any] | None
"""The design that a run's checkpoint or model has, for what it fixes and no option does."""
Tell = Callable[[Iterable[str]], None]


@dataclass(frozen=True)
class Disk:
    """Bytes that a run will write."""

    weights: int
    cache: dict[str, int]
    """Each entry that is still to be made, by a name that other runs share if they need it too."""


@dataclass(frozen=True)
class Memory:
    """A generous estimate of a run's peak in bytes, without cached states."""

    device: int
    loading: int
    """The weights that pass through the host's memory on their way to a GPU."""


@dataclass(frozen=True)
class Analysis:
    """What the report shows besides scores."""

    details: dict[str, object]
    counts: list[list[int]]
    """Rows of (test sentence, class, correct, predicted, gold), for the bootstrap."""
    notes: list[str]
    scores: Scores = field(default_factory=dict)
    """More scores for the test split."""


class Pipeline(ABC, Generic[CorpusT, RecipeT, ExamplesT, CachesT, NetworkT]):
    """Each step takes finished values, and returns a finished value."""

    model_class: type[ModelSettings]
    data_class: type[DataSettings]
    network_class: type[NetworkT]
    scores: tuple[str, ...]
    """The names of a validation's scores."""

    def __init__(self, model: ModelSettings, data: DataSettings, seed: int = 0) -> None:
        self.model, self.data, self.seed = model, data, seed

    @property
    def shared_pretraining(self) -> SharedPretraining | None:
        return None

    @abstractmethod
    def read(self, needed: Sequence[str] = SPLITS) -> CorpusT:
        """Read and check the files."""

    @abstractmethod
    def backbone(self) -> Pretrained: ...

    @abstractmethod
    def plug_ins(self) -> dict[str, Spec | list[Spec]]:
        """The options that name classes, each with all its arguments."""

    def input_hashes(self, corpus: CorpusT) -> dict[str, str]:
        """Hashes of what the settings only name, such as a term list."""
        return {}

    def sample(self, corpus: CorpusT, size: int) -> CorpusT:
        """This many training examples from all over the corpus, on which steps can be timed."""
        sizes = dict.fromkeys(corpus.splits, 1) | {"train": size}
        return replace(corpus, splits={n: spaced(corpus.splits[n], k) for n, k in sizes.items()})

    def check(self, corpus: CorpusT, runtime: Runtime) -> None:
        """Refuse what cannot work, before any work."""
        self.check_memory(corpus, runtime)
        self.backbone().check_vocabulary()

    def check_memory(self, corpus: CorpusT, runtime: Runtime) -> None:
        """Refuse, without loading any weights, a model that cannot fit."""

    def memory(self, corpus: CorpusT, runtime: Runtime) -> Memory:
        return Memory(device=1, loading=0)

    def disk(self, corpus: CorpusT, runtime: Runtime) -> Disk:
        return Disk(weights=0, cache={})

    @abstractmethod
    def recipe(
        self, corpus: CorpusT, trained: NetworkT | None = None, begun: Begun = None
    ) -> RecipeT:
        """All that examples depend on besides the corpus. A trained network brings its own."""

    def periods(self, recipe: RecipeT) -> list[Period]:
        return [Period(patience=self.model.patience)]

    @abstractmethod
    def encode(self, corpus: CorpusT, recipe: RecipeT) -> ExamplesT:
        """Needs no weights, so a text past a limit is refused before any are downloaded."""

    def pretrain(
        self, recipe: RecipeT, corpus: CorpusT, runtime: Runtime, trainer: NewTrainer, tell: Tell
    ) -> RecipeT:
        """The recipe with its backbone pretrained further, if it asks for that."""
        return recipe

    @abstractmethod
    def network(self, recipe: RecipeT, examples: ExamplesT) -> NetworkT: ...

    @abstractmethod
    def fill_caches(self, recipe: RecipeT, examples: ExamplesT, runtime: Runtime) -> CachesT:
        """Compute what is frozen. Every rank calls this, and they share the work."""

    @abstractmethod
    def batches(
        self, recipe: RecipeT, examples: ExamplesT, caches: CachesT, context: Context
    ) -> SomeData: ...

    @abstractmethod
    def task(self, recipe: RecipeT, network: NetworkT, context: Context) -> SomeTask: ...

    @abstractmethod
    def analyse(
        self,
        recipe: RecipeT,
        examples: ExamplesT,
        caches: CachesT,
        network: NetworkT,
        runtime: Runtime,
        predictions: list[Prediction],
    ) -> Analysis: ...


def spaced(items: list[T], count: int) -> list[T]:
    return items[:: max(1, len(items) // count)][:count]


SomePipeline = Pipeline[Any, Any, Any, Any, Any]


@dataclass(frozen=True)
class Assembly:
    """What a Trainer needs, and how to analyse its predictions for the test split."""

    task: SomeTask
    data: SomeData
    analyse: Callable[[list[Prediction]], Analysis]


def assemble(
    pipeline: Pipeline[CorpusT, RecipeT, ExamplesT, CachesT, NetworkT],
    corpus: CorpusT,
    seed: int,
    runtime: Runtime,
    max_epochs: int | None,
    tell: Tell,
    trained: NetworkT | None = None,
    new_trainer: NewTrainer = Trainer,
    pretrains: bool = True,
    begun: Begun = None,
) -> Assembly:
    """corpus → recipe → examples → pretraining → network → caches → batches → task."""
    torch.manual_seed(seed)
    recipe = pipeline.recipe(corpus, trained, begun)
    examples = pipeline.encode(corpus, recipe)
    tell(examples.notes)
    if pretrains:
        with torch.random.fork_rng(devices=[]):
            recipe = pipeline.pretrain(recipe, corpus, runtime, new_trainer, tell)
    network = trained or pipeline.network(recipe, examples)
    if pipeline.model.compile:
        network.compile_layers()
    caches = pipeline.fill_caches(recipe, examples, runtime)
    context = Context(seed, runtime, Timetable(pipeline.periods(recipe), max_epochs))
    data = pipeline.batches(recipe, examples, caches, context)
    task = pipeline.task(recipe, network, context)
    analyse = partial(pipeline.analyse, recipe, examples, caches, network, runtime)
    return Assembly(task, data, analyse)
