"""What a GPTQ config says, and how its writer stored the zero points."""

import re
from collections.abc import Iterator
from typing import Any

from innerproduct.formats.quant_method import ACTIVATIONS, Matrices, QuantMethod, calibrated_grid

WIDTHS = (2, 3, 4, 8)
# The first format stores each zero point less 1. GPTQModel subtracts a constant from each packed word instead, so that
# a 0 borrows from its neighbour. Those for 3 bits go round three words, and are not 1 in each code.
WORD_OFFSETS = {2: [0x55555555], 3: [0x24924924, 0x92492492, 0x49249249], 4: [0x11111111], 8: [0x01010101]}
THREE_BITS_BY_CODE = (7, 0)  # from this release on, 3-bit codes each lose 1
OWN_WIDTH = (7, 3)  # before this one, every layer gets the constant of the config's `bits`, whatever its own width


class Gptq(QuantMethod):
    names: tuple[str, ...] = ("gptq",)
    grid = staticmethod(calibrated_grid)

    @property
    def layout(self) -> str:
        named = self.config.get("checkpoint_format") or self.config.get("format") or "gptq"
        return "marlin" if self.config.get("is_marlin_format") else str(named).lower()

    def unread(self) -> Iterator[str]:
        if self.config["bits"] not in WIDTHS:
            yield f"{self.config['bits']} bits"
        if self.layout not in ("gptq", "gptq_v2"):
            yield f"the format {self.layout}"
        yield from self.unread_of_gptqmodel()

    def unread_of_gptqmodel(self) -> Iterator[str]:
        """It writes AWQ too."""
        if self.config.get("pack_dtype") not in (None, "int32"):
            yield f"pack_dtype {self.config['pack_dtype']}"
        yield from (f"`{option}`" for option in ("rotation", "adapter") if self.config.get(option))
        for pattern, options in (self.config.get("dynamic") or {}).items():
            try:
                re.compile(_without_sign(pattern))
            except re.error:
                yield f"the `dynamic` pattern {pattern!r}"
            yield from (f"`{option}`" for option in ("rotation", "adapter") if options.get(option))

    def not_run(self) -> list[str]:
        return [ACTIVATIONS] if self.config.get("activation") else []

    def values_per_element(self, name: str, dtype: str) -> float:
        return 32 / self.config.get("bits", 4) if name.endswith(".qweight") else 1

    def matrices(self) -> Matrices:
        from innerproduct.formats.gptq.reader import GptqMatrix

        return [GptqMatrix]

    def skips(self, layer: str) -> bool:
        return self._pattern(layer).startswith("-:") or super().skips(layer)

    def option(self, layer: str, key: str, default: Any = None) -> Any:
        """The first pattern under `dynamic` that fits a layer may give it options of its own."""
        own = self.config["dynamic"][pattern] if (pattern := self._pattern(layer)) else {}
        return own.get(key, self.config.get(key, default))

    def word_offsets(self, bits: int) -> list[int] | None:
        """What the writer took from each word of a layer's zero points. None where it took 1 from each code.

        Raises ValueError where that cannot be told.
        """
        if self.layout == "gptq_v2":
            return [0]
        meta = str(self.config.get("meta"))
        if "gptqmodel" not in meta:
            return None
        found = re.search(r"gptqmodel:v?(\d+)\.(\d+)", meta)
        if not found and (bits == 3 or bits != self.config["bits"]):
            raise ValueError("depends on the release of GPTQModel that wrote it, which `meta.quantizer` does not give")
        release = (int(found[1]), int(found[2])) if found else OWN_WIDTH
        taken = bits if release >= OWN_WIDTH else self.config["bits"]
        if taken != 3 or release < THREE_BITS_BY_CODE:
            return WORD_OFFSETS[taken]
        if bits != 3:
            raise ValueError(f"holds {bits}-bit codes, which GPTQModel 7.0 to 7.2 shifted as if they had 3")
        return None

    def _pattern(self, layer: str) -> str:
        """GPTQModel tries those that leave a layer out first, wherever they stand."""
        patterns = sorted(self.config.get("dynamic") or {}, key=lambda pattern: not pattern.startswith("-:"))
        return next((pattern for pattern in patterns if re.match(_without_sign(pattern), layer)), "")


def _without_sign(pattern: str) -> str:
    return pattern.removeprefix("-:").removeprefix("+:")
