"""Sphinx's settings for the API reference, which is generated from the docstrings."""

import re
from types import ModuleType
from typing import Any

from sphinx.application import Sphinx

import fsl_jax

project, release = "fsl-jax", fsl_jax.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
default_role = "code"  # docstrings put code between single backticks
autodoc_default_options = {"members": True, "exclude-members": "parent, name, scope"}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # the aliases expand to many lines; docstrings give kinds and shapes
autodoc_preserve_defaults = True
napoleon_use_ivar, napoleon_attr_annotations = True, False
add_module_names = False
html_title = "fsl-jax API reference"

_described: set[int] = set()


def _is_left_out(app: Sphinx, within: str, name: str, value: object, skip: bool, _: Any) -> bool:
    """A name that several modules export is described once, and members that others add never."""
    if within != "module":
        is_tuple_field = (value.__doc__ or "").startswith("Alias for field")
        return skip or is_tuple_field or name.endswith("_request")  # the last are scikit-learn's
    is_repeat = id(value) in _described
    _described.add(id(value))
    return skip or is_repeat or isinstance(value, ModuleType)


def _without_flax_noise(*arguments: Any) -> tuple[str, str] | None:
    """Flax gives each module a `parent` and a `name`, and prints one over several lines."""
    *_, signature, result = arguments
    if not signature:
        return None
    signature = re.sub(r"(, )?parent=<.*?>, name=None", "", signature)
    return re.sub(r"\(\s+# attributes[^)]*\)", "()", signature), result


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", _without_flax_noise)
    app.connect("autodoc-skip-member", _is_left_out)
