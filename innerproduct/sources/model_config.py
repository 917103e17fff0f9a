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
from innerproduct.config.addresses import is_repo
from innerproduct.formats.container import ModelConfig
from innerproduct.formats.own_code import own_classes
from innerproduct.sources.source import Source

COUNTS = [
    (re.compile(r"(^|_)(layers?|blocks|depth)$"), limits.LAYERS),
    (re.compile(r"(^|_)experts$"), limits.EXPERTS),
]
NEVER_NEGATIVE = re.compile(r"(num|n|decoder)_(hidden_)?(layers?|blocks)|(num|n)_(local_|routed_)?experts")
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


def read_model_config(path: Path) -> ModelConfig:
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
    check_settings(path, settings)
    return {key: value for key, value in settings.items() if key not in BOOKKEEPING}


def check_settings(path: Path | str, settings: Any) -> None:
    for key, value in _values(path, settings):
        if isinstance(value, int | float) and value < 0 and NEVER_NEGATIVE.fullmatch(key):
            raise UserError(f"{path} sets {key} to {value:,}, but a count cannot be negative. Check that value.")
        for pattern, limit in COUNTS:
            if isinstance(value, int | float) and value > limit and pattern.search(key):
                raise UserError(f"{path} sets {key} to {value:,}; the limit is {limit:,}. Check that value.")
    if not isinstance(settings, dict) or not isinstance(settings.get("model_type"), str):
        raise UserError(f"{path} has no `model_type`, so it is not a transformers config.json. Check the path.")


def architecture_digest(settings: ModelConfig) -> str:
    return digest(settings)


def check_causal(settings: ModelConfig) -> None:
    classes = [str(name) for name in settings.get("architectures") or []]
    if classes and all(NOT_CAUSAL.search(name) for name in classes):
        raise UserError(
            f"config.json describes a {classes[0]}: an encoder or classifier, not a causal language model. "
            "Name a model that predicts the next token."
        )


def code_repos(source: Source) -> list[str]:
    repos = sorted({name.partition("--")[0] for name in own_classes(source).values() if "--" in name})
    for repo in [repo for repo in repos if not is_repo(repo)]:
        raise UserError(f"its auto_map names code in {repo!r}, which is not of the form owner/name. Mend config.json.")
    return repos


def _too_deep(path: Path | str) -> UserError:
    return UserError(f"{path} is nested deeper than the limit of {limits.NESTING} levels. Check the file.")


def _values(path: Path | str, value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > limits.NESTING:
        raise _too_deep(path)
    yield key, value
    if isinstance(value, dict | list):
        for name, child in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from _values(path, child, name, depth + 1)
