"""Reading TOML files whose keys are the flags of `fsl-jax train`: `--config` files and recipes.

A named recipe is a file in `recipes/`. Its top-level keys are its usual values, which are still
fitted to the data. Its tables are further layers of values:

    fixed               kept whatever the data, unless the user gives that flag
    from-task           each names the field of the task whose value it takes
    5-way-1-shot        and the like: for that task
    on-drawings         the `image-size` of drawings, unless the run starts from a model
    on-photos           for photos; `5-way-1-shot-on-photos` and the like are for one task too
    backbone-on-photos  a backbone and its settings, unless the user names a backbone or a model

A table with a method's name overrides any of these for that method. It may also hold the method's
own flags, `backbone` and `width`, and `fine-tunes`: the method whose run it must start from.
"""

import tomllib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from fsl_jax.errors import InputError
from fsl_jax.naming import FLAGS, argument
from fsl_jax.system.files import reading

RECIPES = ("quick", "full", "paper", "cifar", "verification")
TOP_LEVEL = ""  # the name of the layer that is in no table

# By table, and then by the setting's name in Python. A table that a file lacks is empty.
SettingLayers: TypeAlias = defaultdict[str, dict[str, Any]]


def read_flags(path: Path) -> dict[str, Any]:
    """The file's content, with each top-level key spelled as its flag, less the leading dashes."""
    try:
        with reading(path):
            values = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    named = {key.lower().replace("_", "-").lstrip("-"): value for key, value in values.items()}
    if len(named) < len(values):
        raise InputError(f"{path} gives one key twice, in two spellings")
    for key, value in named.items():
        if any("\0" in str(each) for each in (value if isinstance(value, list) else [value])):
            raise InputError(f"in {path}, {key} holds a NUL character, which no flag can")
    return named


def read_recipe(recipe: str, method: str) -> SettingLayers:
    """A named recipe's layers, for the method of this name, which needs no table of its own."""
    if recipe not in RECIPES:
        raise InputError(f"{argument('recipe')} must be one of {', '.join(RECIPES)}, not {recipe}")
    flags = read_flags(Path(__file__).with_name("recipes") / f"{recipe}.toml")
    return _layers(flags, flags.get(method, {}))


def read_defaults() -> SettingLayers:
    """The value of every field of `Recipe`, and a layer of others for each situation."""
    return _layers(read_flags(Path(__file__).with_name("defaults.toml")))


def _layers(*tables: Mapping[str, Any]) -> SettingLayers:
    """Later tables override earlier ones, layer by layer."""
    layers: SettingLayers = defaultdict(dict)
    for table in tables:
        for name, layer in {TOP_LEVEL: table, **table}.items():
            if isinstance(layer, dict):
                layers[name] |= _settings(layer)
    return layers


def _settings(table: Mapping[str, Any]) -> dict[str, Any]:
    """The table's own values, by their names in Python."""
    renamed = {flag.removeprefix("--"): name for name, flag in FLAGS.items()}
    return {
        renamed.get(key, key.replace("-", "_")): value
        for key, value in table.items()
        if not isinstance(value, dict)
    }
