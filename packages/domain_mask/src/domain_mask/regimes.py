"""Training regimes: which MLM corpora are used, and when."""

from rolemask_common.errors import UserError

TASK_TEXT = "task text"


class Regime:
    """`fine-tuning`: the end task alone."""

    pretraining_epochs = 0.0
    """Passes of MLM alone over the largest corpus, before the end task."""
    joint = False
    """Whether MLM runs beside the end task."""

    def corpora(self, available: list[str]) -> list[str]:
        """Which of the MLM corpora to use."""
        return []


class Tapt(Regime):
    """`tapt`: MLM on the task's text, then fine-tuning."""

    def __init__(self, epochs: float = 10) -> None:
        if epochs <= 0:
            raise UserError(f"pretraining needs more than {epochs} epochs")
        self.pretraining_epochs = epochs

    def corpora(self, available: list[str]) -> list[str]:
        return [TASK_TEXT]


class Dapt(Tapt):
    """`dapt`: MLM on the unlabelled files, then fine-tuning."""

    def __init__(self, epochs: float = 1) -> None:
        super().__init__(epochs)

    def corpora(self, available: list[str]) -> list[str]:
        if not (domain := [name for name in available if name != TASK_TEXT]):
            raise UserError("dapt needs domain text. Name its files in data.unlabelled")
        return domain


class MtTartan(Regime):
    """`mt-tartan`: the end task and every MLM corpus together, with equal weights."""

    joint = True

    def corpora(self, available: list[str]) -> list[str]:
        if not available:
            raise UserError("there is no text for MLM: set data.task_text or data.unlabelled")
        return available


class MetaTartan(MtTartan):
    """`meta-tartan`: the same, with weights that follow the validation gradient at rate `lr`."""

    def __init__(self, lr: float = 0.01) -> None:
        self.lr = lr


REGIMES: dict[str, type[Regime]] = {
    "fine-tuning": Regime,
    "tapt": Tapt,
    "dapt": Dapt,
    "mt-tartan": MtTartan,
    "meta-tartan": MetaTartan,
}
