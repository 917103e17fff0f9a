from innerproduct.formats.container import Settings
from innerproduct.formats.quant_method import find_method
from innerproduct.formats.registry import TRANSFORMERS


def not_simulated(settings: Settings) -> list[str]:
    method = find_method(TRANSFORMERS.methods, settings)
    return method.not_run() if method else []
