"""All use of TFDS. Its import is slow, so this module is imported only where it is needed."""

import hashlib
import io
import shlex
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from typing import IO, Any

import tensorflow_datasets as tfds

from fsl_jax.data.decoded_cache import cache_folder, tfds_folder
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.errors import InputError, first_line

tfds.disable_progress_bar()
RECORDS_A_READ = 1024


class FslJaxOmniglot(tfds.core.GeneratorBasedBuilder):
    """TFDS's own Omniglot builder needs TensorFlow to unpack the archives."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, drawings: Iterator[tuple[str, bytes]], fingerprint: str) -> None:
        self._drawings = drawings
        super().__init__(data_dir=cache_folder() / fingerprint, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {"image": tfds.features.Image(), "name": tfds.features.Text()}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"drawings": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, content in self._drawings:
            yield name, {"image": io.BytesIO(content), "name": name}


def prepare_and_serve(
    drawings: Iterator[tuple[str, bytes]], fingerprint: str, expected: int
) -> Iterator[tuple[str, bytes]]:
    # Read first: TFDS would bury a damaged archive's message in its own.
    builder = FslJaxOmniglot(iter(list(drawings)), fingerprint)
    with redirect_stdout(sys.stderr):
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    records = list(_records(_source(builder, "drawings", "image")))
    if len(records) != expected:
        raise InputError(
            f"{builder.data_dir} holds {len(records):,} drawings, not {expected:,}; delete it"
        )
    return ((record["name"].decode(), record["image"]) for record in records)


def prepared_classes(name: str) -> dict[str, list[ImageFile]]:
    """The images of all of a prepared data set's splits, each once, by class name."""
    try:
        builder = tfds.core.read_only_builder.builder_from_files(name, data_dir=tfds_folder())
        image = _feature(builder, tfds.features.Image, "image")
        label = _feature(builder, tfds.features.ClassLabel, "label")
        sources = {split: _source(builder, split, image) for split in sorted(builder.info.splits)}
    except (tfds.core.DatasetNotFoundError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"tfds:{name} must be prepared in {tfds_folder()}, as array_record, with images and "
            f"class labels ({first_line(error)}). Where TensorFlow is installed, this "
            f"prepares one of TFDS's own:\n  python -c {shlex.quote(_preparation(name))}"
        ) from error

    def open_record(source: Any, index: int) -> IO[bytes]:
        return io.BytesIO(source[index][image])

    classes: dict[str, list[ImageFile]] = {}
    seen = set()  # some sets' splits overlap, which would make an image its own query
    for split, source in sources.items():
        for index, record in enumerate(_records(source)):
            digest = hashlib.sha256(record[image]).digest()
            if record[label] >= 0 and digest not in seen:  # some test splits are unlabelled
                seen.add(digest)
                file = ImageFile(
                    f"tfds:{name}/{split}/{index}", partial(open_record, source, index)
                )
                class_name = builder.info.features[label].int2str(int(record[label]))
                classes.setdefault(class_name, []).append(file)
    return dict(sorted(classes.items()))


def _preparation(name: str) -> str:
    return f'import tensorflow_datasets as tfds; tfds.data_source("{name}")'


def _feature(builder: Any, kind: type, usual_name: str) -> str:
    names = [name for name, feature in builder.info.features.items() if isinstance(feature, kind)]
    if usual_name not in names and len(names) != 1:
        raise ValueError(f"it has {len(names)} features that could be the {usual_name}")
    return usual_name if usual_name in names else names[0]


def _source(builder: Any, split: str, image: str) -> Any:
    return builder.as_data_source(split, decoders={image: tfds.decode.SkipDecoding()})


def _records(source: Any) -> Iterator[dict[str, Any]]:
    for start in range(0, len(source), RECORDS_A_READ):
        yield from source.__getitems__(range(start, min(start + RECORDS_A_READ, len(source))))
