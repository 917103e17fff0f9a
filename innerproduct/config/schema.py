"""Check settings against a JSON Schema, and say in plain words what is wrong."""

import functools
import re
from collections.abc import Collection
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import ROOT
from innerproduct.config.fields import Config

Schema = dict[str, Any]
Place = tuple[str | int, ...]

KINDS = {
    "string": "text (put it in quotes)",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list, such as [a, b]",
    "object": "a set of `key: value` lines",
}


@functools.cache
def load_schema(name: str) -> Schema:
    text = (ROOT / "workflow" / f"{name}.schema.yaml").read_text("utf-8")
    return _inlined(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def _inlined(part: Any) -> Any:
    """Reading typed text walks the schema by hand, so each reference is replaced by the file that it names."""
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        return load_schema(part["$ref"].removesuffix(".schema.yaml"))
    return {key: _inlined(value) for key, value in part.items()}


def default_config() -> Config:
    return _defaults(load_schema("config"))


def _defaults(schema: Schema) -> Any:
    return {
        key: child["default"] if "default" in child else _defaults(child)
        for key, child in schema["properties"].items()
        if "default" in child or "properties" in child
    }


def loosened(schema: Schema, inputs: Collection[str]) -> Schema:
    """With no rule for these inputs, wherever the schema has inputs."""
    if schema is load_schema("inputs"):
        return {**schema, "properties": {key: rule for key, rule in schema["properties"].items() if key not in inputs}}
    return {key: loosened(part, inputs) if isinstance(part, dict) else part for key, part in schema.items()}


def show_place(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".") or "the file"


def check(settings: Any, schema: Schema, origin: str, lines: dict[Place, int] | None = None) -> None:
    if found := first_problem(settings, schema):
        place, problem = found
        line = f", line {lines[place]}" if lines and place in lines else ""
        raise UserError(f"{origin}{line}: {show_place(place)} {problem}")


def first_problem(settings: Any, schema: Schema) -> tuple[Place, str] | None:
    # A misspelt key also makes a required one go missing; the misspelling is the better message.
    errors = Draft202012Validator(schema).iter_errors(settings)
    error = min(errors, key=lambda error: error.validator != "additionalProperties", default=None)
    return None if error is None else _explain(error)


def _kinds(rule: str | list[str]) -> str:
    return ", or ".join(KINDS.get(kind, kind) for kind in ([rule] if isinstance(rule, str) else rule))


def _explain(error: ValidationError) -> tuple[Place, str]:
    place: Place = tuple(error.absolute_path)
    value: Any = error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    shown = "empty" if value is None else repr(value)[:60]
    match error.validator:
        case "additionalProperties":
            key = next(key for key in value if key not in schema["properties"])
            if re.match(r"\d+\b", str(key)):
                return place, "holds a number that its commas split into parts. Put the number in quotes."
            return (*place, str(key)), f"is not a setting. {suggest(str(key), schema['properties'])}"
        case "required":
            return place, f"needs `{next(key for key in rule if key not in value)}:`. Add it."
        case "type":
            return place, f"must be {_kinds(rule)}, but is {shown}."
        case "minLength" | "minItems" if not value:
            return place, "is empty. Give it a value, or remove it to use the default."
        case "minItems":
            return place, f"needs at least {rule} entries, and has {len(value)}."
        case "maxItems" | "maxLength":
            unit = "entries" if error.validator == "maxItems" else "characters"
            return place, f"has {len(value):,} {unit}; the limit is {rule:,}. Shorten it."
        case "minimum" | "maximum":
            return place, f"is {value}; the limit is {schema['minimum']:,} to {schema['maximum']:,}."
        case "uniqueItems":
            twice = next(item for item in value if value.count(item) > 1)
            return place, f"lists {twice!r} twice. Keep one."
        case "pattern":
            return place, f"is {shown}, but must be {schema['description']}."
    return place, re.sub(r"\s+", " ", error.message)[:200]
