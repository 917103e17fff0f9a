"""A model's config as transformers reads it, and the module that it describes: every shape, and no values."""

import copy
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from innerproduct.base import limits
from innerproduct.base.errors import UserError, describe, suggest
from innerproduct.formats.container import Checkpoint
from innerproduct.formats.own_code import code_revision, own_classes
from innerproduct.formats.quant_method import without_quantisation
from innerproduct.formats.transformers_compat import CAUSAL_CLASSES, class_from_own_code, transformers


def read_config(checkpoint: Checkpoint) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if checkpoint.fault and not checkpoint.settings:
        raise UserError(checkpoint.fault)
    kind, classes = checkpoint.settings["model_type"], own_classes(checkpoint)
    own_code = "AutoModelForCausalLM" in classes
    if kind not in CAUSAL_CLASSES and not (own_code and checkpoint.trust_remote_code):
        if own_code:
            raise UserError("it needs its own Python code. Read that code, then set `trust_remote_code: true` for it.")
        if kind in transformers.CONFIG_MAPPING:
            raise UserError(f"its model_type {kind!r} is not a causal language model. Name a next-token model.")
        raise UserError(
            f"its model_type {kind!r} is unknown to transformers {transformers.__version__}. "
            f"{suggest(kind, CAUSAL_CLASSES)} For a new family, upgrade transformers."
        )
    folder = str(Path(checkpoint.config_file).parent) if checkpoint.config_file else checkpoint.folder
    try:
        reader = transformers.AutoConfig
        if checkpoint.trust_remote_code and (own_class := classes.get("AutoConfig")):
            reader = class_from_own_code(own_class, folder, **code_revision(checkpoint, "AutoConfig"))
        # Through a file, since transformers mends some settings only as it reads one.
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "config.json").write_text(json.dumps(without_quantisation(checkpoint.settings)))
            config = reader.from_pretrained(scratch, trust_remote_code=False)
    except Exception as error:
        raise UserError(f"its config.json is not valid ({describe(error)}). Mend the file.") from None
    if getattr(config, "is_encoder_decoder", False):
        raise UserError(f"it is an encoder-decoder ({kind}), not a causal language model. Name a decoder-only model.")
    config.name_or_path = folder  # where transformers looks for the model's own code
    return config


def code_options(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"trust_remote_code": checkpoint.trust_remote_code, **code_revision(checkpoint, "AutoModelForCausalLM")}


def skeleton_of(checkpoint: Checkpoint, config: Any = None) -> Any:
    return build_skeleton(
        config or read_config(checkpoint), ("eager",), dtype=torch.float32, **code_options(checkpoint)
    )


def build_skeleton(config: Any, experts: tuple[str, ...], **options: Any) -> Any:
    """On the meta device, with the first of these ways of running experts that the model has."""
    try:
        with _counting_modules(), torch.device("meta"):
            return _build(config, experts, options).eval().requires_grad_(False)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"transformers cannot build its config.json ({describe(error)}). Mend the file.") from None


def layer_named(skeleton: Any, name: str) -> Any:
    """None where there is none of that name, with or without the model's prefix."""
    for module in (skeleton, skeleton.base_model):
        with suppress(AttributeError):
            return module.get_submodule(name)
    return None


def is_in_out(skeleton: Any, name: str) -> bool:
    """Whether the layer holds its matrix [in, out], as GPT-2's do."""
    return isinstance(layer_named(skeleton, name), transformers.Conv1D)


def tied_names(skeleton: Any) -> dict[str, list[str]]:
    """For each parameter's name, all the names of that parameter, in the module's order."""
    names: dict[int, list[str]] = {}
    for name, parameter in skeleton.named_parameters(remove_duplicate=False):
        names.setdefault(id(parameter), []).append(name)
    return {name: tied for tied in names.values() for name in tied}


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
