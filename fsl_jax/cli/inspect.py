"""Find defects: rank images by how unlike good parts they are, and show where."""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.errors import InputError, require_extra
from fsl_jax.reports import text
from fsl_jax.settings import require_range
from fsl_jax.system import outputs

if TYPE_CHECKING:
    from fsl_jax.data.images.opening import ImageFile

SUMMARY = Summary(
    usage="--support GOOD QUERY...",
    example="--support good/ today/ --report today.html",
    groups={
        "images": ["QUERY...", "--support GOOD", "--fast"],
        "threshold": ["--false-alarms RATE", "--threshold X", "--bad BAD"],
        "output": ["--format FORMAT", "--report FILE.html", "--save FILE"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax inspect", __doc__, SUMMARY)
    add = parser.add_argument
    add(
        "queries",
        nargs="*",
        metavar="QUERY",
        help="the images to inspect, or folders or zips of them",
    )
    add(
        "--support",
        action="append",
        required=True,
        metavar="GOOD",
        help="a folder of good parts, or a saved inspector. Images and zips serve too. Repeat the "
        "flag for several",
    )
    shared.add_alarm(parser)
    shared.add_format(parser)
    add(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="write a page of heat maps, with defects boxed",
    )
    add("--maps", type=Path, metavar="DIR", help="write each heat map there, as a grey PNG")
    add(
        "--save",
        type=Path,
        metavar="FILE.safetensors|FILE.onnx",
        help="save the inspector, as .safetensors or .onnx. The file is for --support and `serve`",
    )
    add("--model", default="auto", help="any model with feature maps (default: dinov2-small)")
    add(
        "--fast",
        action="store_true",
        help="about twice as fast, with 8-bit numbers and fewer layers",
    )
    shared.add_reading(parser)
    return parser


def exported(options: argparse.Namespace) -> bool:
    return shared.names_onnx(options.support)


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli.reading_flags import files_of, watching
    from fsl_jax.cli.rows import inspection_row
    from fsl_jax.reports.progress import say
    from fsl_jax.web import heat_maps

    _require_sound(options)
    files = {file.name: file for file in files_of(options, options.queries)}
    map_paths = _map_paths(options.maps, files)
    inspector, rows, shown = _inspector_of(options), [], []
    if options.save:
        inspector.save(options.save)
        say(text.printable(f"the inspector is in {options.save}"))
    with watching(options, len(files)) as reading:
        try:
            for each in inspector.stream(files.values(), **reading):
                rows.append(inspection_row(each))
                shown += [(files[each.path], each)] * bool(options.report)
                if options.maps:
                    content = heat_maps.as_png(files[each.path], each)
                    outputs.write_output(map_paths[each.path], outputs.PLOT, content)
        finally:  # whatever stops it, the work so far is kept
            _print(sorted(rows, key=lambda row: -row["anomaly"]), options.format)
            if shown:
                page = heat_maps.inspection_page(shown, inspector.alarm)
                outputs.write_output(options.report, outputs.REPORT, page.encode())
    if files and not rows:
        raise InputError("none of the queries could be read")


def _require_sound(options: argparse.Namespace) -> None:
    if not (options.queries or options.save):
        make_parser().error("name the images to inspect, or give --save")
    shared.require_suffix("--report", options.report, ".html", ".htm")
    shared.require_suffix("--save", options.save, ".safetensors", ".onnx")
    outputs.require_free(options.report, outputs.REPORT)
    if options.save and shared.names_onnx([options.save]):
        require_extra("jax2onnx", "onnx", "ONNX")
        outputs.require_free(options.save, outputs.ONNX_INSPECTOR)
    else:
        outputs.require_free(options.save, outputs.INSPECTOR)
    read = [*options.queries, *options.support, *(options.bad or [])]
    shared.require_outside("--maps", options.maps, read, "the next run would read them as parts")
    if options.threshold is not None:
        require_range("threshold", options.threshold, 0)


def _inspector_of(options: argparse.Namespace) -> Any:
    from fsl_jax.reports.progress import say

    if not exported(options):
        from fsl_jax.cli.model_flags import inspector_of

        return inspector_of(options)
    from fsl_jax import OnnxInspector

    fixed = "model", "fast", "save", *shared.OF_THE_ALARM
    inspector = OnnxInspector(shared.exported_support(make_parser(), options, *fixed))
    say(text.threshold_line(inspector.alarm))
    return inspector


def _map_paths(folder: Path | None, files: "dict[str, ImageFile]") -> dict[str, Path]:
    """The maps lie as their images do, since two folders may each hold a `000.png`."""
    if not (folder and files):
        return {}
    places = {name: Path(os.path.abspath(name)) for name in files}  # noqa: PTH100
    common = os.path.commonpath([place.parent for place in places.values()])
    paths = {name: folder / place.relative_to(common) for name, place in places.items()}
    short = {name: path.with_suffix(".png") for name, path in paths.items()}
    if len(set(short.values())) < len(short):  # a.jpg beside a.png
        short = {name: path.with_name(path.name + ".png") for name, path in paths.items()}
    for path in short.values():
        outputs.require_free(path, outputs.PLOT)
    return short


def _print(rows: list[dict[str, Any]], style: str) -> None:
    if not rows:
        return
    if style == "json":
        return print(json.dumps(rows, indent=2))
    words = {True: "yes", False: "no", None: ""}
    cells = [(row["path"], f"{row['anomaly']:.4f}", words[row["anomalous"]]) for row in rows]
    print(text.table_or_csv([("path", "anomaly", "anomalous"), *cells], style), end="")
