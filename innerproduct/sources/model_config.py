"""Read a model's config.json, and refuse at once what cannot be measured."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError, suggest
from innerproduct.base.files import digest
from innerproduct.base.paths import ARCHITECTURES

COUNTS = [
    (re.compile(r"(^|_)(layers?|blocks|depth)$"), limits.LAYERS),
    (re.compile(r"(^|_)experts$"), limits.EXPERTS),
]
NOT_CAUSAL = re.compile(r"For(MaskedLM|PreTraining|\w+Classification|QuestionAnswering|MultipleChoice)$")
# These say who saved the file, not what the model is.
BOOKKEEPING = {"_name_or_path", "transformers_version", "_commit_hash"}


def find_architecture(typed: str) -> Path:
    """A file, a folder with a config.json, or the name of a shipped architecture."""
    path = Path(typed).expanduser()
    shipped = {file.stem: file for file in ARCHITECTURES.glob("*.json")}
    for candidate in (path, path / "config.json", shipped.get(typed.removesuffix(".json"))):
        if candidate is not None and candidate.is_file():
            return candidate
    raise UserError(f"architecture {typed!r} is neither a file nor a shipped name. {suggest(typed, shipped)}")


def read_model_config(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > limits.CONFIG_JSON_BYTES:
            raise UserError(f"{path} is larger than the limit of {limits.CONFIG_JSON_BYTES:,} bytes. Check the path.")
        settings = json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. A model needs its config.json.") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. Mend or replace the file.") from None
    except RecursionError:
        raise _too_deep(path) from None
    for key, value in _values(path, settings):
        for pattern, limit in COUNTS:
            if isinstance(value, int | float) and value > limit and pattern.search(key):
                raise UserError(f"{path} sets {key} to {value:,}; the limit is {limit:,}. Check that value.")
    if not isinstance(settings, dict) or not isinstance(settings.get("model_type"), str):
        raise UserError(f"{path} has no `model_type`, so it is not a transformers config.json. Check the path.")
    return {key: value for key, value in settings.items() if key not in BOOKKEEPING}


def architecture_digest(settings: dict[str, Any]) -> str:
    return digest(settings)


def check_causal(settings: dict[str, Any]) -> None:
    classes = [str(name) for name in settings.get("architectures") or []]
    if classes and all(NOT_CAUSAL.search(name) for name in classes):
        raise UserError(
            f"config.json describes a {classes[0]}: an encoder or classifier, not a causal language model. "
            "Name a model that predicts the next token."
        )


def check_not_quantised(settings: dict[str, Any]) -> None:
    if quantised := settings.get("quantization_config"):
        method = quantised.get("quant_method", "an unnamed method") if isinstance(quantised, dict) else quantised
        raise UserError(
            f"the checkpoint is quantised ({method}, from quantization_config in config.json), so its matrices "
            "are not plain numbers that can be checked. Use the unquantised checkpoint, or `weights: false`."
        )


def _too_deep(path: Path) -> UserError:
    return UserError(f"{path} is nested deeper than the limit of {limits.NESTING} levels. Check the file.")


def _values(path: Path, value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > limits.NESTING:
        raise _too_deep(path)
    yield key, value
    if isinstance(value, dict | list):
        for name, child in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from _values(path, child, name, depth + 1)
