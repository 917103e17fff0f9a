"""Load a checkpoint whole, or refuse. One model is held at a time."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from innerproduct.base.errors import UserError, describe, listing
from innerproduct.base.files import file_sha256
from innerproduct.probe.model import Model
from innerproduct.probe.model_config import read_config, transformers
from innerproduct.sources import checkpoint, fit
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
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL("libc.so.6").malloc_trim(0)  # or the freed weights stay with the process, model after model
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()


def load(source: Source, device: str = "cpu", memory: int | None = None) -> Model:
    _prepare_device(device)
    config = read_config(source)
    fit.check_memory(source.loaded_bytes, source.dtype, memory)
    if device == "cuda":
        fit.check_memory(source.loaded_bytes, source.dtype, torch.cuda.mem_get_info()[0])
    with ThreadPoolExecutor(1) as beside:
        hashes = beside.submit(_weight_hashes, source)
        tokenizer = load_tokenizer(source)
        with _reading_not_mapping():
            module, report = _load_weights(source, config)
    model = Model(module.to(device), tokenizer)
    _check_looks_backward(model)
    _check_whole(report)
    model.provenance = {"weight_hashes": hashes.result(), "unused_tensors": sorted(report["unexpected_keys"])}
    return model


def load_tokenizer(source: Source) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(
            source.folder, trust_remote_code=source.trust_remote_code, local_files_only=True
        )
    except Exception as error:
        raise UserError(f"its tokenizer does not load ({describe(error)}). Save or download it again.") from None


def _weight_hashes(source: Source) -> dict[str, str]:
    files = checkpoint.local_weight_files(Path(source.folder))
    return source.weight_hashes or {path.name: file_sha256(path) for path in files}


def _prepare_device(device: str) -> None:
    if device != "cpu" and not getattr(torch, device).is_available():
        raise UserError(f"device is {device}, but PyTorch finds no such device here. Use `device: cpu` or `auto`.")
    # TF32 keeps only 10 bits of each factor, so float32 would not mean float32.
    torch.backends.cuda.matmul.fp32_precision = "ieee"
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
    # The rounding bound takes sums to be kept in float32.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


@contextmanager
def _reading_not_mapping() -> Iterator[None]:
    """A mapped file stays in memory beside the weights that were converted from it. transformers has no setting."""
    from transformers import modeling_utils

    mapping = modeling_utils.safe_open
    modeling_utils.safe_open = lambda *arguments, **options: mapping(*arguments, **{**options, "backend": "pread"})
    try:
        yield
    finally:
        modeling_utils.safe_open = mapping


def _load_weights(source: Source, config: Any) -> tuple[Any, dict[str, Any]]:
    try:
        module, report = transformers.AutoModelForCausalLM.from_pretrained(
            source.folder,
            config=config,
            dtype=source.dtype,
            experts_implementation="eager",  # one expert at a time, so that each can be checked
            trust_remote_code=source.trust_remote_code,
            local_files_only=True,
            weights_only=True,
            ignore_mismatched_sizes=True,  # reported afterwards, by name
            output_loading_info=True,
        )
    except Exception as error:
        raise UserError(f"its weights do not load ({describe(error)}). Check that the checkpoint is whole.") from None
    return module, report


def _check_whole(report: dict[str, Any]) -> None:
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"the checkpoint lacks {listing(missing)}. transformers would fill the gap with random numbers, "
            "so nothing is measured. Save or convert the whole model again."
        )
    if wrong := sorted(report["mismatched_keys"]):
        shapes = (f"{name} is {list(stored)}, not {list(wanted)}" for name, stored, wanted in wrong)
        raise UserError(f"its tensors do not fit its config.json: {listing(shapes, 3)}. Mend the one or the other.")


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
