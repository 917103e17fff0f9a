"""The linear algebra inside a language model. Importing this package, or planning a run, never imports torch."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from innerproduct.api import load, measure
    from innerproduct.base.errors import DoesNotApply, UserError
    from innerproduct.results.comparison import Comparison

__all__ = ["DoesNotApply", "UserError", "compare", "load", "measure"]
# Imported on first use: every job imports this package, and none needs them.
_LATE = {"load": "api", "measure": "api", "DoesNotApply": "base.errors", "UserError": "base.errors"}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'innerproduct' has no attribute {name!r}")
    return getattr(importlib.import_module(f"innerproduct.{_LATE[name]}"), name)


def compare(
    a: str | os.PathLike[str],
    b: str | os.PathLike[str],
    *,
    text: str | os.PathLike[str] | None = None,
    costs: bool = False,
    dtype: str = "float32",
    device: str = "cpu",
) -> "Comparison":
    """Set the checkpoint `b` against the reference `a`, as `innerproduct compare` does.

    Each is a folder, a GGUF file, or a repo with an optional @revision. `text` names a UTF-8 file, and `dtype` is the
    one in which `b` is run. Raises UserError where no comparison can be made.
    """
    asking = importlib.import_module("innerproduct.diff.api")  # by name, or every step's cache key would follow it
    models = asking.model_entry("a", a), asking.model_entry("b", b, dtype)
    return asking.compare_entries(*models, text, costs, device)
