"""What a compressed-tensors config says."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from innerproduct.formats.container import ModelConfig
from innerproduct.formats.protocol import Grid
from innerproduct.formats.quant_method import ACTIVATIONS, KV_CACHE, Matrices, QuantMethod, calibrated_grid

LAYOUTS = {
    "int-quantized",
    "float-quantized",
    "naive-quantized",
    "pack-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
    "mixed-precision",
}
# A float's widest step is that of whole numbers with this many bits.
FLOAT_AS_WHOLE = {4: 3, 8: 5}


class CompressedTensors(QuantMethod):
    names = ("compressed-tensors",)
    library = "compressed-tensors"

    @property
    def groups(self) -> list[ModelConfig]:
        """The schemes, each with the layers that it is for."""
        return list((self.config.get("config_groups") or {}).values())

    @property
    def quantises_weights(self) -> bool:
        return not self.config.get("kv_cache_scheme") or any(group.get("weights") for group in self.groups)

    def unread(self) -> Iterator[str]:
        if (sparse := (self.config.get("sparsity_config") or {}).get("format", "dense")) != "dense":
            yield f"the sparse format {sparse}"
        if self.config.get("transform_config"):
            yield "`transform_config`"
        for group in (group for group in self.groups if group.get("weights")):
            if (layout := group.get("format") or self.config["format"]) not in LAYOUTS:
                yield f"the format {layout}"
            if group["weights"]["num_bits"] not in range(1, 9):
                yield f"{group['weights']['num_bits']} bits"
        for target in [*(self.config.get("ignore") or []), *self._schemes]:
            try:
                _matches(target, "")
            except re.error:
                yield f"the pattern {target!r}"

    def not_run(self) -> list[str]:
        activations = any(group.get("input_activations") or group.get("output_activations") for group in self.groups)
        return [ACTIVATIONS] * activations + [KV_CACHE] * bool(self.config.get("kv_cache_scheme"))

    def values_per_element(self, name: str, dtype: str) -> float:
        bits = min((group["weights"]["num_bits"] for group in self._schemes.values()), default=4)
        return 1 if not name.endswith(".weight_packed") else 32 / bits if dtype == "int32" else 2

    def matrices(self) -> Matrices:
        from innerproduct.formats.compressed_tensors.reader import CompressedMatrix

        return [CompressedMatrix]

    def group_of(self, layer: str, kind: str) -> ModelConfig | None:
        """The library's order: a layer's own name, then a pattern, then its class."""
        named = sorted((key for key in self._schemes if _matches(key, layer)), key=lambda key: ("re:" in key, key))
        return next((self._schemes[target] for target in [*named, kind] if target in self._schemes), None)

    def skips(self, layer: str) -> bool:
        return any(_matches(target, layer) for target in self.config.get("ignore") or [])

    def requires(self, names: Iterable[str], module: Any) -> bool:
        kinds = [kind.__name__ for kind in type(module).__mro__]
        targeted = any(self.group_of(name, kind) for name in names for kind in kinds)
        return targeted and bool({"Linear", "Embedding"} & set(kinds)) and not any(map(self.skips, [*names, *kinds]))

    @staticmethod
    def grid(bits: int, whole: bool, tile: tuple[int, int]) -> Grid:
        """The config does not say whether GPTQ, AWQ or plain rounding made the codes."""
        return replace(calibrated_grid(bits if whole else FLOAT_AS_WHOLE.get(bits, bits), tile), bits=bits)

    @property
    def _schemes(self) -> dict[str, ModelConfig]:
        groups = [group for group in self.groups if group.get("weights")]
        return {str(target): group for group in groups for target in group.get("targets") or []}


def _matches(target: str, layer: str) -> bool:
    return bool(re.match(target.removeprefix("re:"), layer)) if target.startswith("re:") else target == layer
