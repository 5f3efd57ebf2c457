"""Everything that a trial can choose. Each field is a search-space key of the same name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from adtune.errors import InputError, suggestion
from adtune.keys import Key, Kind, Value
from adtune.training.families import FAMILIES

_STEPPED = ("schedule", ("step",))


def _key(kind: Kind, default: Value, meaning: str, **rule: Any) -> Any:
    return field(default=default, metadata={"kind": kind, "meaning": meaning, **rule})


def _option(options: str, meaning: str, kind: Kind = "option", **rule: Any) -> Any:
    """The first option is the default."""
    words = tuple(options.split())
    return _key(kind, words[0], meaning, options=words, **rule)


def _number(default: float, low: float, high: float, meaning: str, **rule: Any) -> Any:
    kind: Kind = "integer" if isinstance(default, int) else "number"
    return _key(kind, default, meaning, low=low, high=high, **rule)


@dataclass(frozen=True, kw_only=True)
class Filter:
    filter: str = _option("none box median gaussian modified_gaussian", "Filter applied to each scan")
    filter_size: int = _number(
        3, 3, 9, "Edge of the filter's window in voxels, odd",
        only_with=("filter", ("box", "median", "gaussian", "modified_gaussian")),
    )  # fmt: skip
    sigma: float = _number(
        0.5, 0.1, 5, "The Gaussian's width in voxels", only_with=("filter", ("gaussian", "modified_gaussian"))
    )
    second_sigma: float = _number(
        0.5, 0.1, 5, "Width of the second pass", only_with=("filter", ("modified_gaussian",))
    )


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: str = _option(" ".join(FAMILIES), "A 3D CNN, a 2D CNN on slices, or a pretrained backbone")
    block: str = _option("standard stride1 blur_learned blur_fixed residual", "The repeated block")
    block_norm: str = _option("batch group instance", "Normalisation inside a block")
    feature_maps: int = _number(9, 1, 512, "Feature maps of the first block")
    depth: int = _number(5, 1, 12, "Number of blocks")
    growth: float = _number(1.0, 1, 2, "Factor on the feature maps from block to block")
    widths: str = _key(
        "widths", "none", "Feature maps of each block, in place of feature_maps, depth and growth",
        low=1, high=512,
    )  # fmt: skip
    backbone: str = _key("text", "legacy_xception", "A timm model's name")
    weights: str = _key("text", "hub", "'hub', or a file of the backbone's weights")
    trained_stages: int = _number(
        0, 0, 1000, "How many of the backbone's last stages are trained; the rest is frozen"
    )
    backbone_input: str = _option(
        "pretrained unit", "Standardise slices as in pretraining, or leave them from 0 to 1"
    )
    pooling: str = _option("flatten average", "How the last feature maps become a vector")
    dropout: float = _number(0.0, 0, 0.95, "Dropout before the dense layers")
    dense: str = _key("widths", "100-30", "Hidden dense layers", low=1, high=8192)
    dense_activation: str = _option("none relu elu", "Activation after each hidden dense layer")
    output_dropout: float = _number(0.0, 0, 0.95, "Dropout before the output layer")
    output: str = _option("softmax sigmoid", "An output per class, or one for a binary task")
    output_start: str = _option("random zero", "The output layer's first weights")
    logit_dropout: float = _number(0.0, 0, 0.95, "Dropout on the logits, as the papers print it")


@dataclass(frozen=True, kw_only=True)
class Input:
    normalisation: str = _option(
        "scalar image", "Subtract the training folds' mean value, or their mean image"
    )
    emphasis: float = _number(
        0.0, 0, 4, "Weight each voxel by this power of how much the classes differ there in training"
    )
    slice_axis: str = _option("axial coronal sagittal", "The plane of the slices")
    slice_start: float = _number(0.0, 0, 1, "First slice, as a fraction of the axis")
    slice_stop: float = _number(1.0, 0, 1, "End of the slices, as a fraction of the axis")
    slice_step: int = _number(1, 1, 512, "Take every nth slice")


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    augmentation: str = _option(
        "none zoom flip shift rotation intensity", "Random changes to training scans", kind="options"
    )
    zoom_range: float = _number(
        0.1, 0, 0.5, "Largest zoom in or out, as a fraction", only_with=("augmentation", ("zoom",))
    )
    shift_range: float = _number(
        2.0, 0, 32, "Largest shift along each axis, in voxels", only_with=("augmentation", ("shift",))
    )
    rotation_range: float = _number(
        5.0, 0, 45, "Largest turn about each axis, in degrees", only_with=("augmentation", ("rotation",))
    )
    intensity_range: float = _number(
        0.05, 0, 0.5, "Largest change of gain, as a fraction", only_with=("augmentation", ("intensity",))
    )


@dataclass(frozen=True, kw_only=True)
class Optimisation:
    optimiser: str = _option("adam sgd", "Adam, or SGD with momentum 0.9")
    learning_rate: float = _number(0.001, 1e-8, 1e3, "The first epoch's learning rate")
    schedule: str = _option("cosine step constant", "How the rate falls from epoch to epoch")
    step_epochs: int = _number(7, 1, 1000, "Epochs between two drops of the rate", only_with=_STEPPED)
    step_factor: float = _number(0.1, 0.001, 1, "Factor on the rate at each drop", only_with=_STEPPED)
    weight_decay: float = _number(5e-5, 0, 1, "L2 factor on weights and biases")
    gradient_clip: float = _number(0.0, 0, 1e6, "Largest norm of a fold's gradient; 0 for no limit")
    label_smoothing: float = _number(0.0, 0, 0.5, "Share of each label that is spread over all classes")
    weight_averaging: float = _number(0.0, 0, 1, "Last share of the epochs whose weights are averaged")
    batches: str = _option("shuffled stratified", "A random order, or one that spreads each class evenly")
    batch_size: int = _number(2, 1, 1024, "Scans or slices in a step")
    epochs: int = _number(10, 1, 1000, "Passes over the training subjects")


@dataclass(frozen=True, kw_only=True)
class Settings:
    filter: Filter = Filter()
    architecture: Architecture = Architecture()
    input: Input = Input()
    augmentation: Augmentation = Augmentation()
    optimisation: Optimisation = Optimisation()

    @classmethod
    def from_params(cls, params: Mapping[str, object]) -> "Settings":
        """Check flat search-space values; keys that are left out take their defaults."""
        values = {name: key_named(name).check(value) for name, value in params.items()}
        return cls(
            **{
                name: part(**{each.name: values[each.name] for each in fields(part) if each.name in values})
                for name, part in _PARTS.items()
            }
        )


_PARTS: dict[str, Any] = {part.name: part.type for part in fields(Settings)}


def _key_of(each: Any) -> Key:
    models = tuple(model for model, family in FAMILIES.items() if each.name in family.keys)
    rule: Any = {"only_with": ("model", models)} if models else {}
    return Key(name=each.name, default=each.default, **each.metadata, **rule)


KEYS = {each.name: _key_of(each) for part in _PARTS.values() for each in fields(part)}


def key_named(name: str) -> Key:
    if name not in KEYS:
        raise InputError(f"Unknown key '{name}'. {suggestion(str(name), KEYS)}")
    return KEYS[name]
