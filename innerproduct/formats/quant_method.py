"""A way to quantise the tensors of a transformers checkpoint, as its config.json declares it. No torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from innerproduct.base.errors import UserError
from innerproduct.formats.container import ModelConfig
from innerproduct.formats.protocol import FLOAT16_STEP, Grid

if TYPE_CHECKING:
    from innerproduct.formats.quant_matrix import QuantMatrix

Matrices = list[type["QuantMatrix"]]
KEYS = ("quantization_config", "compression_config", "quantization")  # then early compressed-tensors', and MLX's
ACTIVATIONS, KV_CACHE = "the activations", "the KV cache"


class QuantMethod(ABC):
    names: tuple[str, ...]  # its values of `quant_method`
    library: str | None = None  # the extra of pyproject.toml that its reader needs, named as `quant_method` is
    skip_keys: tuple[str, ...] = ()  # those of its settings that list the layers which are not quantised

    def __init__(self, config: ModelConfig, settings: ModelConfig) -> None:
        """`config` is the quantization_config, and `settings` all of config.json."""
        self.config, self.settings = config, settings

    @classmethod
    def detects(cls, config: ModelConfig) -> bool:
        return str(config.get("quant_method")).lower() in cls.names

    @classmethod
    def check_writer(cls, writer: str | None, settings: ModelConfig) -> None:
        """Refuse what a safetensors file's own `format` tag rules out, whether or not it is quantised."""
        return

    def unread(self) -> Iterator[str]:
        """The options that are set and cannot be read here. It may raise on a config that is not valid."""
        return iter(())

    def not_run(self) -> list[str]:
        """What a runtime would quantise besides the weights."""
        return []

    def values_per_element(self, name: str, dtype: str) -> float:
        """About how many weights lie in one number of a stored tensor."""
        return 1

    @abstractmethod
    def matrices(self) -> Matrices:
        """From its reader.py, which is imported only now."""

    @property
    def quantises_weights(self) -> bool:
        return True

    def skips(self, layer: str) -> bool:
        listed = [name for key in self.skip_keys for name in self.config.get(key) or []]
        return any(f".{name}." in f".{layer}." for name in listed)

    def requires(self, names: Iterable[str], module: Any) -> bool:
        """Whether a runtime would look for codes in this layer, which goes by any of these names."""
        return False


def find_method(methods: Iterable[type[QuantMethod]], settings: ModelConfig) -> QuantMethod | None:
    """None where the weights are plain numbers. Refuses a method, or an option of one, that is not read."""
    if (config := _config_in(settings)) is None:
        return None
    kind = next((kind for kind in methods if kind.detects(config)), None)
    if kind is None:
        read = ", ".join(name for kind in methods for name in kind.names)
        raise unread_method(f"{config.get('quant_method') or 'an unnamed method'}. These are read: {read}")
    method, name = kind(config, settings), kind.names[0]
    try:
        option = next(method.unread(), None)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f"its quantization_config in config.json is not a valid one for {name}. Mend it.") from None
    if option:
        raise unread_method(f"{name} with {option}")
    if kind.library and not find_spec(kind.library.replace("-", "_")):
        raise UserError(
            f"the checkpoint is quantised with {name}, and that library is not installed. "
            f'Run `pip install ".[{kind.library}]"` in your clone of innerproduct.'
        )
    return method


def unread_method(what: str) -> UserError:
    return UserError(
        f"the checkpoint is quantised in a way that cannot be read here: {what}. "
        "Use the unquantised checkpoint, or `weights: false` for shapes only."
    )


def without_quantisation(settings: ModelConfig) -> ModelConfig:
    """The settings of the model that the dequantised values make."""
    kept = {key: value for key, value in settings.items() if key not in KEYS}
    return {key: without_quantisation(value) if isinstance(value, dict) else value for key, value in kept.items()}


def rounded_grid(bits: int, tile: tuple[int, int]) -> Grid:
    """Whole numbers, each the nearest. Half a step is about 1 / 2**bits of the largest value, and a whole one is lost
    where a scale is rounded down. The rest allows for scales in bfloat16.
    """
    bound = 2.5 / 2**bits + 2**-7
    return Grid(bits, tile, bound, bound, 2**bits * FLOAT16_STEP)


def calibrated_grid(bits: int, tile: tuple[int, int]) -> Grid:
    """Whole numbers from GPTQ, or from AWQ, which may clip half of a group's range.

    AutoGPTQ 0.7.1 moved the median tile of SmolLM2-135M and Pythia-70m by up to 2.9 / 2**bits, and the worst by 28.
    """
    return Grid(bits, tile, max(48 / 2**bits, 0.6), 4 / 2**bits, 2**bits * FLOAT16_STEP, compensated=True)


def _config_in(settings: ModelConfig) -> ModelConfig | None:
    for key in KEYS:
        # Other programs, too, write notes under MLX's plain word.
        if (found := settings.get(key)) and (key != "quantization" or (isinstance(found, dict) and "bits" in found)):
            return found if isinstance(found, dict) else {"quant_method": found}
    return next(filter(None, (_config_in(inner) for inner in settings.values() if isinstance(inner, dict))), None)
