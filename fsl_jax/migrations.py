"""Every older stored format becomes today's here, once, on loading. See docs/formats.md.

The numbers in this file are those of past releases. They never change.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fsl_jax.calibration import Calibration, fit_calibration
from fsl_jax.features import LAYERS, PIXELS, Features
from fsl_jax.heads import HEADS, Auto, Head, Verdict
from fsl_jax.heads.base import input_of, ranks_in_class, state_of, verdict_of
from fsl_jax.heads.fitted import Fitted, fit
from fsl_jax.heads.names import ClassNames
from fsl_jax.heads.refinement import Refinement
from fsl_jax.heads.scenes import Scenes, SceneState

UNLIMITED = 2**31
AUTO_2 = Auto(
    sharpness=0.1,
    inner_share=0.35,
    temperature=15.0,
    name_weights=(0.4, 0.0),
    lone_name_weight=0.6,
    views=(
        (0, 1, 1, 0, 1, 0, 1),
        (0, 0, 0, 0, 0, 0, 1),
        (0, 0, 0, 0, 1, 0, 1),
        (1, 1, 1, 1, 1, 1, 1),
        (0, 1, 0, 1, 0, 1, 1),
        (1, 0, 1, 0, 1, 0, 0),
    ),
    penalties=(0.02, 0.2),
    head_start=2.0,
    trust=0.5,
    most_mixed=4,
    least_share=0.02,
    size_bias=0.4,
    scale=Calibration(5.7, -0.7),
    most_compared=UNLIMITED,
    most_anchors=UNLIMITED,
)
AUTO_2_BY_BACKBONE: dict[str, dict[str, Any]] = {
    "dinov2-small": {"inner_share": 0.2, "temperature": 11.0},
    "siglip-base": {"inner_share": 0.5},
}
LAYER_SIZES_2 = {
    "resnet18": (128, 128, 256, 256, 512, 512),
    "dinov2-small": (384,) * 6,
    "dinov2-base": (768,) * 6,
    "siglip-base": (768,) * 6,
}
UNSTORED_SETTINGS_2: dict[str, dict[str, Any]] = {
    "tim": {"support_weight": 0.1, "certainty_weight": 0.1, "full_pool": 0},
    "graph": {"steps": 40, "fallback": 1e-4},
}
REFINEMENT_2 = Refinement(1500, 4, 3, 6, 0.5, 0.02, 0.1, 0.5, 4.0, 10.0, 2.0)
MOST_FITTED_2 = 2000
BUSY_3 = 0.5


def model_file(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], version: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The description and the tensors, as today's version holds them."""
    today, tensors = dict(description), dict(arrays)
    if version < 3:  # a pretrained backbone was stored as a Prototypical network
        today["default_head"] = "model"
        today["preprocessing"] = {"framing": "crop"} | description["preprocessing"]
        if "pretrained" in description["origin"]:
            today["method"] = description["method"] | {"name": "pretrained", "settings": {}}
            today["default_head"] = "auto"
    if version < 4:  # each deep image got a scale of its own
        today["preprocessing"] = today["preprocessing"] | {"levels": "own"}
    if version < 4 and description["origin"].get("fast"):  # no token had a scale of its own
        today["origin"] = description["origin"] | {"scales_by_token": False}
    if version < 4 and (thresholds := description.get("thresholds")):
        rules = thresholds["by_references"]
        today["thresholds"] = thresholds | {
            "calibrations": [rule["calibration"] for rule in rules],
            "trials": "impostors",
        }
        tensors |= {f"impostors/{n}": _impostors_3(rule) for n, rule in enumerate(rules)}
    return today, tensors


def _impostors_3(rule: Mapping[str, Any]) -> np.ndarray:
    """Version 3 kept the impostors' scores at 40 rates, and interpolated between those."""
    slots = round(1 / rule["rates"][0])
    return np.interp(np.log(np.arange(1, slots) / slots), np.log(rule["rates"]), rule["cuts"])


def inspector_3(extra: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Version 3 had one scale and a rate of false alarms, and knew nothing of its examples."""
    settings = extra["settings"]
    alarm = {"held_out": arrays["held_out"], "false_alarms": settings["false_alarms"], "bad": []}
    unknown: dict[str, Any] = {"digests": [], "other_digests": [], "grids": []}
    return {"bank": extra["bank"], "scales": [[settings["enlargement"]]], "alarm": alarm} | unknown


def run_settings(run: Mapping[str, Any]) -> dict[str, Any]:
    """A run that is older than a setting does not record that it trained without it."""
    settings = dict(run["settings"])
    implied_recipe = {"crop": 0.0, "jitter": 0.0, "adapter_rank": 0, "chosen_on": "episodes"}
    implied_recipe |= {"min_train_way": 0, "min_train_shot": 0, "average_weights": 0.0}
    settings["task"] = {"min_way": None, "min_shot": None} | settings.get("task", {})
    settings["recipe"] = implied_recipe | settings.get("recipe", {})
    implied_preprocessing = {"framing": "crop", "levels": "own"}
    settings["preprocessing"] = implied_preprocessing | settings.get("preprocessing", {})
    for name in ("split_seed", "evaluation_seed"):
        settings.setdefault(name, settings.get("seed"))
    if "settings" in (method := settings.get("method", {})):
        implied: dict[str, Any] = {"role_swaps": 0}
        if method["name"] == "maml":
            implied |= {"encoder_share": 1.0, "freeze_statistics": False}
        settings["method"] = method | {"settings": implied | method["settings"]}
    return settings


def compared_settings(run: Mapping[str, Any]) -> dict[str, Any]:
    """Any weights in a built-in transformer's shape went by its name. Their digest says more."""
    settings = run_settings(run)
    encoder = settings.get("method", {}).get("encoder", {})
    if settings.get("init") and encoder.get("name", "").startswith(("dinov2-", "siglip-")):
        settings["method"] = settings["method"] | {"encoder": {"settings": encoder["settings"]}}
    return settings


def had_other_defaults(run: Mapping[str, Any]) -> bool:
    """Earlier versions had other rules for the settings that a command leaves open."""
    return run["format_version"] < 4


def reads_pictures_otherwise(run: Mapping[str, Any]) -> bool:
    """Version 1 misread deep, transparent and shadowed pictures, and version 2 colour profiles."""
    return run["format_version"] < 3


@dataclass(frozen=True, eq=False)
class Reranked(Head):
    """In version 2, a named head only ordered the classes, and `judging` stated the chances."""

    compiled: ClassVar[bool] = False

    judging: Head
    ranking: Head

    def judge(self, state: Any, query: Features) -> Verdict:
        verdict = verdict_of(self.judging, state[0], input_of(self.judging, query))
        return verdict._replace(ranking=verdict_of(self.ranking, state[1], query.vector).scores)

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.judging.reads, LAYERS)

    @property
    def transductive(self) -> bool:  # type: ignore[override]
        return self.ranking.transductive


def fitted_3(head: Any, state: Any, scenes: Mapping[str, Any] | None = None, **rest: Any) -> Fitted:
    """Version 3 kept scenes beside the head, and asked the head itself for its parts' weights."""
    judging, judged, weights = head, state, None
    if isinstance(head, Mapping):  # from version 2, and saved again
        judging, judged = head["judging"], state[0]
        head, state = (
            (Reranked(judging, head["ranking"]), state) if head["ranking"] else (judging, judged)
        )
    if isinstance(judging, Auto):
        weights = judging.prior(judged, Features(), np.empty(0)).part_weights
    whole = Fitted(head, state, **rest, part_weights=weights)
    if not scenes:
        return whole
    parts, limits = scenes["fitted"], (scenes["busy_limit"], scenes["plain_limit"])
    return dataclasses.replace(
        whole,
        head=Scenes(head, scenes["plain_share"] / BUSY_3, parts.head),
        state=SceneState(whole, parts, scenes["vectors"], *limits),
    )


TYPES_3 = {"fitted": fitted_3, "scenes": dict, "release-2": dict}


def classifier_3(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Up to version 3, a classifier kept less of each example, and no note of a default rate."""
    head, count, rejection = stored["fitted"].head, len(stored["labels"]), stored["rejection"]
    trials = len(stored["fitted"].trials.rows)
    default_rate = max(0.05, math.ceil(1000 / (trials + 1)) / 1000)
    return {
        **stored,
        "checksums": np.zeros((count, 4), np.int32),
        "features": dataclasses.replace(
            stored["features"], border=np.tile(_border_3(head), (count, 1, 1, 1))
        ),
        # The figure for strangers was an estimate from the classes themselves.
        "rejection": rejection and rejection._replace(strangers_admitted=None),
        "asked_rate": rejection.rate if rejection and rejection.rate != default_rate else None,
    }


def _border_3(head: Head) -> np.ndarray:
    """No border was kept. This one is as plain as they were: white on black, corners first."""
    plain = head.plain_border if isinstance(head, Scenes) else 0.0
    corners = [0, 23, 24, 47]  # of the 4 × 24 places, in a row
    order = [*corners, *(place for place in range(96) if place not in corners)]
    border = np.zeros((96, 3), np.float32)
    border[order[: max(len(corners), round(96 * plain))]] = 255
    return border.reshape(4, 24, 3)


def classifier_2(
    extra: Mapping[str, Any], arrays: Mapping[str, np.ndarray], model: Mapping[str, Any], own: Head
) -> dict[str, Any]:
    """Versions 1 and 2 stored no fit, so it is made here as they made it.

    `model` is the encoder's description, and `own` its own scoring.
    """
    way, backbone = len(extra["classes"]), model["encoder"]["name"]
    labels, published = np.arange(way).repeat(extra["counts"]), model["name"] == "pretrained"
    features = _unpacked(arrays["features"], LAYER_SIZES_2[backbone] if published else (), own)
    sketches = arrays.get("sketches", np.zeros((len(labels), 24, 24, 3), np.uint8))
    sketches = sketches.reshape(-1, 24, 24, 3)
    pictures = _first_copies_2(sketches)
    rows = np.sort(np.unique(np.stack([labels, pictures], 1), axis=0, return_index=True)[1])

    name, judging, ranking = extra.get("head", "model"), own, None
    auto = dataclasses.replace(AUTO_2, **AUTO_2_BY_BACKBONE.get(backbone, {}))
    names = arrays.get("names")
    by_names = None if names is None else ClassNames(names, 100.0, Calibration(117.33, -12.93))
    if name in HEADS:
        ranking = HEADS[name](**extra["head_settings"], **UNSTORED_SETTINGS_2.get(name, {}))
    if published and name != "model" and len(labels) > 1 and np.ptp(features.vector, axis=0).any():
        judging, ranks = dataclasses.replace(auto, names=by_names), ranks_in_class(labels[rows])
        rounds = np.searchsorted(np.cumsum(np.bincount(ranks)), MOST_FITTED_2, side="right")
        rows = rows[ranks < max(1, rounds)]
    elif by_names:
        judging = by_names
    fitted = fit(judging, features, labels, way, rows, UNLIMITED)
    if not fitted.scale.slope:  # it fitted a score to any examples, however mixed
        likeness = np.concatenate([fitted.trials.own_likeness, fitted.trials.other_likeness])
        scale = fit_calibration(likeness, np.repeat([True, False], len(likeness) // 2))
        fitted = dataclasses.replace(fitted, scale=scale)
    head, state = judging, fitted.state
    if not isinstance(judging, Auto) and len(rows) < len(labels):  # there, copies counted
        state = state_of(judging, input_of(judging, features), labels, way)
    if ranking:
        head = Reranked(judging, ranking)
        state = state, state_of(ranking, features.vector, labels, way)
    fitted = dataclasses.replace(fitted, head=head, state=state, refinement=REFINEMENT_2)
    limits: dict[str, Any] = {
        "most_compared": Auto.most_compared,
        "most_anchors": Auto.most_anchors,
    }
    return {
        "classes": extra["classes"],
        "labels": labels,
        "features": features,
        "digests": np.zeros(len(labels), np.int64),
        "pictures": pictures,
        "paths": extra.get("paths", [f"<example {n}>" for n in range(len(labels))]),
        "sketches": sketches,
        "head": ranking or (dataclasses.replace(auto, **limits) if name == "auto" else own),
        "name_features": names,
        "fitted": fitted,
        "rejection": None,
    }


def _unpacked(rows: np.ndarray, layer_sizes: tuple[int, ...], own: Any) -> Features:
    """The layers, or the pixels, lay in one row with the vector. Version 1 kept no layers."""
    if PIXELS in own.reads:
        shape = own.encoder.preprocessing.shape
        pixels, vector = np.split(rows, [np.prod(shape)], axis=1)
        return Features(vector, pixels=np.rint(255 * pixels).astype(np.uint8).reshape(-1, *shape))
    if not layer_sizes or rows.shape[1] <= sum(layer_sizes):
        return Features(rows)
    *layers, vector = np.split(rows, np.cumsum(layer_sizes), axis=1)
    return Features(vector, tuple(layers))


def _first_copies_2(sketches: np.ndarray) -> np.ndarray:
    pixels = sketches.reshape(-1, 24 * 24, 3).astype(float)
    contrasts = np.sum((pixels - pixels.mean(axis=1, keepdims=True)) ** 2, axis=(1, 2))
    rows, firsts = pixels.reshape(-1, 24 * 24 * 3), np.arange(len(pixels))
    lengths = np.sum(rows**2, axis=1)
    usual = 2 * rows.var(axis=0).sum() if len(rows) > 2 else np.inf
    for block in np.array_split(firsts.copy(), 1 + len(rows) // 1024) if len(rows) else ():
        squared = lengths[block, None] + lengths[None] - 2 * rows[block] @ rows.T
        allowed = 0.07**2 * np.minimum(contrasts[block, None], contrasts[None])
        alike = (squared <= np.minimum(allowed, 0.25**2 * usual)) & (allowed > 0)
        firsts[block] = np.where(alike.any(axis=1), np.minimum(alike.argmax(axis=1), block), block)
    while (firsts != firsts[firsts]).any():
        firsts = firsts[firsts]
    return firsts
