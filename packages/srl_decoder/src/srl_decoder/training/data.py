"""The data module: records, their split, and batches of cached states."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rolemask_common.errors import UserError
from rolemask_common.training.data import SPLITS, Data, require_positive
from rolemask_common.words import segmenter
from srl_decoder.corpus.readers import NAMED, read_records, unify_roles, with_predicates
from srl_decoder.corpus.records import Record
from srl_decoder.corpus.splits import SplitBy, first_sentences, split_records
from srl_decoder.features.batch import Batch, Example, make_batch
from srl_decoder.features.frozen import FrozenLayers
from srl_decoder.features.tokens import split_words
from srl_decoder.recipe import Recipe


@dataclass
class Step:
    """This rank's passes, and the records in the step over all ranks."""

    passes: list[Batch]
    records: int


class SrlData(Data):
    def __init__(
        self,
        corpus: str = "keyaki",
        train: str | None = None,
        validation: str | None = None,
        test: str | None = None,
        encoding: str = "utf-8",
        split_by: SplitBy = "sentence",
        max_words: int | None = None,
        max_train: int | None = None,
        max_eval: int | None = None,
        batch_size: int = 32,
        batch_tokens: int | None = None,
        cache: bool = True,
    ) -> None:
        """The records.

        Args:
            corpus: keyaki, sample, or a file or folder. It is split 8:1:1.
            train: A training file, in place of the corpus.
            validation: A validation file. Without one, a tenth of the corpus is held out.
            test: A test file. Without one, a tenth of the corpus is held out.
            encoding: The files' encoding.
            split_by: sentence keeps a sentence's records together; record is the paper's split.
            max_words: Use only the corpus's sentences of at most this many words.
            max_train: Use this many sentences for training.
            max_eval: Use this many of the corpus's sentences for validation, and for the test.
            batch_size: Records in a step, over all devices.
            batch_tokens: Most tokens in one pass. It bounds memory, and does not change the step.
            cache: Keep the frozen layers' output on disk, instead of running them for each batch.
        """
        super().__init__(train or corpus, validation, test, batch_size, batch_tokens)
        require_positive("data", max_words=max_words, max_train=max_train, max_eval=max_eval)
        self.encoding, self.split_by, self.cache = encoding, split_by, cache
        self.max_words, self.max_train, self.max_eval = max_words, max_train, max_eval

    def read_file(self, source: str) -> list[Record]:
        return with_predicates(read_records(source, self.encoding))

    def split_corpus(self) -> dict[str, list[Record]]:
        splits = split_records(self.read_file(self.corpus), self.split_by)
        for name in self.files:
            splits["train"] += splits.pop(name)
        return {
            name: first_sentences(
                part, self.max_train if name == "train" else self.max_eval, self._short
            )
            for name, part in splits.items()
        }

    def _short(self, record: Record) -> bool:
        limit = self.max_words
        return limit is None or len(split_words(segmenter(), record.text, record.origin)) <= limit

    def read(self, needed: Sequence[str] = SPLITS) -> None:
        super().read(needed)
        if "train" in needed:
            records = self.splits["train"] = unify_roles(self.splits["train"])
            self.roles = sorted({argument.role for r in records for argument in r.arguments})
            self.frames = sorted({record.frame for record in records if record.frame})
            if not self.roles:
                raise UserError(f"{self.corpus}: no training record has an argument")
            for name in SPLITS[1:]:
                self.splits[name] = unify_roles(self.splits[name], self.roles)

    def content(self) -> object:
        return {name: [record.to_json() for record in part] for name, part in self.splits.items()}

    def title(self) -> str:
        how = ["given splits" if len(self.files) == 2 else f"split by {self.split_by}"]
        how += [f"at most {self.max_words} words"] * bool(self.max_words)
        how += [f"{len(self.splits['train']):,} training records"]
        return f"{NAMED.get(self.corpus, Path(self.corpus).name)} ({', '.join(how)})"

    def bind(self, recipe: Recipe, roles: list[str], frames: list[str]) -> None:
        self.recipe = recipe
        self.examples = {
            name: recipe.examples(unify_roles(records, roles))
            for name, records in self.splits.items()
        }
        for name, examples in self.examples.items():
            self._report_misses(name, examples, set(roles), set(frames))

    def _report_misses(
        self, split: str, examples: list[Example], roles: set[str], frames: set[str]
    ) -> None:
        """What no prediction can match. It all stays in the recall's denominator."""
        unseen = [a.role for e in examples for a in e.record.arguments if a.role not in roles]
        if unseen:
            names = ", ".join(sorted(set(unseen)))
            self.remark(
                f"{len(unseen):,} {split} spans have a role that training never saw "
                f"({names}); they are misses."
            )
        given = [example.record.frame for example in examples if example.record.frame]
        if frames and (new := sum(frame not in frames for frame in given)):
            self.remark(
                f"{new:,} {split} records have a frame that training never saw; they are misses."
            )
        if far := sum(not e.sentence.reaches(a) for e in examples for a in e.record.arguments):
            fate = "they are not learned" if split == "train" else "they are misses"
            self.remark(f"{far:,} {split} spans reach outside the window; {fate}.")
        inside = 0
        for example in examples:
            starts, ends = map(set, zip(*example.sentence.words, strict=True))
            inside += sum(
                a.start not in starts or a.end not in ends for a in example.record.arguments
            )
        if inside:
            fate = "they are widened to whole words" if split == "train" else "they are misses"
            self.remark(f"{inside:,} {split} spans do not start and end with a word; {fate}.")

    def prepare(self) -> None:
        self.frozen = FrozenLayers(self.recipe.model, self.recipe.plan, self.place)
        if self.cache:
            self.frozen.fill([example for part in self.examples.values() for example in part])

    def collate(self, examples: list[Example]) -> Batch:
        return make_batch(examples, self.frozen(examples))

    def training_batch(self, epoch: int, index: int) -> Step:
        examples = self.global_batch(epoch, index)
        return Step([self.collate(part) for part in self.share(examples)], len(examples))


DATA = SrlData
