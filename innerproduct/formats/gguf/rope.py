"""Rotary settings: from llama.cpp's keys and tables of factors to transformers' `rope_parameters`."""

import math
import struct

from innerproduct.formats.container import ModelConfig
from innerproduct.formats.gguf.binary import Placed
from innerproduct.formats.gguf.metadata import Metadata, as_typed

FREQS, SHORT, LONG = "rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight"
TYPE, ATTENTION = ".rope.scaling.type", ".rope.scaling.attn_factor"
ORIGINAL = ".rope.scaling.original_context_length"
YARN_DEFAULTS = {"beta_fast": 32.0, "beta_slow": 1.0, "ext_factor": 1.0}


def rope_parameters(meta: Metadata, tensors: dict[str, Placed], rotated: int, context: int) -> ModelConfig:
    """Takes the tables that it uses out of `tensors`. `rotated` is how many of a head's numbers are turned."""
    theta = meta.real(".rope.freq_base", 10_000.0, zero=False)
    kind = meta.text(TYPE, "linear")
    if kind not in ("none", "linear", "yarn", "longrope"):
        raise meta.cannot_follow(TYPE, "llama.cpp has no such scaling")
    factor = meta.real(".rope.scaling.factor", meta.real(".rope.scale_linear", 0))
    factor = 1.0 if kind == "none" else factor or 1.0
    original = meta.whole(ORIGINAL, 0, least=0) or context
    attention = meta.real(ATTENTION, 1.0)
    phi = meta.architecture == "phi3"  # for which transformers takes no scaling but by tables
    short, long = _tables(meta, tensors, rotated // 2, phi or kind == "longrope")

    if kind == "yarn":
        if short or phi:
            raise meta.cannot_follow(TYPE, "transformers has no YaRN for a model with tables of rotary factors")
        return {"rope_theta": theta} | _yarn(meta, factor, original, attention)
    if attention == 1 and short == long:
        if factor == 1 and all(divisor == 1 for divisor in short):
            return {"rope_theta": theta, "rope_type": "default"}
        if not phi and not short:
            return {"rope_theta": theta, "rope_type": "linear", "factor": factor}
        if not phi and factor == 1 and (llama3 := _as_llama3(short, theta)):
            return {"rope_theta": theta} | llama3
    # A divisor for each frequency and a factor on them all can say whatever is left.
    ones = [1.0] * (rotated // 2)
    rope = {
        "rope_theta": theta,
        "rope_type": "longrope",
        "short_factor": [factor * divisor for divisor in short or ones],
        "long_factor": [factor * divisor for divisor in long or ones],
        "original_max_position_embeddings": original,
    }
    usual = math.sqrt(1 + math.log(context / original) / math.log(original)) if context > original > 1 else 1.0
    return rope if math.isclose(attention, usual, rel_tol=2e-7) else rope | {"attention_factor": attention}


def _tables(meta: Metadata, tensors: dict[str, Placed], count: int, by_length: bool) -> list[list[float]]:
    """The divisors for short and for long texts. Only these two architectures have any."""
    if meta.architecture not in ("llama", "phi3"):
        return [[], []]
    if by_length:
        return [_table(meta, name, tensors.pop(name, None), count) for name in (SHORT, LONG)]
    return [_table(meta, FREQS, tensors.pop(FREQS, None), count)] * 2


def _table(meta: Metadata, name: str, placed: Placed | None, count: int) -> list[float]:
    if placed is None:
        return []
    if (placed.type, placed.shape) == ("F32", (count,)):
        with placed.path.open("rb") as stream:
            stream.seek(placed.start)
            values = struct.unpack(f"<{count}f", stream.read(placed.size))
        if all(0 < value < math.inf for value in values):
            return [as_typed(value) for value in values]
    raise meta.refusal(f"has a {name} that is not {count} positive float32 numbers. Convert the model again.")


def _as_llama3(divisors: list[float], theta: float) -> ModelConfig | None:
    """The settings from which the converter would work out this table, if they are of the usual kind."""
    wavelengths = [2 * math.pi * theta ** (index / len(divisors)) for index in range(len(divisors))]
    for original in (8192, *(2**power for power in range(3, 21))):
        blends = [min(1, max(0, (original / wavelength - 1) / 3)) for wavelength in wavelengths]
        for factor in (8.0, 32.0, divisors[-1]):
            expected = (1 / ((1 - blend) / factor + blend) for blend in blends)
            if all(math.isclose(a, b, rel_tol=1e-5) for a, b in zip(expected, divisors, strict=True)):
                return {
                    "rope_type": "llama3",
                    "factor": factor,
                    "low_freq_factor": 1.0,
                    "high_freq_factor": 4.0,
                    "original_max_position_embeddings": original,
                }
    return None


def _yarn(meta: Metadata, factor: float, original: int, attention: float) -> ModelConfig:
    """llama.cpp reads YaRN's finer settings for none of the architectures here."""
    defaults = YARN_DEFAULTS | {"attn_factor": 1 + 0.1 * math.log(factor)}
    for name, default in defaults.items():
        if not math.isclose(meta.real(key := f".rope.scaling.yarn_{name}", default), default, rel_tol=2e-7):
            meta.ignore(key, f"it with {default:.6g}")
    if not meta.flag(key := ".rope.scaling.yarn_truncate", True):
        meta.ignore(key, "it with true")
    rope = {"rope_type": "yarn", "factor": factor, "original_max_position_embeddings": original}
    return rope if attention == 1 else rope | {"attention_factor": defaults["attn_factor"] * attention}
