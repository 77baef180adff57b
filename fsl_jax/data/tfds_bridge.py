"""All use of TFDS. Its import is slow, so this module is imported only where it is needed."""

import io
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import IO, Any

import tensorflow_datasets as tfds

from fsl_jax.data.cache import cache_folder, tfds_folder
from fsl_jax.data.folders import Classes
from fsl_jax.data.images import ImageFile
from fsl_jax.errors import InputError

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


def download(url: str, size: int, sha256: str, target: Path) -> None:
    """`target` appears only once its checksum is right."""
    target.parent.mkdir(parents=True, exist_ok=True)
    expected = tfds.download.checksums.UrlInfo(tfds.core.units.Size(size), sha256, target.name)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        manager = tfds.download.DownloadManager(
            download_dir=scratch, url_infos={url: expected}, force_checksums_validation=True
        )
        try:
            Path(manager.download(url)).replace(target)
        except tfds.download.download_manager.NonMatchingChecksumError as error:
            raise InputError(f"{url} has the wrong checksum, so it was not kept") from error
        except (OSError, tfds.download.DownloadError) as error:
            raise InputError(f"the download of {url} failed, and was not kept: {error}") from error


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


def prepared_classes(name: str) -> Classes:
    """The images of all of a prepared data set's splits, by class name."""
    try:
        builder = tfds.core.read_only_builder.builder_from_files(name, data_dir=tfds_folder())
        image = _feature(builder, tfds.features.Image, "image")
        label = _feature(builder, tfds.features.ClassLabel, "label")
        sources = {split: _source(builder, split, image) for split in sorted(builder.info.splits)}
    except (tfds.core.DatasetNotFoundError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"tfds:{name} must be prepared in {tfds_folder()} with images and class labels, as by "
            f"`tfds build {name} --file_format array_record`: {str(error).splitlines()[0]}"
        ) from error

    def open_record(source: Any, index: int) -> IO[bytes]:
        return io.BytesIO(source[index][image])

    classes: Classes = {}
    for split, source in sources.items():
        for index, record in enumerate(_records(source)):
            if record[label] >= 0:  # some test splits are unlabelled
                file = ImageFile(
                    f"tfds:{name}/{split}/{index}", partial(open_record, source, index)
                )
                class_name = builder.info.features[label].int2str(int(record[label]))
                classes.setdefault(class_name, []).append(file)
    return dict(sorted(classes.items()))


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
