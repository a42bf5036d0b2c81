"""The labeller from raw text: as it ships, against floating point."""

from benchmarks.product import Run, Settings
from srl_decoder import Labeller, read_records

SENTENCES = 200


def _labelling(settings: Settings, int8: bool) -> Run:
    """Each run gives the records, the arguments, and the characters that the arguments cover."""
    labeller = Labeller.load(settings["labeller"], device=settings["device"], int8=int8)
    records = read_records(settings["unfiltered"])
    texts = list(dict.fromkeys(record.text for record in records))[:SENTENCES]
    labeller(texts[:2])

    def run(_: int) -> list[float]:
        found = [record for own in labeller(texts) for record in own]
        arguments = [argument for record in found for argument in record.arguments]
        return [len(found), len(arguments), sum(a.end - a.start for a in arguments)]

    return run


def ours(settings: Settings) -> Run:
    return _labelling(settings, int8=True)


def in_floating_point(settings: Settings) -> Run:
    return _labelling(settings, int8=False)
