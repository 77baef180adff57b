"""Small ViTs with random weights under the published names, against a plain NumPy forward pass."""

import jax
import numpy as np
import pytest
from scipy.special import erf, softmax

from fsl_jax.networks import DinoV2Base, SiglipBase, dinov2, siglip
from tests.helpers import assert_close, noise

WIDTH, HEADS, DEPTH, PATCH, GRID = 16, 2, 4, 4, 3
SIZES = {"WIDTH": WIDTH, "HEADS": HEADS, "DEPTH": DEPTH, "PATCH": PATCH, "GRID": GRID}
IMAGE = np.random.default_rng(0).uniform(size=(12, 12, 3)).astype(np.float32)


class Weights(dict):
    """Each array is drawn when the plain pass first asks for it."""

    def draw(self, name, *shape):
        return self.setdefault(name, noise(*shape, seed=len(self)) / 3)

    def linear(self, name, x, width=WIDTH):
        return x @ self.draw(f"{name}.weight", width, x.shape[-1]).T + self.draw(
            f"{name}.bias", width
        )

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.draw(f"{name}.weight", WIDTH) + self.draw(f"{name}.bias", WIDTH)

    def mlp(self, name, x, gelu):
        return self.linear(f"{name}.fc2", gelu(self.linear(f"{name}.fc1", x, 4 * WIDTH)))

    def patches(self, name, image):
        tiles = image.reshape(GRID, PATCH, GRID, PATCH, 3)
        kernel = self.draw(f"{name}.weight", WIDTH, 3, PATCH, PATCH)
        return np.einsum("yhxwc,ochw->yxo", tiles, kernel).reshape(-1, WIDTH) + self.draw(
            f"{name}.bias", WIDTH
        )


def attend(*query_key_value):
    heads = zip(*(np.split(part, HEADS, axis=1) for part in query_key_value), strict=True)
    return np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v for q, k, v in heads])


def plain_dinov2(w):
    image = (IMAGE - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = w.patches("embeddings.patch_embeddings.projection", image)
    x = np.vstack([w.draw("embeddings.cls_token", 1, 1, WIDTH)[0], x])
    x += w.draw("embeddings.position_embeddings", 1, 1 + GRID**2, WIDTH)[0]
    for at in (f"encoder.layer.{n}" for n in range(DEPTH)):
        y = w.norm(f"{at}.norm1", x)
        y = attend(
            *(w.linear(f"{at}.attention.attention.{p}", y) for p in ("query", "key", "value"))
        )
        x += w.linear(f"{at}.attention.output.dense", y) * w.draw(
            f"{at}.layer_scale1.lambda1", WIDTH
        )
        y = w.mlp(f"{at}.mlp", w.norm(f"{at}.norm2", x), lambda h: h * (1 + erf(h / 2**0.5)) / 2)
        x += y * w.draw(f"{at}.layer_scale2.lambda1", WIDTH)
    return w.norm("layernorm", x)[0]


def tanh_gelu(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


def siglip_layers(w, x):
    x = x + w.draw("embeddings.position_embedding.weight", len(x), WIDTH)
    for at in (f"encoder.layers.{n}" for n in range(DEPTH)):
        y = w.norm(f"{at}.layer_norm1", x)
        y = attend(*(w.linear(f"{at}.self_attn.{part}_proj", y) for part in "qkv"))
        x += w.linear(f"{at}.self_attn.out_proj", y)
        x += w.mlp(f"{at}.mlp", w.norm(f"{at}.layer_norm2", x), tanh_gelu)
    return x


def plain_siglip(w):
    x = siglip_layers(w, w.patches("embeddings.patch_embedding", 2 * IMAGE - 1))
    x, probe = w.norm("post_layernorm", x), w.draw("head.probe", 1, 1, WIDTH)[0]
    kernels = np.split(w.draw("head.attention.in_proj_weight", 3 * WIDTH, WIDTH), 3)
    biases = np.split(w.draw("head.attention.in_proj_bias", 3 * WIDTH), 3)
    y = attend(*(s @ k.T + b for s, k, b in zip((probe, x, x), kernels, biases, strict=True)))
    y = w.linear("head.attention.out_proj", y)
    return (y + w.mlp("head.mlp", w.norm("head.layernorm", y), tanh_gelu))[0]


@pytest.mark.parametrize(
    ("kind", "module", "plain"),
    [(DinoV2Base, dinov2, plain_dinov2), (SiglipBase, siglip, plain_siglip)],
)
def test_the_image_side(kind, module, plain):
    expected, small = plain(weights := Weights()), type("Small", (kind,), dict(SIZES))()
    assert_close(jax.jit(small.apply)(module.from_torch(weights), IMAGE[None])[0], expected)


def test_siglips_text_side():
    w, tokens = Weights(), np.random.default_rng(0).integers(0, 50, 64)
    x = siglip_layers(w, w.draw("embeddings.token_embedding.weight", 50, WIDTH)[tokens])
    expected = w.linear("head", w.norm("final_layer_norm", x)[-1])
    small = type("Small", (siglip.SiglipText,), SIZES | {"VOCABULARY": 50})()
    assert_close(jax.jit(small.apply)(siglip.from_torch(w), tokens[None])[0], expected)
