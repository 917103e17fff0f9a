"""How Jinja is set up for the Markdown templates."""

from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from innerproduct.base.paths import layered
from innerproduct.report.filters import FILTERS

# Compiling takes longer than filling, so a process does it once for each text.
_compiled: dict[tuple[str, str], CodeType | None] = {}


class _Compiled(jinja2.BytecodeCache):
    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = _compiled.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        _compiled[bucket.key, bucket.checksum] = bucket.code


class Environment(jinja2.Environment):
    def __init__(self, printed: Callable[[Any], Any]) -> None:
        """Each value that a template prints goes through `printed`."""
        super().__init__(
            loader=jinja2.FileSystemLoader(layered("templates"), encoding="utf-8-sig"),
            bytecode_cache=_Compiled(),
            autoescape=True,  # marks what macros return as the template's own text
            # With the context, or Jinja would put constants through it while compiling.
            finalize=jinja2.pass_context(lambda _, value: printed(value)),
            undefined=jinja2.StrictUndefined,
            optimized=False,  # folding constants costs more than it saves
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self.filters |= {**FILTERS, "names": _not_yet}

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A result may have a key such as `values`, which is also a method of dict."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


def _not_yet(*_: Any) -> None:
    raise RuntimeError("`names` needs the run's models")


def compile_ahead() -> None:
    """While the models are being measured. A mistake in a template is reported when the template is used."""
    environment = Environment(str)
    for name in environment.list_templates(["md"]):
        with suppress(jinja2.TemplateError, OSError, ValueError):
            environment.get_template(name)
