"""The labeller from raw text, against the recipe of release 837ac6f."""

import copy

from benchmarks.product import Run, Settings
from srl_decoder import Labeller, read_records
from srl_decoder.inference.parts import Parts
from srl_decoder.tagger import Tagger

SENTENCES = 200


def _labelling(labeller: Labeller, settings: Settings) -> Run:
    records = read_records(settings["unfiltered"])
    texts = list(dict.fromkeys(record.text for record in records))[:SENTENCES]
    labeller(texts[:2])
    return lambda _: [len(labeller(texts))]


def ours(settings: Settings) -> Run:
    return _labelling(Labeller.load(settings["labeller"], device=settings["device"]), settings)


def earlier_recipe(settings: Settings) -> Run:
    """One more frozen layer, no 8-bit integers, and predicates by the rules alone.

    It runs on today's code and weights, since only its time counts.
    """
    tagger = Parts.load(settings["labeller"]).tagger
    design = copy.deepcopy(tagger.recipe.design)
    for option in design["options"]:
        if isinstance(option, dict) and option["class_path"] == "depth":
            option["init_args"]["skip"] -= 1
    earlier = Tagger(tagger.pretrained, **design)
    earlier.load_trained(tagger.trained_state(), "the labeller")
    return _labelling(Labeller(earlier, settings["device"]), settings)
