"""What mlx-lm's config says, and which families it stores as transformers does."""

from collections.abc import Iterator

from innerproduct.base.errors import UserError, listing
from innerproduct.formats.container import ModelConfig
from innerproduct.formats.quant_method import ACTIVATIONS, Matrices, QuantMethod, rounded_grid

WIDTHS = (2, 3, 4, 5, 6, 8)
# In other families mlx-lm renames, stacks, transposes or shifts tensors, whether it quantises them or not.
FAMILIES = (
    *("cohere", "gemma", "gemma2", "gemma3_text", "granite", "llama", "mistral", "olmo2", "phi", "phi3"),
    *("qwen2", "qwen3", "smollm3", "starcoder2"),
)


class Mlx(QuantMethod):
    names = ("mlx",)
    grid = staticmethod(rounded_grid)

    @classmethod
    def detects(cls, config: ModelConfig) -> bool:
        """MLX names no method. Besides these, its config has only the options of single layers."""
        shared = {key for key, value in config.items() if not isinstance(value, dict | bool)}
        return shared - {"mode"} == {"bits", "group_size"}

    @classmethod
    def check_writer(cls, writer: str | None, settings: ModelConfig) -> None:
        if writer == "mlx" and settings.get("model_type") not in FAMILIES:
            raise UserError(
                f"it is an MLX checkpoint of the family {settings.get('model_type')}, whose tensors MLX arranges in "
                f"its own way. These are read: {listing(FAMILIES, len(FAMILIES))}. Use the original checkpoint."
            )

    def unread(self) -> Iterator[str]:
        self.check_writer("mlx", self.settings)
        for options in [self.config, *(value for value in self.config.values() if isinstance(value, dict))]:
            if options.get("mode", "affine") != "affine":
                yield f"the mode {options['mode']}"
            if options["bits"] not in WIDTHS:
                yield f"{options['bits']} bits"
            if not options["group_size"] > 0:
                yield f"group_size {options['group_size']}"

    def not_run(self) -> list[str]:
        return [ACTIVATIONS] if self.settings.get("quantize_activations") else []

    def values_per_element(self, name: str, dtype: str) -> float:
        return 32 / self.config["bits"] if dtype == "uint32" else 1

    def matrices(self) -> Matrices:
        from innerproduct.formats.mlx.reader import AffineMatrix

        return [AffineMatrix]

    def skips(self, layer: str) -> bool:
        return self.config.get(layer) is False

    def options(self, layer: str) -> ModelConfig:
        return own if isinstance(own := self.config.get(layer), dict) else self.config
