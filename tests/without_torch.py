"""The real Labeller and Classifier on made-up networks. A test runs it with torch blocked."""

# ruff: noqa: E402

import json
import string
import sys

for name in ("torch", "transformers", "lightning", "sklearn", "scipy"):
    sys.modules[name] = None

import numpy as np
import tokenizers

from domain_mask import Classifier
from domain_mask.auto.blend import Blend, LinearMember, TunedMember
from domain_mask.corpus.items import Shape
from domain_mask.linear.decision import Decision
from domain_mask.linear.embedding import Embedder
from domain_mask.linear.tfidf import Tfidf
from domain_mask.model import tokens as mask_tokens
from domain_mask.model.tuned import Tuned
from rolemask_common.modeling.batching import Batching
from rolemask_common.modeling.sentence_encoders import Reading
from rolemask_common.modeling.vocabulary import Vocabulary
from srl_decoder import Labeller
from srl_decoder.corpus import bio
from srl_decoder.features.decoder import Decoder
from srl_decoder.features.examples import ExampleMaker
from srl_decoder.features.plan import Plan
from srl_decoder.features.tokens import Tokenizer
from srl_decoder.inference import display
from srl_decoder.inference.parts import Parts

IDS = {
    piece: n for n, piece in enumerate(["<s>", "</s>", "?", "が", "を", *string.ascii_lowercase])
}
BACKEND = tokenizers.Tokenizer(tokenizers.models.BPE(IDS, [], unk_token="?"))
BACKEND.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
VOCABULARY = Vocabulary("made up", BACKEND, len(IDS), 512, ends=(0, 1), unknown=2)
TAGS = bio.tag_names(["SBJ", "OB1"])


def one_hot(ids, *_):
    return np.eye(len(IDS), dtype=np.float32)[ids]


def by_particles(states, rows, examples):
    """A word and the が after it are a subject, and with を an object."""
    words = np.take_along_axis(states, rows.tagged[..., None], 1)
    emissions = np.zeros((*rows.mask.shape, len(TAGS)), np.float32)
    emissions[..., 0] = 10
    for role, particle in (("SBJ", "が"), ("OB1", "を")):
        emissions[..., TAGS.index(f"I-{role}")] = 20 * words[..., IDS[particle]]
        emissions[:, :-1, TAGS.index(f"B-{role}")] = 20 * words[:, 1:, IDS[particle]]
    return emissions, [{}] * len(states)


def as_the_rules_say(states, codes, real, candidates):
    return candidates[:, 3] % 2 - 0.5


def label(text):
    plan, flat = Plan.start(1, encoder=True), np.zeros(len(TAGS), np.float32)
    decoder = Decoder(TAGS, flat, np.outer(flat, flat), flat)
    networks = one_hot, as_the_rules_say, by_particles
    tokenizer = Tokenizer(VOCABULARY, "unidic-lite", plan)
    parts = Parts(tokenizer, ExampleMaker(plan), *networks, decoder, Batching())
    ((own,),), ((converted,),) = (Labeller(parts, roles)([text]) for roles in ("own", "propbank"))
    assert own.lemma in display.as_text([own]) and text[0] in display.as_html([[own]], [])
    return [[(a.text, a.role) for a in record.arguments] for record in (own, converted)]


def classify(texts):
    """Each member knows one class: by a word, by the letter e, and by the letter u."""
    labels, shape, third = ["word", "e", "u"], Shape("English", False, False), np.eye(3)
    terms = {"words": ["hat"], "characters": []}
    tfidf = Tfidf(shape, terms, {"words": np.ones(1), "characters": np.ones(0)})
    embedder = Embedder(one_hot, VOCABULARY, 512, Reading(), shape, Batching())
    linear = [
        LinearMember(tfidf, 9 * third[:1]),
        LinearMember(embedder, 9 * np.outer(one_hot(IDS["e"]), third[1])),
    ]

    def counts_u(ids, mask):
        return np.outer((ids == IDS["u"]).sum(1), third[2])

    tuned = Tuned(labels, mask_tokens.Tokenizer(VOCABULARY), counts_u, Batching())
    decision, members = Decision(False, [1] * 3), [TunedMember(lambda: tuned, 1.0)]
    blend = Blend(labels, shape, decision, np.zeros(3), linear, members)
    return [prediction.label for prediction in Classifier(blend)(texts)]


print(json.dumps([label("猫が魚を食べた。"), classify(["a hat", "eel", "a urubu"])]))
