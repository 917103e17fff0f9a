"""A model's config as transformers reads it, and the module that it describes: every shape, and no values."""

import copy
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

# Kernels from the Hub would be code that the config never allowed, and the tracer could not see into them.
os.environ.setdefault("USE_HUB_KERNELS", "0")

import transformers
from transformers.dynamic_module_utils import get_class_from_dynamic_module
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from innerproduct.base import limits
from innerproduct.base.errors import UserError, describe, suggest
from innerproduct.formats.packed.header import without_packing
from innerproduct.sources.model_config import own_classes
from innerproduct.sources.source import Source


def read_config(source: Source) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if source.fault and not source.settings:
        raise UserError(source.fault)
    kind, classes = source.settings["model_type"], own_classes(source)
    own_code = "AutoModelForCausalLM" in classes
    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not (own_code and source.trust_remote_code):
        if own_code:
            raise UserError("it needs its own Python code. Read that code, then set `trust_remote_code: true` for it.")
        if kind in transformers.CONFIG_MAPPING:
            raise UserError(f"its model_type {kind!r} is not a causal language model. Name a next-token model.")
        raise UserError(
            f"its model_type {kind!r} is unknown to transformers {transformers.__version__}. "
            f"{suggest(kind, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)} For a new family, upgrade transformers."
        )
    folder = str(Path(source.config_file).parent) if source.config_file else source.folder
    try:
        reader = transformers.AutoConfig
        if source.trust_remote_code and (own_class := classes.get("AutoConfig")):
            reader = get_class_from_dynamic_module(own_class, folder, **code_revision(source, "AutoConfig"))
        # Through a file, since transformers mends some settings only as it reads one.
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "config.json").write_text(json.dumps(without_packing(source.settings)))
            config = reader.from_pretrained(scratch, trust_remote_code=False)
    except Exception as error:
        raise UserError(f"its config.json is not valid ({describe(error)}). Mend the file.") from None
    if getattr(config, "is_encoder_decoder", False):
        raise UserError(f"it is an encoder-decoder ({kind}), not a causal language model. Name a decoder-only model.")
    config.name_or_path = folder  # where transformers looks for the model's own code
    return config


def code_revision(source: Source, auto_class: str) -> dict[str, Any]:
    """A class from another repo is taken from that repo's locked commit."""
    commit = source.code_commits.get(own_classes(source).get(auto_class, "").partition("--")[0])
    return {"code_revision": commit} if commit else {}


def code_options(source: Source) -> dict[str, Any]:
    return {"trust_remote_code": source.trust_remote_code, **code_revision(source, "AutoModelForCausalLM")}


def skeleton_of(source: Source, config: Any = None) -> Any:
    return build_skeleton(config or read_config(source), ("eager",), dtype=torch.float32, **code_options(source))


def build_skeleton(config: Any, experts: tuple[str, ...], **options: Any) -> Any:
    """On the meta device, with the first of these ways of running experts that the model has."""
    try:
        with _counting_modules(), torch.device("meta"):
            return _build(config, experts, options).eval().requires_grad_(False)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"transformers cannot build its config.json ({describe(error)}). Mend the file.") from None


def _build(config: Any, experts: tuple[str, ...], options: dict[str, Any]) -> Any:
    try:
        return transformers.AutoModelForCausalLM.from_config(
            copy.deepcopy(config), experts_implementation=experts[0], **options
        )
    except ValueError:
        if len(experts) == 1:
            raise
        return _build(config, experts[1:], options)


@contextmanager
def _counting_modules() -> Iterator[None]:
    """A config can ask for a million layers under any name, so the modules are counted as they are made."""
    made = 0

    def count(*_: Any) -> None:
        nonlocal made
        made += 1
        if made > limits.MODULES:
            raise UserError(f"its config.json asks for more than the limit of {limits.MODULES:,} modules. Check it.")

    with torch.nn.modules.module.register_module_module_registration_hook(count):
        yield
