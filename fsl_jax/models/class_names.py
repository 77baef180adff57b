"""Class names as features, in the space of a backbone that has a text side."""

import re
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from fsl_jax.batches import compiled_exactly
from fsl_jax.distances import unit_length
from fsl_jax.errors import InputError, require_extra
from fsl_jax.models.backbones import PRETRAINED, Backbone, record_of
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.hub import CONFIG, TEXT_SIDE, WEIGHTS
from fsl_jax.models.repositories import read_weights
from fsl_jax.models.scaling import read_config
from fsl_jax.naming import argument
from fsl_jax.networks.published import weights_of
from fsl_jax.networks.siglip_text import SiglipText

READS_NAMES, TOKENIZER = "siglip-base", "tokenizer.json"
REPOSITORY = PRETRAINED[READS_NAMES].repository
PROMPT = "this is a photo of {}."
PADDING = 1  # SigLIP pads with its end-of-text token
TEXTS_A_BATCH = 4


def reads_names(model: Encoder) -> bool:
    return isinstance(model, Backbone) and record_of(model) is PRETRAINED[READS_NAMES]


def embed_names(model: Encoder, names: Sequence[str]) -> np.ndarray:
    """One unit vector for each name."""
    if not names:
        return np.empty((0, SiglipText.channels), np.float32)
    texts = [PROMPT.format(as_words(name)) for name in names]
    vectors = np.asarray(unit_length(jax.device_put(embed_texts(model, texts))))
    return vectors * np.array([[bool(name)] for name in names])  # "none of these" says nothing


def as_words(name: str) -> str:
    """
    >>> as_words("03_AnnualCrop"), as_words("rolled-in_scale")
    ('03 Annual Crop', 'rolled in scale')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-_./]+", " ", name)


def tokenise(model: Encoder, texts: Sequence[str]) -> np.ndarray:
    require_extra("tokenizers", "names", argument("use_names", True))
    from tokenizers import Tokenizer

    path, length = _in_folder(model, TOKENIZER) or REPOSITORY.file(TOKENIZER), SiglipText.length
    try:
        tokenizer = Tokenizer.from_file(str(path)).compile()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    numbers = np.full((len(texts), length), PADDING, np.int32)
    for row, text in zip(numbers, texts, strict=True):
        tokens = tokenizer.encode(text.encode(errors="replace").decode()).ids[: length - 1]
        row[: len(tokens)] = tokens
    return numbers


def embed_texts(model: Encoder, texts: Sequence[str]) -> np.ndarray:
    numbers = np.pad(tokenise(model, texts), [(0, -len(texts) % TEXTS_A_BATCH), (0, 0)])
    config = _in_folder(model, CONFIG)
    has_both_sides = config and "text_config" in read_config(config)
    path = (has_both_sides and _in_folder(model, WEIGHTS)) or REPOSITORY.weights(TEXT_SIDE)
    network = SiglipText()
    weights = jax.device_put(weights_of(network, read_weights(path, (TEXT_SIDE,))))
    encode = compiled_exactly()(network.apply)
    batches = np.split(numbers, len(numbers) // TEXTS_A_BATCH)
    return np.concatenate([encode(weights, batch) for batch in batches])[: len(texts)]


def _in_folder(model: Encoder, name: str) -> Path | None:
    local = Path(model.origin.get("folder", ""), name)
    return local if "folder" in model.origin and local.is_file() else None
