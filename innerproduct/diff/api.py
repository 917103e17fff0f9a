"""Compare two checkpoints that are named as a person types them, with no config."""

from pathlib import Path

from innerproduct.base.files import read_text
from innerproduct.config.fields import ModelEntry
from innerproduct.config.schema import default_config
from innerproduct.results.comparison import Comparison
from innerproduct.sources.typed import Typed, model_entry, resolve_typed

__all__ = ["compare_entries", "model_entry"]


def compare_entries(a: ModelEntry, b: ModelEntry, text: Typed | None, costs: bool, device: str) -> Comparison:
    content = None if text is None else read_text(Path(text).expanduser(), "the text to compare on")
    first, second = resolve_typed(a, b)
    from innerproduct.diff.comparison import Request, compare_sources  # slow, so only once both are known to be there

    prompt = default_config()["inputs"]["prompt"]
    return compare_sources(first, second, Request(prompt, content, costs, device))
