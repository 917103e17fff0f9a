"""Read a YAML file that a person typed.

YAML turns 0123456, 1.10, 2024-01-05 and no into numbers, dates and booleans. Here the schema decides instead:
where it wants text, the text stays as typed.
"""

import codecs
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.base.terminal import say
from innerproduct.config.schema import Place, Schema, check, first_problem, loosened, show_place

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
MERGE, NULL = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:null"
TYPED = {"tag:yaml.org,2002:" + name for name in ("int", "float", "bool", "null")}
MENDS = {
    "```": "Remove the ``` lines, which came with the text when it was copied.",
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "Replace the no-break space there with a plain one.",
}
TEXT_OR_LIST = ["string", "array"]
FREE_TEXT = (("report", "title"), ("report", "author"))
COMMENT = re.compile(r"[ \t]+(#[^\r\n]*)")
TAG_OR_ANCHOR = re.compile(r"(?:&|!(?!!\w))\S*")
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read(path: Path, schema: Schema, own_inputs: Collection[str] = ()) -> dict[str, Any]:
    """The file's settings, checked against the schema. One of `own_inputs` that it does not fit is plain YAML."""
    text, root = compose(path)
    builder = _Builder(path, text, own_inputs)
    settings = {} if root is None else builder.build(root, schema, ())
    check(settings, loosened(schema, own_inputs), str(path), builder.lines)
    return settings


def compose(path: Path) -> tuple[str, yaml.Node | None]:
    text = _decode(path)
    try:
        _check_nesting(path, text)
        return text, yaml.compose(text, Loader)
    except yaml.YAMLError as error:
        raise UserError(
            _too_deep(path) if "nesting depth" in str(error) else _syntax_message(path, text, error)
        ) from None


def _decode(path: Path) -> str:
    try:
        if path.stat().st_size > limits.YAML_BYTES:
            raise UserError(f"{path} is larger than the limit of {limits.YAML_BYTES:,} bytes. Split or shorten it.")
        raw = path.read_bytes()
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _check_nesting(path: Path, text: str) -> None:
    # Events come one at a time, so this stops before a deep file can overflow the stack.
    depth = 0
    for event in yaml.parse(text, Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.NESTING:
            raise UserError(_too_deep(path))


def _too_deep(path: Path) -> str:
    return f"{path} is nested deeper than the limit of {limits.NESTING} levels. Flatten it."


def _syntax_message(path: Path, text: str, error: yaml.YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f'{path} is not valid YAML: {str(error).splitlines()[0]}. Write such characters as "\\x00" escapes.'
    # The parser often stops a line after the mistake.
    near = "\n".join(text.split("\n")[max(mark.line - 1, 0) : mark.line + 1])
    general = "Check the indentation, and quote text that holds : # [ or {."
    mend = next((mend for sign, mend in MENDS.items() if sign in near), general)
    return f"{path}, line {mark.line + 1}: not valid YAML ({getattr(error, 'problem', '')}). {mend}"


class _Builder:
    def __init__(self, path: Path, text: str, own_inputs: Collection[str]) -> None:
        self.path = path
        self.own_inputs = own_inputs
        self.typed = text
        self.lines: dict[Place, int] = {}
        self.values = 0

    def refuse(self, node: yaml.Node, problem: str) -> UserError:
        return UserError(f"{self.path}, line {node.start_mark.line + 1}: {problem}")

    def build(self, node: yaml.Node, schema: Schema, place: Place, depth: int = 0) -> Any:
        self.values += 1
        if self.values > limits.YAML_VALUES or depth > limits.NESTING:
            raise self.refuse(
                node,
                f"with its aliases written out, the file passes the limit of {limits.YAML_VALUES:,} values "
                f"or {limits.NESTING} levels. Shorten it.",
            )
        self.lines[place] = node.start_mark.line + 1
        if isinstance(node, yaml.SequenceNode):
            items = schema.get("items", schema if schema.get("type") == TEXT_OR_LIST else {})
            return [self.build(item, items, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, schema, place, depth)
        return self.scalar(node, schema, place)

    def mapping(self, node: yaml.MappingNode, schema: Schema, place: Place, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if key.tag == MERGE:
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(parent, yaml.MappingNode):
                        raise self.refuse(key, "<< must name a mapping.")
                    merged = self.build(parent, schema, place, depth + 1) | merged
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise self.refuse(key, "a key must be plain text. Put quotes round text that holds { or [.")
            if key.value in own:
                raise self.refuse(key, f"{show_place((*place, key.value))} is given twice. Keep one.")
            others = schema.get("additionalProperties")
            child = schema.get("properties", {}).get(key.value, others if isinstance(others, dict) else {})
            if place[-1:] == ("inputs",) and key.value in self.own_inputs and not self.fits(value, child, depth):
                child = {}
            if "inputs" in place and key.value not in schema.get("then", schema).get("required", ()):
                self.check_not_null(value, child, (*place, key.value))
            own[key.value] = self.build(value, child, (*place, key.value), depth + 1)
            self.lines[(*place, key.value)] = key.start_mark.line + 1
        return merged | own

    def fits(self, node: yaml.Node, schema: Schema, depth: int) -> bool:
        """A bare number or truth value is not taken for text here, since the user's step may want it as it is."""
        if node.tag in TYPED and schema.get("type") == "string":
            return False
        return not first_problem(self.build(node, schema, (), depth + 1), schema)

    def scalar(self, node: yaml.Node, schema: Schema, place: Place) -> Any:
        text, wanted = node.value, schema.get("type")
        quoted = bool(getattr(node, "style", None))
        if not quoted and text == "":
            # A heading whose entries are all commented out.
            return {} if wanted == "object" else [] if wanted == "array" else None
        if not quoted and (place in FREE_TEXT or ("inputs" in place and wanted in ("string", None))):
            self.check_whole(node, place, wanted is not None)
        if wanted in ("string", TEXT_OR_LIST):
            return self.text(node, schema, place, quoted)
        if wanted == "boolean":
            return BOOLEANS.get(text.strip().lower(), text)
        if wanted == "integer":
            digits = text.strip().replace("_", "")
            return int(digits) if digits.isdecimal() and len(digits) < 20 else text
        try:
            return yaml.load(text, Loader) if node.tag in TYPED and not quoted else text
        except (ValueError, yaml.YAMLError):
            return text

    def check_not_null(self, node: yaml.Node, schema: Schema, place: Place) -> None:
        """Where text may be left unset, a bare null or ~ could mean either."""
        if node.tag == NULL and node.value and schema.get("type") == "string" and "default" not in schema:
            doubt = f"{show_place(place)} is {node.value}, which could be that word, or none."
            raise self.refuse(node, f"{doubt} Put it in quotes, or leave the setting out.")

    def check_whole(self, node: yaml.Node, place: Place, is_text: bool) -> None:
        """Without quotes, a # after a space starts a comment, and a first word with ! or & is a tag or an anchor."""

        def doubt(cause: str) -> UserError:
            reading = f"{show_place(place)} is read as {node.value!r}, since YAML {cause}."
            return self.refuse(node, f"{reading} Put quotes round the text that you mean.")

        first = TAG_OR_ANCHOR.match(self.typed, node.start_mark.index)
        if first and not (first[0].startswith("&") and f"*{first[0][1:]}" in self.typed):
            raise doubt(f"drops {first[0][:40]!r}")
        rest = COMMENT.match(self.typed, node.end_mark.index)
        if rest and (is_text or node.tag not in TYPED):
            cut = doubt(f"takes {rest[1][:40]!r} for a comment")
            if not re.match(r"#+(\s|$)", rest[1]):
                raise cut
            say(f"Note: {cut}")

    def text(self, node: yaml.Node, schema: Schema, place: Place, quoted: bool) -> str:
        text: str = node.value
        if not quoted and (text.startswith(("“", "„", "‘")) or text.endswith("”")):
            raise self.refuse(
                node, f'{show_place(place)} has curly quotes, which YAML keeps as text. Put straight ones (") round it.'
            )
        return text
