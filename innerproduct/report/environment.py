"""Jinja, set up so that a value stays a value however a template prints, joins or filters it."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from types import CodeType
from typing import Any

import jinja2
from jinja2.bccache import Bucket
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context
from markupsafe import Markup

from innerproduct.base.errors import UserError, describe
from innerproduct.base.paths import layered
from innerproduct.report.compiler import Compiler
from innerproduct.report.filters import FILTERS, REPLACEMENTS, as_node
from innerproduct.report.markdown import Parser
from innerproduct.report.tree import Node

# These may be given what a macro or a `set` block made, and leave its Markdown and its values as they are.
KEEP_MARKUP = ("default", "d", "safe", "string", "trim", "indent", "upper", "lower", "capitalize", "replace")
JOINERS = ("joined", "together", "listed")


class _Compiled(jinja2.BytecodeCache):
    """Compiling takes longer than filling, so a process does it once for each text."""

    def __init__(self) -> None:
        self._code: dict[tuple[str, str], CodeType | None] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key, bucket.checksum] = bucket.code


class _Context(Context):
    environment: "Environment"

    def resolve_or_missing(self, key: str) -> Any:
        found = super().resolve_or_missing(key)
        is_global = found is self.environment.globals.get(key)
        return self.environment.globals_of.get(self.name, {}).get(key, found) if is_global else found


class Environment(jinja2.Environment):
    code_generator_class = Compiler
    context_class = _Context
    compiled = _Compiled()

    def __init__(self, parser: Parser) -> None:
        super().__init__(
            loader=jinja2.FileSystemLoader(layered("templates"), encoding="utf-8-sig"),
            bytecode_cache=self.compiled,
            autoescape=True,  # marks what macros return as the template's own text
            # With the context, or Jinja would put constants through it while compiling.
            finalize=jinja2.pass_context(lambda _, value: self.printed(value)),
            undefined=jinja2.StrictUndefined,
            optimized=False,  # folding constants costs more than it saves
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self.parser = parser
        self.globals_of: dict[str | None, Mapping[str, Any]] = {}  # for templates that see other values than the rest
        for name, function in (self.filters | FILTERS | REPLACEMENTS).items():
            if name not in KEEP_MARKUP:
                self.filters[name] = self._on_items(function) if name in JOINERS else self._on_text(function)
        self.filters["join"] = self._join

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A result may have a key such as `values`, which is also a method of dict."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    def printed(self, value: Any) -> Markup:
        return value if isinstance(value, Markup) else self.parser.hold(as_node(value))

    def glue(self, *values: Any) -> str:
        """Jinja's `~`, which would make Markdown of any text that it put beside a macro's."""
        parts = [value if isinstance(value, Markup | Node) else str(value) for value in values]
        if any(isinstance(part, Markup | Node) for part in parts):
            return Markup().join(self.printed(part) for part in parts if part != "")
        return "".join(map(str, parts))

    def add(self, left: Any, right: Any) -> Any:
        marked = isinstance(left, Markup | Node) or isinstance(right, Markup | Node)
        return self.glue(left, right) if marked and {type(left), type(right)}.isdisjoint((int, float)) else left + right

    def _join(self, items: Iterable[Any], d: str = "", attribute: str | int | None = None) -> str:
        values = items if attribute is None else map(make_attrgetter(self, attribute), items)
        return self.glue(*[part for value in values for part in (d, value)][1:])

    def _on_text(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The filter sees the text that a reader would, and never a placeholder or a node."""

        @wraps(function)
        def filtered(*arguments: Any, **named: Any) -> Any:
            result = function(*map(self._text, arguments), **named)
            # What a `filter` block gives is printed as it is, without `finalize`.
            captured = isinstance(result, str) and any(isinstance(value, Markup) for value in arguments)
            return self.printed(result) if captured else result

        return filtered

    def _text(self, value: Any) -> Any:
        if isinstance(value, Markup):
            return self.parser.plain(value)
        return str(value) if isinstance(value, Node) else value

    def _on_items(self, function: Callable[..., Node]) -> Callable[..., Node]:
        def parsed(item: Any) -> Any:
            return Node("span", self.parser.inline(item)) if isinstance(item, Markup) else item

        return lambda items, *arguments, **named: function(map(parsed, items), *arguments, **named)


@contextmanager
def naming_the_template(*others: Path) -> Iterator[None]:
    """Gives an error that a template caused the template's file and line. `others` lie outside templates/."""
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        file = error.filename or error.name  # Jinja's lexer gives the file as the name
        raise UserError(f"{file}, line {error.lineno}: {error.message}. Mend the template.") from None
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if any(Path(frame.filename).is_relative_to(folder) for folder in (*layered("templates"), *others))
        ]
        if not frames:
            raise
        cause = error if isinstance(error, UserError) else f"{describe(error)}. Mend the template."
        raise UserError(f"{frames[-1].filename}, line {frames[-1].lineno}: {cause}") from None


def compile_ahead() -> None:
    """While the models are being measured. A mistake in a template is reported when the template is used."""
    environment = Environment(Parser())
    environment.filters["names"] = str  # the real one needs a run's models, and compiling needs only its name
    for name in environment.list_templates(["md"]):
        with suppress(jinja2.TemplateError, OSError, ValueError):
            environment.get_template(name)
