"""The photo backbones in PyTorch. Run as a script, it labels one photo as `predict` does.

It imports no JAX, and nothing that PyTorch could do without.
"""

import sys
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH, DEPTH = 64, 12


class Backbone(nn.Module):
    """From uint8 NHWC images to the usual feature, with what `photo_weights.write` wrote."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.weights, self.is_siglip = weights, "head.probe" in weights

    def forward(self, images: Tensor) -> Tensor:
        images = (images.float() * self.weights["gain"] + self.weights["shift"]).permute(0, 3, 1, 2)
        return self.resnet(images) if "conv1/kernel" in self.weights else self.vit(images)

    def resnet(self, images: Tensor) -> Tensor:
        maps = functional.max_pool2d(self.convolve("conv1", images, 2), 3, 2, 1).relu_()
        for stage, block in np.ndindex(4, 2):
            name, stride = f"layer{stage + 1}.{block}.", 2 if stage and not block else 1
            inner = self.convolve(name + "conv1", maps, stride).relu_()
            maps = self.convolve(name + "downsample.0", maps, 2) if stride == 2 else maps
            maps = self.convolve(name + "conv2", inner, 1).add_(maps).relu_()
        return maps.mean((2, 3))

    def vit(self, images: Tensor) -> Tensor:
        kernel, bias = self.pair("embeddings.patch_embeddings.projection")
        tokens = (
            functional.conv2d(images, kernel, bias, kernel.shape[-1]).flatten(2).transpose(1, 2)
        )
        if not self.is_siglip:
            tokens = torch.cat([self.weights["cls_token"].expand(len(tokens), -1, -1), tokens], 1)
        tokens = tokens + self.weights["position_embeddings"]
        for name in (f"encoder.layer.{number}." for number in range(DEPTH)):
            normed = self.norm(name + "norm1", tokens)
            tokens = tokens + self.attend(name, normed, normed)
            tokens = tokens + self.mlp(name, self.norm(name + "norm2", tokens))
        if not self.is_siglip:
            return self.norm("layernorm", tokens[:, 0])
        probe = self.weights["head.probe"].expand(len(tokens), -1, -1)
        pooled = self.attend("head.", probe, self.norm("layernorm", tokens))
        return (pooled + self.mlp("head.", self.norm("head.layernorm", pooled)))[:, 0]

    def attend(self, name: str, asking: Tensor, tokens: Tensor) -> Tensor:
        parts = [
            self.dense(f"{name}attention.attention.{part}", source)
            .unflatten(2, (-1, HEAD_WIDTH))
            .transpose(1, 2)
            for part, source in [("query", asking), ("key", tokens), ("value", tokens)]
        ]
        attended = functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
        return self.dense(name + "attention.output.dense", attended)

    def mlp(self, name: str, tokens: Tensor) -> Tensor:
        form = "tanh" if self.is_siglip else "none"
        hidden = functional.gelu(self.dense(name + "mlp.fc1", tokens), approximate=form)
        return self.dense(name + "mlp.fc2", hidden)

    def convolve(self, name: str, maps: Tensor, stride: int) -> Tensor:
        kernel, bias = self.pair(name)
        return functional.conv2d(maps, kernel, bias, stride, int(kernel.shape[-1]) // 2)

    def dense(self, name: str, tokens: Tensor) -> Tensor:
        return functional.linear(tokens, *self.pair(name))

    def norm(self, name: str, tokens: Tensor) -> Tensor:
        scale, bias = self.weights[name + "/scale"], self.weights[name + "/bias"]
        return functional.layer_norm(tokens, [len(scale)], scale, bias, eps=1e-6)

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[name + "/kernel"], self.weights[name + "/bias"]


def load(path: str, device: str = "cpu") -> Backbone:
    weights = load_file(path, device)
    for name, tensor in weights.items():
        if tensor.ndim == 4:
            weights[name] = tensor.contiguous(memory_format=torch.channels_last)
    return Backbone(weights)


def decode(path: str) -> np.ndarray:
    image = Image.open(path)
    image.draft(None, (1024, 1024))
    upright = ImageOps.exif_transpose(image).convert("RGB")
    return np.array(ImageOps.fit(upright, (224, 224), Image.Resampling.BICUBIC))


if __name__ == "__main__":
    weights_path, means_path, photo = sys.argv[1:]
    with torch.inference_mode():
        feature = load(weights_path)(torch.from_numpy(decode(photo))[None])[0].numpy()
    print(photo, (np.load(means_path) @ feature).argmax())
