"""The scales of each quantised type. The gguf package gives only the finished weights.

A block of 256 weights has one float16 factor, and a small whole number for each run of 16 or 32. A run's scale is
their product: what its codes are multiplied by. The layouts are those of ggml-common.h.
"""

from collections.abc import Callable

import gguf
import numpy as np
from numpy import ndarray


def _half(blocks: ndarray, at: int) -> ndarray:
    return blocks[:, at:][:, :2].copy().view(np.float16).astype(np.float32)


def _fields(packed: ndarray, bits: int, count: int) -> ndarray:
    """The lowest `count` fields of each number, in turn."""
    fields = (packed.astype(np.int64)[..., None] >> bits * np.arange(count)) & (2**bits - 1)
    return fields.reshape(len(packed), -1)


def _words(blocks: ndarray, dtype: type) -> ndarray:
    return blocks.copy().view(dtype)


def _q3_k(blocks: ndarray) -> ndarray:
    low = _fields(blocks[:, 96:104], 4, 2).reshape(-1, 8, 2).swapaxes(1, 2).reshape(-1, 16)
    high = _fields(blocks[:, 104:108], 2, 4).reshape(-1, 4, 4).swapaxes(1, 2).reshape(-1, 16)
    return _half(blocks, 108) * ((low | high << 4) - 32)


def _q4_k(blocks: ndarray) -> ndarray:
    return _half(blocks, 0) * gguf.quants.Q4_K.get_scale_min(blocks[:, 4:16])[0]


def _iq2(blocks: ndarray) -> ndarray:
    return _half(blocks, 0) * (0.5 + _fields(blocks[:, -8:], 4, 2)) / 4


def _iq1_m(blocks: ndarray) -> ndarray:
    words = _words(blocks[:, -8:], np.uint16)
    factor = ((words >> 12) << 4 * np.arange(4)).sum(1, keepdims=True).astype(np.uint16).view(np.float16)
    return factor.astype(np.float32) * (2 * _fields(words, 3, 4) + 1)


def _iq4_xs(blocks: ndarray) -> ndarray:
    return _half(blocks, 0) * ((_fields(blocks[:, 4:8], 4, 2) | _fields(blocks[:, 2:4], 2, 4) << 4) - 32)


SCALES: dict[str, Callable[[ndarray], ndarray]] = {
    **dict.fromkeys(["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "Q1_0"], lambda blocks: _half(blocks, 0)),
    **dict.fromkeys(["TQ1_0", "TQ2_0"], lambda blocks: _half(blocks, -2)),
    "Q2_K": lambda blocks: _half(blocks, 80) * (blocks[:, :16] & 15),
    "Q3_K": _q3_k,
    "Q4_K": _q4_k,
    "Q5_K": _q4_k,
    "Q6_K": lambda blocks: _half(blocks, 208) * _words(blocks[:, 192:208], np.int8),
    "IQ1_S": lambda blocks: _half(blocks, 0) * (2 * (_words(blocks[:, 34:], np.uint16) >> 12 & 7) + 1),
    "IQ1_M": _iq1_m,
    "IQ2_XXS": lambda blocks: _half(blocks, 0) * (0.5 + (_words(blocks[:, 2:], np.uint32)[:, 1::2] >> 28)) / 4,
    "IQ2_XS": _iq2,
    "IQ2_S": _iq2,
    "IQ3_XXS": lambda blocks: _half(blocks, 0) * (0.5 + (_words(blocks[:, 66:], np.uint32) >> 28)) / 2,
    "IQ3_S": lambda blocks: _half(blocks, 0) * (2 * _fields(blocks[:, -4:], 4, 2) + 1),
    "IQ4_XS": _iq4_xs,
    # ggml halves these two, and doubles the 4-bit floats that they multiply.
    "MXFP4": lambda blocks: 2.0 ** (blocks[:, :1].astype(np.int64) - 127),
    "NVFP4": lambda blocks: 2 * gguf.quants.NVFP4.ue4m3_to_fp32(blocks[:, :4]),
}


def scales_of(kind: str, row: ndarray) -> list[float]:
    """One for each run along a row, given as its bytes. There are none for a type that is newer than this file."""
    if kind not in SCALES:
        return []
    with np.errstate(all="ignore"):
        return SCALES[kind](row.reshape(-1, getattr(gguf.quants, kind).type_size)).ravel().tolist()
