"""Load a checkpoint, or refuse. One model is held at a time."""

import gc
from contextlib import suppress
from typing import Any

import torch

from innerproduct.base.errors import UserError, describe
from innerproduct.formats.own_code import code_revision
from innerproduct.formats.parameter_names import Parameters
from innerproduct.formats.protocol import Weights
from innerproduct.formats.registry import open_weights
from innerproduct.formats.skeleton import read_config, skeleton_of
from innerproduct.formats.transformers_compat import transformers
from innerproduct.probe.device import prepare_device
from innerproduct.probe.lazy_module import build, check_whole, choose_dtype
from innerproduct.probe.model import Model
from innerproduct.probe.offload import fill, give_back_memory
from innerproduct.sources import fit
from innerproduct.sources.source import Source

_held: dict[tuple[str, str, str, bool], Model] = {}


def held_model(source: Source, device: str, memory: int | None = None) -> Model:
    key = (source.identity, source.dtype, device, source.trust_remote_code)
    if key not in _held:
        release()
        gc.freeze()  # what is alive now is the libraries; the next release need not sweep them again
        _held[key] = load(source, device, memory)
    return _held[key]


def release() -> None:
    if _held:
        _held.clear()
        gc.collect()
        give_back_memory()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()


def load(
    source: Source, device: str = "cpu", memory: int | None = None, weights: Weights | None = None, held: int = 0
) -> Model:
    """`memory` is what this process may use in all, and `held` how much of it the caller has taken.

    `weights`, by stored or by parameter names, replaces the files'.
    """
    if source.fault and weights is None:
        raise UserError(source.fault)
    prepare_device(device)
    room = torch.cuda.mem_get_info()[0] if device == "cuda" else fit.room_for_weights(memory)
    if memory is None or device != "cpu":  # what is found to be free already leaves it out
        held = 0
    config = read_config(source)
    converted = weights is not None or source.base is not None
    parameters = Parameters(weights or open_weights(source), skeleton_of(source, config), converted)
    if getattr(config, "is_decoder", True):  # an encoder lacks a head too, but that is not its main fault
        check_whole(parameters, [])
    tokenizer = load_tokenizer(source)
    stamps = {path: stamp for path, stamp in source.stamps.items() if path in _weight_paths(source)}
    module, report = build(parameters, choose_dtype(source.dtype, config, parameters), device, stamps)
    _read_generation_config(module, source)
    model = Model(module, tokenizer, parameters, source, fill(module, source, room, held))
    _check_looks_backward(model)
    check_whole(parameters, list(report["missing_keys"]))
    unused = {*report["unexpected_keys"], *(name for name in parameters.unused.values() if name in parameters.tensors)}
    model.unused_tensors = sorted(unused)
    return model


def load_tokenizer(source: Source) -> Any:
    if source.format.self_contained:
        if source.fault:
            raise UserError(source.fault)
        return source.format.tokenizer(source)
    if source.base and not source.tokenizer_folder:
        return load_tokenizer(source.base)
    options = {"trust_remote_code": source.trust_remote_code, **code_revision(source, "AutoTokenizer")}
    config, folder = read_config(source), source.tokenizer_folder or source.folder
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, config=config, local_files_only=True, **options)
    except Exception as error:
        raise UserError(f"its tokenizer does not load ({describe(error)}). Save or download it again.") from None


def _read_generation_config(module: Any, source: Source) -> None:
    """Only a reader's own calls to `generate` use it."""
    if source.base:
        _read_generation_config(module, source.base)
    if not source.format.self_contained:
        with suppress(OSError, ValueError, TypeError):
            module.generation_config = transformers.GenerationConfig.from_pretrained(source.folder)


def _weight_paths(source: Source) -> list[str]:
    return [*map(str, source.paths), *(_weight_paths(source.base) if source.base else [])]


def _check_looks_backward(model: Model) -> None:
    """transformers also loads BERT and its like as causal models, though their tokens look ahead."""
    if getattr(model.module.config, "is_decoder", True):
        return
    last = len(model.table) - 1
    ids, mask = model.batch_of([last // 2, last // 3], [last // 2, last])
    with torch.no_grad():
        first, second = model.module(input_ids=ids, attention_mask=mask, use_cache=False).logits[:, 0].float()
    if (first - second).norm() > max(1e-5, torch.finfo(model.dtype).eps / 4) * first.norm():
        raise UserError("it is an encoder, not a causal language model: its tokens see later ones. Name a decoder.")
