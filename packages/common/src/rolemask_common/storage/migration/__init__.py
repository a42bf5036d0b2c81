"""The only code that knows what earlier releases stored.

A migration takes one version's plain fields to the next version's. It runs in memory when a file
is read, and leaves the file alone.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rolemask_common.basics.specs import arguments_by_name
from rolemask_common.storage.migration import blends, exports, labellers, trainings

Fields = dict[str, Any]


def migrate(fields: Fields, name: str) -> Fields:
    """Bring the fields of the file called `name` up to today's format."""
    for version in range(fields["format_version"], FORMAT_VERSION):
        fields = _MIGRATIONS[version](fields, name) | {"format_version": version + 1}
    return fields


def migrate_checkpoint(checkpoint: Fields) -> None:
    """In place, since Lightning reads the file itself. `migrate` serves for its card."""
    if checkpoint["rolemask"]["format_version"] >= 3:
        return
    for state in checkpoint["callbacks"].values():
        if "stopped_in_warmup" in state:
            state.setdefault("shortened", {})
    if (logits := checkpoint["state_dict"].pop("logits", None)) is not None:
        # They are the main stage's, whose number is not stored. A stage without any ignores them.
        for stage in range(100):
            checkpoint["state_dict"].setdefault(f"weightings.{stage}.logits", logits)


def short_name(class_path: str) -> str:
    """For a path that one of our classes had. A config.yaml has no version, and may hold one."""
    return _MOVED_2.get(class_path, class_path)


def where_stored(file: Path) -> Path:
    """The file or, if it is not there, the one that did its job in an earlier format."""
    former = file.with_name(_RENAMED_2.get(file.name, file.name))
    return file if file.exists() else former


def has_unstamped_report(folder: Path) -> bool:
    """Under format 1, the report command left no stamp. Its table's first columns tell."""
    table = folder / "results.csv"
    if not (table.is_file() and (folder / "report.html").is_file()):
        return False
    with table.open("rb") as file:
        return file.read(26) == b"model,data,condition,seed,"


def _from_1(fields: Fields, name: str) -> Fields:
    program = fields["program"]
    if name == "result.json":
        settings = _settings_from_1(fields.get("settings"), program)
        return fields | {"settings": settings, "pretraining": None, "skipped_steps": None}
    if name == "run.json":
        return fields | {"identity": _settings_from_1(fields.get("identity"), program)}
    if name == "sweep.json":
        return fields | {"against": {}}
    if isinstance(fields.get("design"), dict):
        return fields | {"design": _design_from_1(fields["design"], program)}
    if isinstance(blend := fields.get("blend"), dict):
        linear = [_member_from_1(member) for member in blend.get("linear", [])]
        return fields | {"blend": blend | {"linear": linear, "held_out": None}}
    if isinstance(about := fields.get("about"), dict):
        # A TF-IDF candidate did not keep its terms, without which its weights mean nothing.
        return fields | {"about": None if about["kind"] == "tfidf" else _member_from_1(about)}
    return fields


def _from_2(fields: Fields, name: str) -> Fields:
    """Nothing recorded the code, and a decoder's words each had their tokenizer's prefix."""
    program = fields["program"]
    if name == "result.json":
        unknown = dict.fromkeys(("same_code", "command", "date", "trained_parameters"))
        fields = fields | unknown | {"code": {}}
        if isinstance(shared := fields.get("pretraining"), dict):
            fields["pretraining"] = shared | {"tokens": None}
        if (details := fields.get("details")) and isinstance(details, dict):
            fields["details"] = _DETAILS_2[program] | details
        return fields
    if name == "run.json":
        return fields | {"code": {}}
    if "yardsticks" in fields:
        return fields | {"baselines": fields["yardsticks"]}
    if isinstance(blend := fields.get("blend"), dict):
        return fields | _blend_from_2(blend)
    if isinstance(design := fields.get("design"), dict):
        if program == "srl-decoder":
            own = (key for key in ("method", "options") if key in design)
            design = design | {key: _with_short_names(design[key]) for key in own}
            design |= {"prefixed_words": True}
        return fields | {"code": {}, "design": design}
    return fields


def _from_3(fields: Fields, name: str) -> Fields:
    """`train` kept no vectors and took no unlabelled text. TF-IDF left unknown terms out."""
    if name == "train.json":
        return fields | {"row_hashes": None, "unlabelled": None, "files": []}
    if isinstance(blend := fields.get("blend"), dict):
        linear = [
            member | {"counts_unknown": False} if member.get("kind") == "tfidf" else member
            for member in blend.get("linear", [])
        ]
        return fields | {"blend": blend | {"linear": linear, "familiarity": None}}
    if isinstance(about := fields.get("about"), dict):
        if about["kind"] == "tuned":
            return fields | {"about": about | {"recipe": about["recipe"] | {"unlabelled": 0}}}
        return fields | {"about": None if about["kind"] == "tfidf" else about}
    return fields


def _from_4(fields: Fields, name: str) -> Fields:
    for part in (blends, trainings, exports, labellers):
        fields = part.from_4(fields, name)
    return fields


def _blend_from_2(blend: Fields) -> Fields:
    linear, decision = blend.get("linear", []), dict(blend.get("decision", {}))
    decision["multi_label"] = decision.pop("several", False)
    terms = ["terms.json" for member in linear if member.get("kind") == "tfidf"]
    return {
        "blend": blend | {"decision": decision},
        "files": ["blend.safetensors", *terms],
        "models": [f"networks/{number}" for number in range(len(blend.get("tuned", [])))],
        "backbones": [member for member in linear if "revision" in member],
    }


def _with_short_names(spec: Any) -> Any:
    if isinstance(spec, list):
        return list(map(_with_short_names, spec))
    if isinstance(spec, dict):
        return spec | {"class_path": _with_short_names(spec.get("class_path"))}
    return short_name(spec) if isinstance(spec, str) else spec


def _settings_from_1(settings: Any, program: str) -> Any:
    if not isinstance(settings, dict):
        return settings
    filled = _OPTIONS_1[program] | {n: v for n, v in settings.items() if n != "run_test"}
    for option, kind in _PLUG_INS_1.items():
        if filled.get(option):
            filled |= arguments_by_name(option, _resolved_1(filled[option], kind))
    return filled


def _design_from_1(design: Fields, program: str) -> Fields:
    if program == "domain-mask":
        return {"dropout_after_tanh": False, "pooling": "first", "head": "two-layer"} | design
    own = (name for name in ("method", "options") if name in design)
    return design | {name: _resolved_1(design[name], _PLUG_INS_1[f"model.{name}"]) for name in own}


def _member_from_1(member: Fields) -> Fields:
    """Every encoder was read in one way, whatever it declared. The terms had no checksum."""
    if member.get("kind") == "encoder":
        reading = {"pooling": "mean", "prefix": "", "pools_prefix": True, "lower_case": False}
        return member | {"reading": reading | {"window": 256}}
    return member | {"checksum": None} if member.get("kind") == "tfidf" else member


def _resolved_1(spec: Any, defaults: dict[tuple[str, str], Fields]) -> Any:
    """One of our plug-ins, or a list of them, with all the arguments that it had."""
    if isinstance(spec, list):
        return [_resolved_1(one, defaults) for one in spec]
    whole = spec if isinstance(spec, dict) else {"class_path": spec}
    for names, arguments in defaults.items():
        if whole.get("class_path") in names:
            return whole | {"init_args": arguments | (whole.get("init_args") or {})}
    return spec


# What format 1 could leave unsaid. These values must never follow a change of the defaults.
_FOLDS_1 = {"data.folds": None, "data.fold": 0}
_OPTIONS_1: dict[str, Fields] = {
    "srl-decoder": {"model.muon_lr": None, "data.split_seed": 0, **_FOLDS_1},
    "domain-mask": {
        "model.objectives": None,
        "model.weighting": None,
        "model.validation_steps": None,
        "model.later_wins_ties": False,
        "model.second_stage_epochs": None,
        "model.second_stage_lr": 5e-06,
        "model.second_stage_patience": 3,
        "model.dropout_after_tanh": False,
        "model.head_betas": None,
        "model.epsilon": 1e-08,
        "model.decay_biases_and_norms": True,
        "model.clip_head_apart": False,
        "model.plt_formula": "paper",
        "model.class_weights": None,
        "model.pooling": "first",
        "model.head": "two-layer",
        "data.header": True,
        "data.labels_per_class": None,
        "data.mlm_test_texts": None,
        **_FOLDS_1,
    },
}
_META_1 = {"lr": 0.01, "batches": None, "dropout": False, "delayed": False}
_AANG_1 = {"drawn": 3, "mixed": True, "share_heads": True}
_PLT_1 = {"variant": "word-l2r", "spacing": None}
_PLUG_INS_1: dict[str, dict[tuple[str, str], Fields]] = {
    "model.method": {("ps", "srl_decoder.methods.PredicateStart"): {"token": "first"}},
    "model.options": {
        ("position", "srl_decoder.options.Position"): {"limit": 32, "scale": 10.0},
        ("bilstm", "srl_decoder.options.BiLSTM"): {"size": 256, "layers": 1, "dropout": 0.0}
        | {"residual": False, "norm": False, "input_dropout": 0.0},
        ("prior", "srl_decoder.options.Prior"): {"limit": 32, "weight": 1.0},
        ("frames", "srl_decoder.options.Frames"): {"weight": 1.0},
        ("depth", "srl_decoder.options.Depth"): {"layers": 2, "lora_rank": None, "skip": 0},
        ("window", "srl_decoder.options.Window"): {"before": 80, "after": 12},
        ("morphology", "srl_decoder.options.Morphology"): {"size": 128, "buckets": 8192},
    },
    "model.regime": {
        ("tapt", "domain_mask.regimes.Tapt"): {"epochs": 10},
        ("dapt", "domain_mask.regimes.Dapt"): {"epochs": 1}
        | dict.fromkeys(("steps", "lr", "seeds", "keep", "use")),
        ("meta-tartan", "domain_mask.regimes.MetaTartan"): _META_1,
        ("aang", "domain_mask.regimes.Aang"): _AANG_1
        | {"primary_lr": 0.01, "lr": 0.1}
        | dict.fromkeys(("transforms", "attentions", "outputs")),
        ("aang-static", "domain_mask.regimes.StaticAang"): _AANG_1,
    },
    "model.strategy": {
        ("plt", "domain_mask.strategies.PseudoLikelihood"): _PLT_1,
        ("surprisal", "domain_mask.strategies.Surprisal"): _PLT_1,
        ("surprisal-from-zero", "domain_mask.strategies.SurprisalFromZero"): _PLT_1,
        ("knowledge", "domain_mask.strategies.Knowledge"): {"weight": 3.0, "encoding": "utf-8"},
        ("pmi", "domain_mask.strategies.Collocations"): {"longest": 5, "min_count": 5}
        | {"share": 0.5, "weight": 1.0},
    },
    "model.weighting": {("meta-tartan", "domain_mask.weightings.MetaWeighting"): _META_1},
}

_RENAMED_2 = {"baselines.json": "yardsticks.json"}
_DETAILS_2: dict[str, Fields] = {
    "srl-decoder": dict.fromkeys(("mistakes", "by_predicates", "oracle")),
    "domain-mask": {"confusion": [], "words": []},
}
_CLASSES_2 = {
    "srl_decoder.methods": "Method:base EndOfSentence:eos Average:la PredicateStart:ps "
    "PredicateAttention:ps-attn",
    "srl_decoder.options": "Position:position Bidirectional:bidirectional BiLSTM:bilstm "
    "Prior:prior Frames:frames Repeat:repeat Depth:depth Words:words Window:window "
    "Morphology:morphology",
    "domain_mask.strategies": "Strategy:random PseudoLikelihood:plt Surprisal:surprisal "
    "SurprisalFromZero:surprisal-from-zero WholeWord:whole-word Knowledge:knowledge "
    "Collocations:pmi",
    "domain_mask.regimes": "Regime:fine-tuning Tapt:tapt Dapt:dapt MtTartan:mt-tartan "
    "MetaTartan:meta-tartan Aang:aang StaticAang:aang-static",
    "domain_mask.weightings": "Weighting:equal MetaWeighting:meta-tartan",
}
_MOVED_2 = {
    f"{module}.{name}": short
    for module, pairs in _CLASSES_2.items()
    for name, short in (pair.split(":") for pair in pairs.split())
}

_MIGRATIONS: dict[int, Callable[[Fields, str], Fields]] = {
    1: _from_1,
    2: _from_2,
    3: _from_3,
    4: _from_4,
}
FORMAT_VERSION = max(_MIGRATIONS) + 1
