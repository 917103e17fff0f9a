"""Whether a config.json says that the weights are packed, and whether that way of packing can be read."""

import re
from collections.abc import Callable, Collection, Iterator
from importlib.util import find_spec
from typing import Any

from innerproduct.base.errors import UserError, listing

Packing = dict[str, Any]

KEYS = ("quantization_config", "compression_config")  # the second is what early compressed-tensors wrote
COMPRESSED_FORMATS = {
    "int-quantized",
    "float-quantized",
    "naive-quantized",
    "pack-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
    "mixed-precision",
}
# Tensors that only a packed checkpoint has. `weight_scale` is not among them, as it tells only beside a `weight`.
PACKED_PARTS = re.compile(r"\.(qweight|weight_packed|SCB|absmax)$|_proj_blocks$")
SCALE_ENDINGS = ("_scale", "_scale_inv")


def check_packing(settings: dict[str, Any]) -> Packing | None:
    """The quantization_config, with its `quant_method` filled in. None where the weights are plain numbers."""
    packing = _packing_in(settings)
    if packing is None:
        return None
    method = packing["quant_method"]
    if method not in UNREAD_OPTIONS:
        raise _refusal(f"{method}. These are read: {', '.join(UNREAD_OPTIONS)}")
    try:
        option = next(UNREAD_OPTIONS[method](packing), None)
    except (AttributeError, KeyError, TypeError):
        raise UserError(f"its quantization_config in config.json is not a valid one for {method}. Mend it.") from None
    if option:
        raise _refusal(f"{method} with {option}")
    if method in ("bitsandbytes", "compressed-tensors") and not find_spec(method.replace("-", "_")):
        raise UserError(
            f"the checkpoint is quantised with {method}, and that library is not installed. "
            f'Run `pip install ".[{method}]"` in your clone of innerproduct.'
        )
    return packing


def without_packing(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of the model that the dequantised values make."""
    kept = {key: value for key, value in settings.items() if key not in KEYS}
    return {key: without_packing(value) if isinstance(value, dict) else value for key, value in kept.items()}


def packing_notes(settings: dict[str, Any]) -> list[str]:
    if parts := not_simulated(settings):
        return [f"Its config also quantises {' and '.join(parts)}. That is not simulated here."]
    return []


def not_simulated(settings: dict[str, Any]) -> list[str]:
    """What a runtime would round besides the weights."""
    packing = _packing_in(settings) or {}
    sides = [group.get(side) for group in groups_of(packing) for side in ("input_activations", "output_activations")]
    activations = packing.get("quant_method") in ("fp8", "fbgemm_fp8") or packing.get("load_in_8bit") or any(sides)
    return ["the activations"] * bool(activations) + ["the KV cache"] * bool(packing.get("kv_cache_scheme"))


def check_not_packed(names: Collection[str]) -> None:
    """For tensors with no quantization_config beside them. Codes read without their scales are other weights."""
    scales = [name + end for name in names if name.endswith(".weight") for end in SCALE_ENDINGS if name + end in names]
    if found := scales + [name for name in names if PACKED_PARTS.search(name)]:
        raise UserError(
            f"its weights are quantised (it holds {listing(found, 1)}), but config.json has no quantization_config "
            "to say how. Restore that setting, or use the unquantised checkpoint."
        )


def values_per_element(name: str, dtype: str, settings: dict[str, Any]) -> float:
    """About how many weights lie in one number of a safetensors tensor."""
    packing = _packing_in(settings) or {}
    if name.endswith((".qweight", ".weight_packed")) and dtype == "int32":
        widths = [group["weights"].get("num_bits") for group in groups_of(packing) if group.get("weights")]
        stated = [bits for bits in [packing.get("bits"), *widths] if isinstance(bits, int) and 1 <= bits <= 8]
        return 32 / min(stated, default=4)
    return 2 if packing and dtype == "uint8" and name.endswith((".weight", ".weight_packed", "_blocks")) else 1


def groups_of(packing: Packing) -> list[dict[str, Any]]:
    """The schemes of compressed-tensors, each with the layers that it is for."""
    return list((packing.get("config_groups") or {}).values())


def layout_of(packing: Packing) -> str:
    """GPTQ's and AWQ's writers each have their own word for it."""
    named = packing.get("checkpoint_format") or packing.get("format")
    if packing["quant_method"] == "awq":
        return str(packing.get("version") or named or "gemm").lower()
    return "marlin" if packing.get("is_marlin_format") else str(named or "gptq").lower()


def _packing_in(settings: dict[str, Any]) -> Packing | None:
    for key in KEYS:
        if found := settings.get(key):
            packing = found if isinstance(found, dict) else {"quant_method": found}
            early = "bitsandbytes" if packing.get("load_in_4bit") or packing.get("load_in_8bit") else None
            return packing | {"quant_method": str(packing.get("quant_method") or early or "an unnamed method").lower()}
    return next(filter(None, (_packing_in(inner) for inner in settings.values() if isinstance(inner, dict))), None)


def _refusal(what: str) -> UserError:
    return UserError(
        f"the checkpoint is quantised in a way that cannot be read here: {what}. "
        "Use the unquantised checkpoint, or `weights: false` for shapes only."
    )


def _unread_fp8(packing: Packing) -> Iterator[str]:
    block = packing.get("weight_block_size")
    if block is not None and not (len(block) == 2 and all(isinstance(side, int) and side > 0 for side in block)):
        yield f"weight_block_size {block}"


def _unread_gptq(packing: Packing) -> Iterator[str]:
    if packing["bits"] not in (2, 3, 4, 8):
        yield f"{packing['bits']} bits"
    if layout_of(packing) not in ("gptq", "gptq_v2"):
        yield f"the format {layout_of(packing)}"
    yield from _unread_by_either(packing)


def _unread_awq(packing: Packing) -> Iterator[str]:
    if packing.get("bits", 4) != 4:
        yield f"{packing['bits']} bits"
    if layout_of(packing) != "gemm":
        yield f"the version {layout_of(packing)}"
    if packing.get("backend") == "llm-awq":
        yield "the backend llm-awq"
    yield from _unread_by_either(packing)


def _unread_by_either(packing: Packing) -> Iterator[str]:
    if packing.get("pack_dtype") not in (None, "int32"):
        yield f"pack_dtype {packing['pack_dtype']}"
    yield from (f"`{option}`" for option in ("rotation", "adapter") if packing.get(option))


def _unread_compressed(packing: Packing) -> Iterator[str]:
    if (sparse := (packing.get("sparsity_config") or {}).get("format", "dense")) != "dense":
        yield f"the sparse format {sparse}"
    if packing.get("transform_config"):
        yield "`transform_config`"
    for group in groups_of(packing):
        if group.get("weights") and (layout := group.get("format") or packing["format"]) not in COMPRESSED_FORMATS:
            yield f"the format {layout}"
        if group.get("weights") and group["weights"]["num_bits"] not in range(1, 9):
            yield f"{group['weights']['num_bits']} bits"


UNREAD_OPTIONS: dict[str, Callable[[Packing], Iterator[str]]] = {
    "fp8": _unread_fp8,
    "fbgemm_fp8": _unread_fp8,
    "mxfp4": lambda _: iter(()),
    "compressed-tensors": _unread_compressed,
    "bitsandbytes": lambda _: iter(()),
    "gptq": _unread_gptq,
    "awq": _unread_awq,
}
