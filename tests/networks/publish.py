"""Writes `published/`: small random models as `transformers` saves them, and what it computes.

Run it in an environment of its own, since `transformers` needs an older `tokenizers` than ours:
`pip install torch transformers && python tests/networks/publish.py`
"""

import json
from pathlib import Path

import numpy as np
import torch
import transformers as hf

FOLDER = Path(__file__).parent / "published"
SMALL = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 4, "patch_size": 4}
SIZED = SMALL | {"image_size": 16}
WITH_MLP = SIZED | {"intermediate_size": 24}
TEXT = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
TEXT |= {"intermediate_size": 24, "vocab_size": 50, "bos_token_id": 0, "eos_token_id": 1}
MODELS = {
    "vit": lambda: hf.ViTModel(hf.ViTConfig(**WITH_MLP)),
    "vit-classifier": lambda: hf.ViTForImageClassification(
        hf.ViTConfig(**WITH_MLP | {"qkv_bias": False, "num_hidden_layers": 2})
    ),
    "dinov2": lambda: hf.Dinov2Model(hf.Dinov2Config(**SIZED, mlp_ratio=2)),
    "dinov2-swiglu": lambda: hf.Dinov2Model(
        hf.Dinov2Config(**SIZED, mlp_ratio=2, use_swiglu_ffn=True)
    ),
    "dinov2-registers": lambda: hf.Dinov2WithRegistersModel(
        hf.Dinov2WithRegistersConfig(**SIZED, mlp_ratio=2, num_register_tokens=3)
    ),
    "siglip": lambda: hf.SiglipModel(hf.SiglipConfig(text_config=TEXT, vision_config=WITH_MLP)),
    "siglip-image-side": lambda: hf.SiglipVisionModel(hf.SiglipVisionConfig(**WITH_MLP)),
    "siglip2": lambda: hf.Siglip2VisionModel(
        hf.Siglip2VisionConfig(**SMALL, intermediate_size=24, num_patches=16)
    ),
}
MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.3, 0.2, 0.25]
# At the size of the table of positions, and where the table is stretched and shrunk.
SHAPES = {"own": (16, 16), "other": (24, 12)}


def vectors(model, images):
    pixels = torch.tensor((images / 255 - MEAN) / DEVIATION).float().permute(0, 3, 1, 2)
    kind, (count, height, width, _) = model.config.model_type, images.shape
    if kind.startswith("siglip2"):
        patches = pixels.unfold(2, 4, 4).unfold(3, 4, 4).permute(0, 2, 3, 4, 5, 1)
        patches = patches.reshape(count, -1, 48)
        grids = torch.tensor([[height // 4, width // 4]] * count)
        return model(patches, torch.ones(patches.shape[:2]), grids).pooler_output
    if kind.startswith("siglip"):
        side = getattr(model, "vision_model", model)
        return side(pixels, interpolate_pos_encoding=True).pooler_output
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    return model.base_model(pixels, **options).last_hidden_state[:, 0]


if __name__ == "__main__":
    rng, found = np.random.default_rng(0), {"version": hf.__version__}
    found |= {size: rng.integers(0, 256, (2, *shape, 3), "uint8") for size, shape in SHAPES.items()}
    found["tokens"] = rng.integers(0, 50, (2, 64))
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for name, make in MODELS.items():
        model = make().eval()
        for weight in model.parameters():  # as they start, biases and scales would hide mistakes
            weight += torch.randn_like(weight) / 5
        model.save_pretrained(FOLDER / name)
        scaling = {"size": 16, "image_mean": MEAN, "image_std": DEVIATION}
        (FOLDER / name / "preprocessor_config.json").write_text(json.dumps(scaling) + "\n")
        found |= {f"{name} {size}": vectors(model, found[size]).numpy() for size in SHAPES}
        if name == "siglip":
            found["text"] = model.text_model(torch.tensor(found["tokens"])).pooler_output.numpy()
    np.savez(FOLDER / "answers.npz", **found)
