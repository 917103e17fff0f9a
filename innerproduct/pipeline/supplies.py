"""What a step can ask for besides its inputs: the loaded model, and its architecture."""

from typing import Any

import psutil
import torch

from innerproduct.probe.architecture import held_architecture
from innerproduct.probe.loading import held_model
from innerproduct.sources.source import Source


def supply(source: Source, wanted: list[str], device: str, threads: int, memory: int | None = None) -> dict[str, Any]:
    # Not from --cores: the number of threads decides the order of additions, and so the last bits.
    process = psutil.Process()
    cores = len(process.cpu_affinity() or []) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    torch.set_num_threads(min(threads, cores or threads))
    torch.set_grad_enabled(False)
    makers = {"model": lambda: held_model(source, device, memory), "architecture": lambda: held_architecture(source)}
    return {name: makers[name]() for name in wanted}
