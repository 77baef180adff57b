"""An exported file's metadata and checksum. Nothing here imports JAX."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.naming import argument, either
from fsl_jax.system.files import PathLike, digest_of, reading
from fsl_jax.system.outputs import ALARM, write_output

FORMAT_VERSION = 3
BLANK_CHECKSUM = "0" * 64  # a file's `sha256` is that of its bytes with this in its place


def write_exported(graph: Any, facts: Mapping[str, Any], path: PathLike, kind: str) -> None:
    for key, value in {"format_version": FORMAT_VERSION, **facts, "sha256": BLANK_CHECKSUM}.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    content = graph.SerializeToString()
    before, _, after = content.rpartition(BLANK_CHECKSUM.encode())
    write_output(path, kind, before + digest_of([content]).encode() + after)


def read_exported(path: PathLike, needed: str) -> tuple[Any, dict[str, Any]]:
    """A session of ONNX Runtime, and the metadata. The `needed` key is `classes` or `ALARM`."""
    import onnxruntime

    with reading(path):
        content = Path(path).read_bytes()
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        stored = session.get_modelmeta().custom_metadata_map
        keys = ("format_version", "preprocessing", ALARM if ALARM in stored else "classes")
        facts = {key: json.loads(stored[key]) for key in keys}
        version, checksum = facts["format_version"], json.loads(stored.get("sha256", '""'))
        is_newer = version > FORMAT_VERSION
        is_sound = _has_checksum(content, checksum) if checksum else version < 3
    except Exception as error:  # its errors share no base class
        raise InputError(
            f"{path} is damaged, or is not an ONNX file from fsl-jax; "
            f"a network of your own goes in {argument('model')}"
        ) from error
    if is_newer:
        raise InputError(f"{path} has format version {version}; upgrade fsl-jax")
    if not is_sound:
        raise InputError(f"{path} is damaged or was edited: its checksum is wrong")
    if needed not in facts:
        kind, command = ("Inspector", "inspect") if ALARM in facts else ("Classifier", "predict")
        opener = either(command=f"`fsl-jax {command}`", python=f"Onnx{kind}")
        raise InputError(f"{path} is an exported {kind.lower()}; open it with {opener}")
    return session, facts


def _has_checksum(content: bytes, checksum: str) -> bool:
    before, _, after = content.rpartition(checksum.encode())
    return digest_of([before, BLANK_CHECKSUM.encode(), after]) == checksum
