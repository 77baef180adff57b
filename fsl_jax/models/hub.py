"""Files from the Hugging Face hub. Each is downloaded once, and a large one says its size first."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from fsl_jax.errors import InputError, first_line
from fsl_jax.system.files import is_there, replacing_file

CONFIG, WEIGHTS = "config.json", "model.safetensors"
IMAGE_SIDE, TEXT_SIDE = "vision_model.", "text_model."  # how their tensors' names start
HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?")
PARTIAL_CONTENT = 206


class Repository(NamedTuple):
    """`revision` is a commit, so its files never change, and cached ones need no request."""

    name: str
    revision: str

    @classmethod
    def named(cls, text: str) -> "Repository":
        """From `OWNER/NAME`, at its latest revision, or from `OWNER/NAME@REVISION`."""
        import huggingface_hub as hub

        name, _, revision = text.partition("@")
        with _downloading(name, CONFIG, f"{text} is no folder here, and may be misspelt: "):
            config = Path(hub.hf_hub_download(name, CONFIG, revision=revision or None))
        return cls(name, config.parent.name)  # the cache has a folder for each commit

    def file(self, name: str) -> Path:
        if found := self.file_if_any(name):
            return found
        raise InputError(f"{self.name} has no {name}")

    def file_if_any(self, name: str) -> Path | None:
        """None only if the hub says that there is no such file."""
        import huggingface_hub as hub

        if (known := self._in_cache(name)) is not None:
            return Path(known) if isinstance(known, str) else None
        with _downloading(self.name, name):
            try:
                return Path(hub.hf_hub_download(self.name, name, revision=self.revision))
            except hub.errors.RemoteEntryNotFoundError:
                return None

    def weights(self, side: str = "") -> Path:
        """A safetensors file with the tensors whose names start with `side`, and maybe more."""
        import huggingface_hub as hub

        if found := self.cached_weights(side):
            return found
        url = hub.hf_hub_url(self.name, WEIGHTS, revision=self.revision)
        with _downloading(self.name, WEIGHTS):
            try:
                size = hub.get_hf_file_metadata(url).size or 0
            except hub.errors.RemoteEntryNotFoundError:
                raise InputError(
                    f"{self.name} has no {WEIGHTS}, and no other kind of weights is read; "
                    "save the model as one such file in a folder, or export it to ONNX"
                ) from None
            if side and self._download_side(url, side):
                return self._place_of(side)
        _announce(self.name, size)
        return self.file(WEIGHTS)

    def cached_weights(self, side: str = "") -> Path | None:
        if isinstance(whole := self._in_cache(WEIGHTS), str):
            return Path(whole)
        return self._place_of(side) if side and self._place_of(side).is_file() else None

    def _in_cache(self, name: str) -> Any:
        """A path; a mark that the hub has no such file; or None."""
        import huggingface_hub as hub

        return hub.try_to_load_from_cache(self.name, name, revision=self.revision)

    def _place_of(self, side: str) -> Path:
        from huggingface_hub import constants

        folder = Path(constants.HF_ASSETS_CACHE, "fsl-jax", self.name.replace("/", "--"))
        return folder / self.revision / f"{side}safetensors"

    def _download_side(self, url: str, side: str) -> bool:
        """False if the server gives only whole files.

        A safetensors file is the length of its header, the header, and then the tensors' bytes.
        """
        if not (first := b"".join(_bytes_at(url, 0, 8))):
            return False
        length = int.from_bytes(first, "little")
        tensors = json.loads(b"".join(_bytes_at(url, 8, length)))
        tensors.pop("__metadata__", None)
        spans = [each["data_offsets"] for name, each in tensors.items() if name.startswith(side)]
        start, end = min(spans)[0], max(spans)[1]
        kept = {
            name: each | {"data_offsets": [offset - start for offset in each["data_offsets"]]}
            for name, each in tensors.items()
            if start <= each["data_offsets"][0] and each["data_offsets"][1] <= end
        }
        header = json.dumps(kept).encode()
        header += b" " * (-len(header) % 8)  # so that the tensors are aligned
        _announce(
            f"the {'image' if side == IMAGE_SIDE else 'text'} side of {self.name}", end - start
        )
        bar = tqdm(total=end - start, unit="B", unit_scale=True, leave=False, disable=None)
        with bar, replacing_file(self._place_of(side)) as file:
            begun = file.write(len(header).to_bytes(8, "little") + header)
            for content in _bytes_at(url, 8 + length + start, end - start):
                bar.update(file.write(content))
            if file.tell() - begun != end - start:
                raise ConnectionError("the download was cut short")
        return True


def is_hub_name(text: object) -> bool:
    """Not if it starts with a folder that is here: a mistyped path is not sent to a server."""
    if not (isinstance(text, str) and HUB_NAME.fullmatch(text)):
        return False
    return not (
        is_there(text.partition("/")[0]) or text.lower().endswith((".safetensors", ".onnx"))
    )


def _bytes_at(url: str, start: int, count: int) -> Iterator[bytes]:
    """Nothing, from a server that ignores ranges."""
    from huggingface_hub import constants, get_session, utils

    headers = utils.build_hf_headers() | {"Range": f"bytes={start}-{start + count - 1}"}
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with get_session().stream("GET", url, headers=headers, timeout=timeout) as reply:
        if reply.raise_for_status().status_code == PARTIAL_CONTENT:
            yield from reply.iter_bytes()


def _announce(what: str, size: int) -> None:
    print(f"downloading {what} from Hugging Face, once: {size / 1e6:.0f} MB", file=sys.stderr)


@contextmanager
def _downloading(repository: str, file: str, opening: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client's errors share no base class
        raise InputError(
            f"{opening}cannot download {file} of {repository}: {_why_not(error)}. In its place, "
            f"you can name a folder that holds its {CONFIG} and {WEIGHTS}, or another model"
        ) from error


def _why_not(error: Exception) -> str:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set, and it is not in the cache yet"
    if isinstance(error, OSError) and error.filename:
        return f"cannot write in {constants.HF_HUB_CACHE} ({error.strerror}), which HF_HOME moves"
    return f"the hub cannot be reached, or refuses it ({first_line(error)})"
